"""Logs over several files, long episodes, and what ingest says of what it does not use."""

import json
import tracemalloc

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.store.dataset import DATASET
from faithful_agent.core.store.screenshots import encode
from tests.builders import ROWS, click, ingest, log_line, picture, write_log


def add_log(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_an_episode_that_rotation_cut_in_two_is_whole(tmp_path):
    lines = [log_line(step=at, action=click(200, 140 + at).to_json()) for at in range(4)]
    log = write_log(tmp_path / "log", *lines)
    whole = ingest(tmp_path / "out", log.parent)
    add_log(log.with_name("steps.jsonl.1"), *lines[:2])
    add_log(log, *lines[2:])
    assert ingest(tmp_path / "out", log.parent) == whole


def test_a_copy_of_a_log_is_named_as_one(tmp_path):
    log = write_log(tmp_path / "log", log_line(), log_line(step=1))
    add_log(log.with_name("copy.jsonl"), log_line(), log_line(step=1))
    with pytest.raises(InputError, match="episode log/e also stands in"):
        ingest(tmp_path / "out", log.parent)


@pytest.mark.parametrize("name", ["earlier.jsonl", "tomorrow.jsonl"])
@pytest.mark.parametrize("as_one_source", [True, False])
@pytest.mark.parametrize("end", [log_line(step=2, outcome="failure"), {"episode": "e", "outcome": "failed"}])
def test_no_step_of_an_episode_that_fails_in_another_file_is_stored(tmp_path, name, as_one_source, end):
    log = write_log(tmp_path / "log", log_line(), log_line(step=1, screenshot="own.png"), log_line(episode="good"))
    picture(elements=()).save(log.with_name("own.png"))
    files = sorted([log, add_log(log.with_name(name), end)])
    steps = ingest(tmp_path / "out", *([log.parent] if as_one_source else files), max_bad_records=1)
    assert [step.episode for step in steps] == ["good"]
    counts = DATASET.read(tmp_path / "out")["counts"]
    assert (counts["episodes"], counts["steps"], counts["failed_episodes"]) == (1, 1, 1)
    assert len(list((tmp_path / "out/screenshots").iterdir())) == 1


def test_files_that_look_like_logs_and_are_not_read_are_named(tmp_path, capsys):
    log = write_log(tmp_path / "log", log_line())
    add_log(log.with_name("b.json"), {"session": "b", "goal": "Go", "screenshot": "s.png", "action": {}})
    log.with_name("old.jsonl.zst").write_bytes(b"(\xb5/\xfd")
    log.with_name("steps.csv").write_text("episode,goal,screenshot,action\n")
    log.with_name("device.json").write_text('{"model": "Pixel"}')
    ingest(tmp_path / "out", log.parent)
    said = capsys.readouterr().err
    assert [name in said for name in ("b.json", "old.jsonl.zst", "steps.csv", "device.json")] == [True] * 3 + [False]


def test_a_box_with_a_width_and_a_height_is_named(tmp_path, capsys):
    ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(elements=[{"box": [20, 100, 360, 80]}])))
    assert "steps.jsonl, line 1: the element at [20, 100, 360, 80] is left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "warning"),
    [
        (lambda x, y: (x, y), None),
        (lambda x, y: (x + 150, y - 30), None),
        (lambda x, y: (x * 1000 // 600, y * 1000 // 1400), "seem to be on a grid of 1000"),
        (lambda x, y: (x // 2, y // 2), "seem to be 2 times too small"),
        (lambda x, y: (x, y + 700), "8 of 8 taps hit no element"),
    ],
)
def test_taps_in_another_frame_than_their_elements_get_a_warning(tmp_path, capsys, written, warning):
    lines = [log_line(step=at, action=click(*written(*row.box.centre)).to_json()) for at, row in enumerate(ROWS * 2)]
    ingest(tmp_path / "out", write_log(tmp_path / "log", *lines, image=picture(size=Size(600, 1400))))
    said = capsys.readouterr().err
    assert warning in said if warning else "warning" not in said


def test_a_step_keeps_the_end_of_a_long_history(tmp_path, capsys):
    lines = [log_line(step=at, action=click(200, 140 + at).to_json()) for at in range(6)]
    steps = ingest(tmp_path / "out", write_log(tmp_path / "log", *lines), limits={"history_actions": 2})
    assert [len(step.history) for step in steps] == [0, 1, 2, 2, 2, 2]
    assert steps[-1].history == (click(200, 143), click(200, 144))
    assert "ingest.limits.history_actions" in capsys.readouterr().err


def test_an_episodes_screenshots_are_not_held_at_once(tmp_path):
    log, megabyte = write_log(tmp_path / "log", *(log_line(step=at) for at in range(20))), 2**20
    log.with_name("s.png").write_bytes(encode(picture()) + bytes(megabyte))
    ingest(tmp_path / "out", write_log(tmp_path / "warm-up", log_line()))
    tracemalloc.start()
    try:
        ingest(tmp_path / "out", log)
        assert tracemalloc.get_traced_memory()[1] < 8 * megabyte
    finally:
        tracemalloc.stop()


def test_a_bad_entry_costs_no_namesake_in_another_source_and_no_episode_in_silence(tmp_path):
    log = write_log(tmp_path / "log", log_line(source="b"), log_line(episode="rated"))
    add_log(log.with_name("more.jsonl"), log_line(source="a", step="first"), {"episode": "rated", "reward": 1})
    assert [step.id for step in ingest(tmp_path / "out", log.parent, max_bad_records=3)] == ["b/e/0"]
    assert "episode 'rated' has a bad entry in" in (tmp_path / "out/set_aside.jsonl").read_text()


def test_namesakes_with_different_goals_are_not_joined(tmp_path):
    log = write_log(tmp_path / "log", log_line())
    add_log(log.with_name("later.jsonl"), log_line(step=1, goal="Buy milk"))
    with pytest.raises(InputError, match="episode log/e also stands in"):
        ingest(tmp_path / "out", log.parent)


def test_an_episode_whose_failure_may_be_in_the_next_logs_damaged_start_is_set_aside(tmp_path):
    log = write_log(tmp_path / "log", log_line(episode="good"), log_line())
    log.with_name("next.jsonl").write_text(json.dumps(log_line(step=1, outcome="failure"))[:-9] + "\n")
    assert [step.episode for step in ingest(tmp_path / "out", log.parent, max_bad_records=2)] == ["good"]


def test_a_retry_that_says_that_it_succeeded_is_kept(tmp_path):
    log = write_log(tmp_path / "log", log_line(outcome="failure"))
    add_log(log.with_name("retry.jsonl"), log_line(outcome="success", action=click(200, 240).to_json()))
    assert [step.action for step in ingest(tmp_path / "out", log.parent)] == [click(200, 240)]


def test_an_object_whose_first_key_shares_the_line_of_its_brace(tmp_path):
    log = write_log(tmp_path / "log", log_line())
    clean = ingest(tmp_path / "out", log)
    log.write_text(json.dumps(log_line(), indent=1).replace("{\n", "{", 1))
    assert ingest(tmp_path / "out", log) == clean
