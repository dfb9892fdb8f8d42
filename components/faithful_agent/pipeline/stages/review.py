"""review: a page of sampled steps, traps and thoughts for people to check, and the data card."""

import json
from collections import Counter
from pathlib import Path

from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.files import write_bytes
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.report.data_card import data_card
from faithful_agent.evaluate.report.pages import Pictures, write_page
from faithful_agent.evaluate.report.samples import sampled
from faithful_agent.pipeline.wiring import Tracker

_OF_EACH_KIND = 12


def stage(name: str, params: Params, tracked: Tracker) -> None:
    run(paths.TESTED, paths.THOUGHTS, paths.REVIEW, paths.DATA_CARD)
    tracked.attach(paths.REVIEW, paths.DATA_CARD)


def run(datasets: tuple[Path, ...], thoughts_file: Path, page: Path, card: Path) -> None:
    pictures = Pictures(Screenshots(datasets))
    rows = [steps for steps in sampled(datasets, _OF_EACH_KIND) if pictures.add(*steps)]
    shown = {step.id for steps in rows for step in steps}
    thoughts, authors = {}, Counter[str]()
    with thoughts_file.open("rb") as lines:
        for record in map(json.loads, lines):
            author = f"model-labelled by {record['model']}" if "model" in record else record["annotator"]
            authors[author] += 1
            if record["id"] in shown:
                thoughts[record["id"]] = record["thought"], author
    write_page(page, "review.html", pictures, rows=rows, thoughts=thoughts)
    write_bytes(card, data_card(datasets, authors, pictures.mask).encode())
    say(f"review: see {page} and {card}")
