import json

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.screenshots import encode
from tests.builders import ROWS, ingest, picture

PNG = encode(picture())
TAP = {"action": "CLICK", "info": [[500, 175], [500, 175]], "sam2_bbox": [50, 125, 950, 225]}


def write(folder, name, *actions):
    for part in ("annotations", "screenshots", "splits"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    steps = [{"step": at, "screenshot": f"{name}_{at}.png", **action} for at, action in enumerate(actions)]
    for step in steps:
        (folder / "screenshots" / step["screenshot"]).write_bytes(PNG)
    episode = {"episode_id": name, "task_info": {"instruction": f"Do {name}", "app": ["Mail"]}, "steps": steps}
    (folder / f"annotations/{name}.json").write_text(json.dumps(episode))
    (folder / "all_annot.json").write_text(json.dumps([episode]))
    return folder


def test_an_episode(tmp_path):
    logged_and_done = [
        (TAP | {"low_level_instruction": "Tap Wi-Fi.", "intention": "It is off."}, "click at 200, 140"),
        (TAP | {"action": "LONG_PRESS", "sam2_bbox": [0, 900, 100, 1000]}, "long_press at 200, 140"),
        ({"action": "CLICK", "info": "KEY_APPSELECT", "sam2_bbox": []}, "Recents"),
        ({"action": "CLICK", "info": "KEY_HOME"}, "Home"),
        ({"action": "SCROLL", "info": [[500, 800], [480, 200]]}, "swipe up"),
        ({"action": "TEXT", "info": ""}, None),
        ({"action": "TEXT", "info": "KEY_HOME"}, 'type "KEY_HOME"'),
        ({"action": "TYPE", "info": 42}, 'type "42"'),
        ({"action": "INCOMPLETE", "info": ""}, "terminate(failure)"),
    ]
    logged, done = zip(*logged_and_done, strict=True)
    tap, hold, *rest = ingest(tmp_path / "out", write(tmp_path / "data", "007", *logged))
    assert [str(step.action) for step in (tap, hold, *rest)] == list(filter(None, done))
    assert (tap.id, tap.goal, tap.instruction, tap.thought) == (
        "gui_odyssey/007/0",
        "Do 007",
        "Tap Wi-Fi.",
        "It is off.",
    )
    assert (tap.target, tap.target_guessed, tap.can_open, hold.target_guessed) == (ROWS[0].box, False, False, True)


def test_the_random_split_holds_unless_another_stands_alone(tmp_path):
    data = write(write(tmp_path / "data", "a", TAP), "b", TAP)
    for name, train, test in (("random", "a", "b"), ("app", "b", "a"), ("task", "b", "a")):
        lists = {"train": [f"{train}.json"], "test": [f"{test}.json"]}
        (data / f"splits/{name}_split.json").write_text(json.dumps(lists))
    assert [step.split for step in ingest(tmp_path / "out", data)] == ["train", "test"]
    (data / "splits/random_split.json").unlink()
    with pytest.raises(InputError, match="keep the one that you want"):
        ingest(tmp_path / "out", data)
    (data / "splits/task_split.json").unlink()
    assert [step.split for step in ingest(tmp_path / "out", data)] == ["test", "train"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"step": 2}, "expected steps 0 to 1 once each"),
        ({"info": "KEY_POWER"}, "step 1: unknown action 'CLICK' with the info 'KEY_POWER'"),
        ({"info": [[1200, 10]]}, "step 1: the point 480, 8 is off"),
    ],
)
def test_damage_is_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        ingest(tmp_path / "out", write(tmp_path / "data", "a", TAP, TAP | change))


def test_the_annotations_alone_are_no_source(tmp_path):
    with pytest.raises(InputError, match="name the folder that holds all of it"):
        ingest(tmp_path / "out", write(tmp_path / "data", "a", TAP) / "annotations")


def test_a_huge_number_is_refused_by_its_place(tmp_path):
    with pytest.raises(InputError, match=r"e\.json, step 0: a number is too large"):
        ingest(tmp_path / "out", write(tmp_path / "data", "e", {"action": "CLICK", "info": [[1e308, 1]]}))
