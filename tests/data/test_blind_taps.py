import io
from dataclasses import replace
from itertools import groupby

import pytest
from PIL import ImageDraw

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element
from faithful_agent.core.store.dataset import DATASET, left_out, read_table
from faithful_agent.core.store.screenshots import Screenshots, decode, encode
from faithful_agent.data.blind_taps import blind_taps
from tests.builders import ROWS, click, ingest, log_line, make_step, picture, write_log

PICTURES = {"list": picture(), "page": picture(ROWS[2:]), "later": picture()}
ImageDraw.Draw(PICTURES["later"]).text((4, 4), "9:42", "black")
for name, box, colour in [
    ("tinted", (120, 100, 380, 180), "#e8f0fe"),
    ("focused", (200, 120, 201, 160), "blue"),
    ("blinking", (200, 320, 201, 360), "blue"),
]:
    PICTURES[name] = picture()
    ImageDraw.Draw(PICTURES[name]).rectangle(box, colour)
ON_A_ROW, ON_NOTHING, WAIT, TYPING = click(200, 140), click(200, 650), Action("wait"), Action("type", text="tea")
CANVAS = Element(Box(0, 500, 400, 800), clickable=True)


def found(*moves, history_only=(), **changes):
    steps = [
        make_step(index=at, screenshot=name, action=action, target=None, **changes)
        for at, (name, action) in enumerate(moves)
    ]
    return blind_taps(steps, lambda step: PICTURES[step.screenshot], history_only)


@pytest.mark.parametrize(
    ("moves", "causes"),
    [
        ([("list", ON_A_ROW), ("page", BACK)], {}),
        ([("list", ON_A_ROW)], {}),
        ([("list", ON_NOTHING), ("list", ON_A_ROW)], {0: "hit_nothing"}),
        ([("page", ON_A_ROW)], {0: "hit_nothing"}),
        ([("list", ON_A_ROW), ("later", ON_A_ROW), ("page", BACK)], {0: "changed_nothing"}),
        ([("list", ON_A_ROW), ("list", WAIT), ("page", BACK)], {}),
        ([("list", ON_A_ROW), ("list", WAIT), ("list", BACK)], {0: "changed_nothing"}),
        ([("list", ON_A_ROW), ("page", WAIT), ("list", BACK)], {}),
        ([("list", ON_A_ROW), ("tinted", BACK)], {}),
        ([("list", ON_A_ROW), ("focused", BACK)], {}),
        ([("list", ON_A_ROW), ("blinking", BACK)], {0: "changed_nothing"}),
        ([("list", ON_A_ROW), ("list", WAIT), ("list", TYPING), ("page", BACK)], {}),
        ([("list", ON_A_ROW), ("list", Action("key", text="paste")), ("page", BACK)], {}),
        ([("list", ON_A_ROW), ("list", TYPING), ("later", BACK)], {0: "changed_nothing"}),
        ([("list", ON_NOTHING), ("list", TYPING), ("page", BACK)], {0: "hit_nothing"}),
        ([("list", TYPING), ("list", ON_A_ROW), ("list", BACK)], {}),
    ],
)
def test_an_episode(moves, causes):
    assert found(*moves) == causes


def test_what_the_elements_add():
    assert found(("list", ON_NOTHING), elements=()) == {0: "hit_nothing"}
    assert found(("list", ON_NOTHING), elements=(*ROWS, CANVAS)) == {}
    assert found(("list", click(200, 110)), elements=()) == {}
    given = make_step(action=click(200, 110), elements=(), target=Box(150, 100, 380, 180), target_guessed=True)
    assert blind_taps([given], lambda step: PICTURES["list"]) == {0: "hit_nothing"}


def test_without_a_hierarchy_a_blank_place_is_a_field_unless_the_typing_goes_nowhere():
    tap_and_type = ("list", ON_NOTHING), ("list", TYPING)
    assert found(*tap_and_type, ("page", BACK), elements=()) == {}
    assert found(*tap_and_type, ("later", BACK), elements=()) == {0: "hit_nothing"}


def test_noise_is_no_effect():
    PICTURES["list"].save(file := io.BytesIO(), "JPEG", quality=90)
    steps = [make_step(), make_step(index=1, action=BACK)]
    assert blind_taps(steps, lambda step: [PICTURES["list"], decode(file.getvalue())][step.index]) == {
        0: "changed_nothing"
    }


@pytest.mark.parametrize("mark", ["History-Only", True])
def test_a_step_that_the_log_leaves_out(tmp_path, mark):
    ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(left_out=mark)))
    assert left_out(tmp_path / "out") == {"log/e/0": "history_only"}


def test_an_action_without_a_look_of_its_own_shows_no_effect():
    assert found(("list", ON_A_ROW), ("list", BACK), ("page", BACK), history_only={1}) == {}


def test_ingest_keeps_it_as_history_and_counts_it(tmp_path, capsys):
    lines = log_line(action=ON_NOTHING.to_json()), log_line(step=1), log_line(step=2, action=click(200, 240).to_json())
    log = write_log(tmp_path / "log", *lines, log_line(step=3, action=BACK.to_json(), screenshot="page.png"))
    (tmp_path / "log/page.png").write_bytes(encode(PICTURES["page"]))
    right, _ = ingest(tmp_path / "out", log, taps_are_real=True)
    assert (right.index, right.history) == (2, (ON_NOTHING, ON_A_ROW))
    assert left_out(tmp_path / "out") == {"log/e/0": "hit_nothing", "log/e/1": "changed_nothing"}
    assert DATASET.read(tmp_path / "out")["counts"].items() >= {"hit_nothing": 1, "changed_nothing": 1}.items()
    assert "1 train steps are left out as hit_nothing" in capsys.readouterr().err


def judged(dataset, change=list):
    stored = Screenshots((dataset,))
    episodes = (change(list(steps)) for _, steps in groupby(read_table(dataset), key=lambda step: step.episode_id))
    return [(steps, blind_taps(steps, lambda step: stored.image(step.screenshot))) for steps in episodes]


@pytest.mark.slow
def test_the_demo_phone_has_none(demo):
    assert not any(causes for _, causes in judged(demo[0]))


@pytest.mark.slow
def test_real_episodes_have_few_and_a_planted_one_is_found(shared, tmp_path):
    taps = sum(bool(step.action.tap) for step in ingest(tmp_path, shared / "episodes"))
    assert sum(len(causes) for _, causes in judged(tmp_path)) <= 0.03 * taps

    def planted(steps):
        return [replace(steps[0], action=click(*steps[0].size.box.centre), target=None), *steps]

    results = [0 in causes for steps, causes in judged(tmp_path, planted) if steps[1].action.tap]
    assert sum(results) == len(results) > 20
