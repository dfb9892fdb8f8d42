"""Small inputs, and short ways to run the data stages on them."""

import json
from pathlib import Path
from types import SimpleNamespace

from PIL import Image, ImageDraw

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.settings.annotate import Annotate
from faithful_agent.core.settings.ingest import Ingest
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.store.dataset import LEFT_OUT, leave_out, left_out, read_steps
from faithful_agent.core.store.files import read_records
from faithful_agent.core.store.screenshots import encode
from faithful_agent.data.blind_taps import CAUSES
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.pipeline.stages import annotate as annotate_stage
from faithful_agent.pipeline.stages import perturb as perturb_stage

ROOT = Path(__file__).parents[1]
UNTRACKED = SimpleNamespace(log=lambda *_: None)
SIZE = Size(400, 800)
ROWS = tuple(
    Element(Box(20, 100 + 100 * at, 380, 180 + 100 * at), label, clickable=True)
    for at, label in enumerate(["Wi-Fi", "Bluetooth", "Display", "Home"])
)


def click(x, y):
    return Action("click", Point(x, y))


def make_step(**changes):
    """A tap on the first of four rows."""
    fields = {"source": "log", "episode": "e", "index": 0, "split": "train", "goal": "Turn on Wi-Fi", "size": SIZE}
    return Step(
        **fields | {"screenshot": "s.png", "action": click(200, 140), "elements": ROWS, "target": ROWS[0].box} | changes
    )


def picture(elements=ROWS, size=SIZE):
    image = Image.new("RGB", size, "white")
    canvas = ImageDraw.Draw(image)
    for element in elements:
        canvas.text((element.box.left + 4, element.box.top + 4), element.text, "black")
    return image


def log_line(**changes):
    line = {"episode": "e", "step": 0, "goal": "Turn on Wi-Fi", "screenshot": "s.png", "split": "train"}
    return line | {"action": click(200, 140).to_json(), "elements": [vars(row) for row in ROWS]} | changes


def write_log(folder, *lines, image=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "s.png").write_bytes(encode(image or picture()))
    (folder / "steps.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder / "steps.jsonl"


def ingest(out, *sources, runtime=None, taps_are_real=False, **settings):
    """Most tests' pictures are stand-ins that no tap changes, so their blind taps are put back in use."""
    sources = [str(source) if isinstance(source, Path) else source for source in sources]
    ingest_sources(Ingest.model_validate({"sources": sources, "ocr": "never", **settings}), runtime or Runtime(), out)
    if not taps_are_real:
        reasons = {step: reason for step, reason in left_out(out).items() if reason not in CAUSES}
        (out / LEFT_OUT).unlink(missing_ok=True)
        leave_out(out, reasons)
    return list(read_steps(out))


def perturb(recorded, out, excluded=(), workers=None, **settings):
    """The traps and controls, and the stage's counts. Held-out families go to a folder beside `out`."""
    outputs = out, out.with_suffix(".held_out"), out.with_suffix(".png")
    counts = perturb_stage.run(Perturb.model_validate(settings), set(excluded), recorded, *outputs, workers)
    return list(read_steps(*outputs[:2])), counts


def annotate(datasets, folder, runtime=None, **settings):
    """The records of the thoughts by step id, and the stage's counts."""
    arguments = Annotate.model_validate(settings), Runtime.model_validate(runtime or {}), datasets
    counts = annotate_stage.run(*arguments, folder / "replies", folder / "thoughts.jsonl")
    return {record["id"]: record for record in read_records(folder / "thoughts.jsonl")}, counts
