import csv
import json
from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.geometry import Box
from faithful_agent.core.settings.evaluate import Evaluate
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.evaluate.ocr_floor import best_match
from faithful_agent.pipeline.stages import evaluate
from tests.builders import SIZE, click, ingest, log_line, write_log
from tests.lettered import picture

LABELS = ["Select", "Privacy", "Night mode", "Night", "Settings", "icon", "First name", "City"]
ENTRIES = [Element(Box(0, 10 * at, 10, 10 * at + 10), text, editable=at > 5) for at, text in enumerate(LABELS)]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ("Tap Night", "Night"),
        ("Change a setting", "Settings"),
        ('Find "night mode" and tap it', "Night mode"),
        ("Turn on night mode for a while", "Night mode"),
        ("Enter 'Oslo' as the city", "City"),
        ("Scroll down a bit", swipe("up", SIZE)),
        ("Tap the timer's icon", BACK),
    ],
)
def test_it_takes_the_best_match_or_goes_back(goal, expected):
    taps = {entry.text: click(*entry.box.centre) for entry in ENTRIES}
    assert best_match(goal, ENTRIES, SIZE) == taps.get(expected, expected)


def test_quoted_text_is_typed_only_into_a_field_with_the_focus():
    assert best_match('Enter "Oslo"', [replace(ENTRIES[-1], focused=True)], SIZE) == Action("type", text="Oslo")
    assert best_match('Enter "Oslo"', ENTRIES[:5], SIZE) == BACK


@pytest.mark.parametrize(
    ("label", "settings", "model", "rate"),
    [
        (None, {}, {}, None),
        (None, {"ocr_floor": True}, {}, 0.5),
        (None, {}, {"elements": True}, 0.5),
        ("Alarm", {}, {}, 0.5),
        ("Alarm", {}, {"show_instruction": True}, 1.0),
        ("Timer", {}, {}, 0.0),  # it has not looked at the picture
    ],
)
def test_it_is_given_what_the_models_were(tmp_path, label, settings, model, rate):
    box = [0, 20, 240, 60]
    task = {"split": "test", "action": click(60, 40).to_json(), "target": box, "instruction": "Tap Alarm"}
    task["elements"] = label and [{"box": box, "text": label, "clickable": True}]
    lines = [log_line(episode=goal, goal=goal, **task) for goal in ("Tap Alarm", "Wake me at six")]
    steps = ingest(tmp_path / "recorded", write_log(tmp_path / "log", *lines, image=picture({"Alarm": (60, 40)})))
    answers = {step.id: ParsedAnswer("", "", HOME) for step in steps}
    write_predictions(tmp_path / "rft.jsonl", Predictions(None, answers, {}, []))

    inputs = Evaluate(**settings), Model(**model), (tmp_path / "recorded",), {"rft": tmp_path / "rft.jsonl"}
    metrics, breakdown, plot = (tmp_path / name for name in ("metrics.json", "breakdown.csv", "plot.csv"))
    evaluate.run(*inputs, metrics, breakdown, plot, Runtime(cache_dir=str(tmp_path)))
    rows = csv.DictReader(breakdown.read_text().splitlines())
    assert {row["ocr_floor"] for row in rows if row["metric"] == "general_sr"} == {"" if rate is None else str(rate)}
    assert json.loads(metrics.read_text())["rft"]["floors"]["ocr"] == (None if rate is None else {"general_sr": rate})
