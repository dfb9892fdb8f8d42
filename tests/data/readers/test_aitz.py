import json
from dataclasses import replace

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.dataset import DATASET
from tests.builders import ingest
from tests.data.aitz import EPISODE, write_episode


def test_y_comes_before_x(tmp_path):
    source = write_episode(tmp_path / "aitz", {}, {"result_lift_yx": "[0.25, 0.9]"}, {"result_action_type": 11})
    tap, swipe, stop = ingest(tmp_path / "out", source)
    assert (tap.episode, tap.split, tap.can_open, tap.thought) == (EPISODE, "test", False, "I tap it.")
    assert (tap.action.tap, tap.target) == ((80, 200), (60, 180, 160, 220))
    assert (swipe.action.direction, stop.action.status) == ("right", "failure")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ui_positions": "[[1, 2"}, "entry 1: ui_positions"),
        ({"step_id": 1}, r"expected steps 0 to 0 once each, found \[1\]"),
        ({"result_action_type": 99}, "step 0: unknown result_action_type 99"),
        ({"image_path": "gone.png"}, "step 0: cannot read .*gone.png"),
    ],
)
def test_bad_episodes_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "out", write_episode(tmp_path / "aitz", change))


@pytest.mark.parametrize("kept", ["general", "general/GENERAL-*", "general/*/*.json"])
def test_without_its_split_folders_only_the_split_differs(tmp_path, kept):
    (clean,) = ingest(tmp_path / "out", write_episode(tmp_path / "aitz", {}))
    moved = (tmp_path / "aitz/test").rename(tmp_path / "aitz/my données")
    assert ingest(tmp_path / "out", *moved.glob(kept), test_share=0, validation_share=0) == [
        replace(clean, split="train")
    ]


def test_an_episode_saved_on_windows_in_another_order_reads_the_same(tmp_path):
    source = write_episode(tmp_path / "aitz", {}, {"result_action_type": 5})
    clean = ingest(tmp_path / "out", source)
    (file,) = source.rglob("*.json")
    rows = [
        row | {"step_id": str(row["step_id"]), "image_path": row["image_path"].replace("/", "\\"), "new": None}
        for row in reversed(json.loads(file.read_text()))
    ]
    file.write_text(json.dumps(rows, indent=1), "utf-16", newline="\r\n")
    assert ingest(tmp_path / "out", source) == clean


@pytest.mark.parametrize("last", [{"step_id": 3}, None], ids=["a hole", "no end"])
def test_an_episode_that_lacks_steps_keeps_its_unbroken_start(tmp_path, capsys, last):
    source = write_episode(tmp_path / "aitz", {"episode_length": 4}, {}, *filter(None, [last]))
    assert [step.index for step in ingest(tmp_path / "out", source)] == [0, 1]
    assert DATASET.read(tmp_path / "out")["counts"]["episodes_cut_short"] == 1
    assert "so the first 2 are kept" in capsys.readouterr().err


def test_boxes_as_fractions_are_scaled(tmp_path):
    (step,) = ingest(
        tmp_path / "out", write_episode(tmp_path / "aitz", {"ui_positions": "[[0.225, 0.15, 0.05, 0.25]]"})
    )
    assert (step.target, step.target_guessed) == ((60, 180, 160, 220), False)


def test_the_words_of_a_line_are_one_target_and_neighbours_stay_apart(tmp_path):
    boxes = [
        ("boat", [190, 70, 20, 30]),
        ("river", [192, 20, 18, 42]),
        ("tours", [190, 106, 20, 40]),
        ("", [190, 150, 20, 20]),
        ("Maps", [190, 200, 20, 40]),
        ("weather", [215, 20, 20, 60]),
        ("q", [600, 20, 20, 12]),
        ("w", [600, 50, 20, 12]),
    ]
    texts, positions = map(json.dumps, zip(*boxes, strict=True))
    (step,) = ingest(tmp_path / "out", write_episode(tmp_path / "aitz", {"ui_text": texts, "ui_positions": positions}))
    assert step.target == (20, 190, 146, 210)
    assert [element.text for element in step.elements] == ["river boat tours", "", "Maps", "weather", "q", "w"]
