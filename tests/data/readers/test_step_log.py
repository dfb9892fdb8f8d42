import json

import pytest

from faithful_agent.core.actions import BACK, RECENTS, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point
from tests.builders import ROWS, click, ingest, log_line, write_log
from tests.data.dumps import DUMP


def read(tmp_path, *lines, **settings):
    return ingest(tmp_path / "out", write_log(tmp_path / "log", *lines), **settings)


def read_dump(tmp_path, dump, **settings):
    (tmp_path / "log/dumps").mkdir(parents=True)
    (tmp_path / "log/dumps/dump.xml").write_text(dump)
    return read(tmp_path, log_line(elements=None, hierarchy="dumps\\dump.xml"), **settings)


@pytest.mark.parametrize("ending", ["", "UI hierchary dumped to: /dev/tty\n"])
def test_a_dump_gives_elements_app_and_the_clickable_target(tmp_path, ending):
    (step,) = read_dump(tmp_path, DUMP + ending)
    assert (step.app, step.target) == ("com.acme.notes", (20, 100, 380, 180))
    assert [element.text for element in step.elements if element.text] == ["Wi-Fi & more"]


@pytest.mark.parametrize(
    ("dump", "limits", "message"),
    [
        (DUMP[:-20], {}, "not valid XML"),
        ('<!DOCTYPE h [<!ENTITY a "b">]><hierarchy>&a;</hierarchy>', {}, "entities"),
        (DUMP.replace("[0,0]", "0,0"), {}, "bounds"),
        (DUMP, {"hierarchy_depth": 2}, "over the limit"),
        (DUMP, {"hierarchy_nodes": 3}, "over the limit"),
    ],
)
def test_bad_dumps_are_named(tmp_path, dump, limits, message):
    with pytest.raises(InputError, match=f"line 1: .*dump.xml: .*{message}"):
        read_dump(tmp_path, dump, limits=limits)


def test_a_log_as_windows_saves_it_reads_the_same(tmp_path):
    lines = [log_line(), log_line(step=1, action={"action": "system_button", "button": "Back"})]
    clean = read(tmp_path, *lines)
    lines[1] |= {"step": "1", "app": None, "note": "?", "action": {"action": "SYSTEM_BUTTON", "button": "back"}}
    log = tmp_path / "log" / "steps.jsonl"
    log.write_bytes("\r\n\r\n".join(map(json.dumps, reversed(lines))).encode("utf-8-sig"))
    assert ingest(tmp_path / "out", log) == clean


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"step": 0}, "has step 0 twice"),
        ({"step": 2}, "lacks step 1"),
        ({"split": "test"}, "two splits"),
        ({"goal": None}, "goal: Field required"),
        ({"goal": " "}, "goal is empty"),
        ({"goal": "\ud800"}, "not valid UTF-8"),
        ({"screenshot": "gone.png"}, "cannot read"),
        ({"screenshot": "steps.jsonl"}, "not a PNG"),
        ({"action": click(900, 10).to_json()}, "off the 400x800 screenshot"),
        ({"action": {"action": "click", "coordinate": [0.5, 0.2]}}, "looks normalised"),
        ({"action": {"action": "fly"}}, "unknown action 'fly'"),
        ({"target": [0, 0, 10, 10]}, "does not hold the tap"),
    ],
)
def test_bad_lines_are_named(tmp_path, second, message):
    with pytest.raises(InputError, match=f"steps.jsonl, line 2: .*{message}"):
        read(tmp_path, log_line(), log_line(**{"step": 1} | second))


@pytest.mark.parametrize("limit", [{"image_megapixels": 0.1}, {"line_mib": 0.0001}])
def test_limits(tmp_path, limit):
    with pytest.raises(InputError, match=f"over the limit .*{next(iter(limit))}"):
        read(tmp_path, log_line(), limits=limit)


