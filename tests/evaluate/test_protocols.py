import json

import pytest

from faithful_agent.core.actions import Action
from faithful_agent.evaluate.protocols import PROTOCOLS, is_right
from tests.builders import click, make_step


@pytest.mark.parametrize("protocol", ["aitw", "infigui"])
def test_every_verdict_of_the_published_scorer(command, shared, protocol):
    pairs = shared / f"reference/verdicts_{protocol}.jsonl"
    expected = [json.loads(line)["match"] for line in pairs.read_bytes().splitlines()]
    scored = json.loads(command("score", pairs, "--protocol", protocol, "--json")[1])
    assert (scored["matches"], scored["sr"]) == (expected, sum(expected) / len(expected))


def typed(text):
    return Action("type", text=text)


def swipe(across, down):
    return Action("swipe", click(200, 400).tap, click(200 + across, 400 + down).tap)


@pytest.mark.parametrize(
    ("truth", "predicted", "passing"),
    [
        (click(200, 140), click(370, 140), {"strict", "aitw", "infigui"}),
        (click(200, 140), click(200, 250), {"radius", "aitw"}),
        (click(200, 140), click(200, 187), {"radius", "aitw", "infigui"}),
        (click(200, 140), click(200, 400), set()),
        (click(200, 140), Action("long_press", click(200, 140).tap), set()),
        (typed("green tea"), typed("Green Tea"), {"strict", "aitw", "infigui"}),
        (typed("green tea"), typed("gre"), {"aitw", "infigui"}),
        (swipe(0, -100), swipe(0, 100), {"aitw"}),
        (swipe(0, -100), swipe(80, -100), {"strict", "radius"}),
    ],
)
def test_where_the_protocols_differ(truth, predicted, passing):
    step = make_step(action=truth)
    assert {name for name in PROTOCOLS if is_right(predicted, step, name)} == passing


def test_a_moved_target_is_always_judged_strictly():
    assert not any(is_right(click(200, 240), make_step(always_strict=True), name) for name in PROTOCOLS)


def test_score_counts_a_prediction_that_is_no_action_as_a_miss(command, tmp_path):
    pair = {"screen": [400, 800], "boxes": [[20, 100, 380, 180]], "truth": click(200, 140).to_json()}
    predictions = [click(30, 110).to_json(), click(30, 700).to_json(), None, {"action": "fly"}]
    lines = "\r\n".join(json.dumps(pair | {"predicted": each}) for each in predictions)
    (tmp_path / "pairs.jsonl").write_text(lines, "utf-8-sig")
    _, printed, warning = command("score", "pairs.jsonl", "--json")
    assert json.loads(printed) == {
        "protocol": "strict",
        "type": 0.5,
        "sr": 0.25,
        "matches": [True, False, False, False],
    }
    assert "2 predictions are no action" in warning
