import csv
import json

import pytest

from faithful_agent.core.actions import BACK, HOME, ParsedAnswer
from faithful_agent.core.geometry import Box
from faithful_agent.core.settings.evaluate import Evaluate
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.evaluate.ocr_floor import best_match
from faithful_agent.pipeline.stages import evaluate
from tests.builders import click, ingest, log_line, write_log
from tests.lettered import picture

LINES = [
    Element(Box(0, 10 * at, 10, 10 * at + 10), text)
    for at, text in enumerate(["Select", "Privacy", "Night mode", "Night", "Setings", "a"])
]


@pytest.mark.parametrize(
    ("goal", "line"),
    [
        ("Select Night", 3),
        ("Tap on Settings", 4),
        ('Find "night mode" and tap it', 2),
        ("Turn on night mode for a while", 2),
        ("Tap Privacy policy", None),
        ("Set a timer", None),
    ],
)
def test_it_taps_the_best_match_or_goes_back(goal, line):
    assert best_match(goal, LINES) == (BACK if line is None else click(*LINES[line].box.centre))


def test_it_stands_beside_the_model_where_it_is_asked_for(tmp_path):
    task = {"split": "test", "elements": None, "action": click(60, 40).to_json(), "target": [0, 20, 240, 60]}
    lines = [log_line(episode=goal, goal=goal, **task) for goal in ("Tap Alarm", "Wake me at six")]
    steps = ingest(tmp_path / "recorded", write_log(tmp_path / "log", *lines, image=picture({"Alarm": (60, 40)})))
    answers = {step.id: ParsedAnswer("", "", HOME) for step in steps}
    write_predictions(tmp_path / "rft.jsonl", Predictions(None, answers, {}, []))

    def floors(**settings):
        inputs = (tmp_path / "recorded",), {"rft": tmp_path / "rft.jsonl"}
        metrics, breakdown, plot = (tmp_path / name for name in ("metrics.json", "breakdown.csv", "plot.csv"))
        evaluate.run(Evaluate(**settings), *inputs, metrics, breakdown, plot, Runtime(cache_dir=str(tmp_path)))
        rows = csv.DictReader(breakdown.read_text().splitlines())
        column = {row["ocr_floor"] for row in rows if row["metric"] == "general_sr"}
        return json.loads(metrics.read_text())["rft"]["floors"]["ocr"], column

    assert floors() == (None, {""})
    assert floors(ocr_floor=True) == ({"general_sr": 0.5}, {"0.5"})