def test_a_cut_off_screenshot_is_refused(tmp_path):
    log = write_log(tmp_path, log_line())
    (tmp_path / "s.png").write_bytes((tmp_path / "s.png").read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged or cut off"):
        ingest(tmp_path / "out", log)


def test_failed_episodes_supply_no_labels(tmp_path):
    steps = read(tmp_path, log_line(), log_line(step=1, outcome="failure"), log_line(episode="good"))
    assert [step.episode for step in steps] == ["good"]


def test_an_element_over_a_quarter_of_the_screen_is_no_target(tmp_path):
    (step,) = read(tmp_path, log_line(elements=[{"box": [0, 0, 400, 300], "clickable": True}]))
    assert (step.target, step.target_guessed) == ((168, 108, 232, 172), True)


def test_a_given_target_wins(tmp_path):
    (step,) = read(tmp_path, log_line(target=[190, 130, 210, 150]))
    assert step.target == (190, 130, 210, 150) != ROWS[0].box


def test_new_episodes_move_no_old_one(tmp_path):
    lines = [log_line(episode=f"e{number}", goal=f"Goal {number}", split=None) for number in range(60)]
    before = {step.episode: step.split for step in read(tmp_path, *lines[20:])}
    after = {step.episode: step.split for step in read(tmp_path, *lines)}
    assert before.items() < after.items()
    assert set(before.values()) == {"train", "validation", "test"}


def test_a_log_whose_files_are_named_as_aitz_names_them_is_still_a_log(tmp_path):
    log = write_log(tmp_path / "log", log_line())
    clean = ingest(tmp_path / "out", log)
    log.with_name("s.png").rename(log.with_name("e_0.png"))
    log.rename(log.with_name("e.json")).write_text(json.dumps([log_line(screenshot="e_0.png")]))
    assert ingest(tmp_path / "out", log.parent) == clean


def test_a_dataset_stored_among_its_logs_is_no_part_of_them(tmp_path):
    write_log(tmp_path, log_line(), log_line(episode="copy", split="test"), log_line(episode="bad", goal=""))
    first = ingest(tmp_path / "out", tmp_path, max_bad_records=1)
    assert len(list(tmp_path.glob("out/*.jsonl"))) == 2
    assert ingest(tmp_path / "out", tmp_path, max_bad_records=1) == first


def test_the_actions_of_real_agents_keep_their_episode(tmp_path):
    written_and_meant = [
        ({"action": "call_user", "question": "Which one?"}, Action("ask_user", text="Which one?")),
        ({"action": "Double Tap", "coordinate": [200, 140]}, Action("double_tap", Point(200, 140))),
        ({"action": "drag", "coordinate": [9, 9], "coordinate2": [9, 90]}, Action("drag", Point(9, 9), Point(9, 90))),
        ({"action": "keyevent", "keycode": "KEYCODE_VOLUME_UP"}, Action("key", text="volume_up")),
        ({"action": "key", "text": "KEYCODE_BACK"}, BACK),
        ({"action": "keyevent", "keycode": 4}, BACK),
        ({"action": "keyevent", "keycode": "11"}, Action("key", text="4")),
        ({"action": "key", "text": "4"}, Action("key", text="4")),
        ({"action": "system_button", "button": "Recent"}, RECENTS),
        ({"action": "recent_apps"}, RECENTS),
        ({"action": "swipe", "finger": "Up"}, Action("swipe", Point(200, 600), Point(200, 200))),
        (
            {"action": "scroll", "view": "down", "coordinate": [50, 700]},
            Action("swipe", Point(50, 700), Point(50, 300)),
        ),
    ]
    written, meant = zip(*written_and_meant, strict=True)
    steps = read(tmp_path, *(log_line(step=at, action=action) for at, action in enumerate(written)))
    assert (*steps[-1].history, steps[-1].action) == meant
    assert steps[1].target == ROWS[0].box


@pytest.mark.parametrize("verb", ["swipe", "scroll"])
def test_a_direction_that_is_nobodys_is_refused(tmp_path, verb):
    with pytest.raises(InputError, match=r'line 1: .*whose.*"finger": "up" and "view": "down"'):
        read(tmp_path, log_line(action={"action": verb, "direction": "up"}))


@pytest.mark.parametrize("entry", [{"step_num": 1}, {"episode_id": "e", "query": "Turn on Wi-Fi"}])
def test_another_agents_json_lines_are_pointed_to_the_recorder_once(tmp_path, entry):
    for name in "ab":
        write_log(tmp_path / "log" / name, entry, entry)
    with pytest.raises(InputError) as caught:
        ingest(tmp_path / "out", tmp_path / "log")
    assert str(caught.value).count("faithful_agent.Recorder") == 1


@pytest.mark.parametrize("files", [["run.csv"], ["run.csv", "0.png"], []])
def test_an_unknown_folder_is_pointed_to_the_step_log_and_the_recorder(tmp_path, files):
    (tmp_path / "log").mkdir()
    for name in files:
        (tmp_path / "log" / name).write_text("time,event\n")
    with pytest.raises(InputError, match=r"given as a step log.*faithful_agent\.Recorder"):
        ingest(tmp_path / "out", tmp_path / "log")
