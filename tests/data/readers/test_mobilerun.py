import json

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.dataset import DATASET, left_out
from faithful_agent.core.store.screenshots import Screenshots, encode
from tests.builders import ROWS, click, ingest, picture

TAP = {"action_type": "tap", "x": 200, "y": 140}
CLICK = ("click", {"index": 2}, TAP)
STILL = {"action_type": "swipe", "start_x": 200, "start_y": 140, "end_x": 200, "end_y": 140}
TYPED = {"action_type": "input_text", "text": "tea"}


def state(whole="0,0,400,800", row="20,100,380,180"):
    return [
        {"index": 1, "className": "RecyclerView", "text": "androidx.widget.RecyclerView", "bounds": whole},
        {"index": 2, "className": "Button", "text": "Episodes", "resourceId": "com.acme.tv:id/row", "bounds": row},
        {"index": 3, "className": "TextView", "text": "Action", "bounds": "190,130,210,150"},
        {"index": 4, "text": "android:id/icon", "resourceId": "android:id/icon", "bounds": "0,0,20,20"},
    ]


def shot(turn):
    return encode(picture(ROWS[: turn % 5]))


def write(folder, *turns, success=True, nodes=None, screen=(400, 800), start="FastAgentInputEvent"):
    """A turn is a list of tool calls: the name, the arguments, and what each adds to the macro."""
    events, actions = [], []
    for part in ("screenshots", "ui_states"):
        (folder / part).mkdir(parents=True)
    for at, calls in enumerate([*turns, []]):
        (folder / f"screenshots/{at:04}.png").write_bytes(shot(at))
        (folder / f"ui_states/{at:04}.json").write_text(json.dumps(state() if nodes is None else nodes))
        events += [{"type": start}, {"type": "FastAgentResponseEvent", "thought": f"Turn {at}.", "usage": None}]
        for name, arguments, *done in calls:
            events += [{"type": "ToolExecutionEvent", "tool_name": name, "tool_args": arguments, "success": bool(done)}]
            actions += [each | {"screen": dict(zip(("width", "height"), screen, strict=True))} for each in done]
    end = "FastAgentEndEvent" if start == "FastAgentInputEvent" else "ManagerPlanDetailsEvent"
    (folder / "trajectory.json").write_text(json.dumps([*events, {"type": end, "success": success}]))
    macro = {"macro_schema_version": "2.0", "description": "Find tea", "actions": actions}
    (folder / "macro.json").write_text(json.dumps(macro))
    return folder


@pytest.mark.parametrize("start", ["FastAgentInputEvent", "ManagerContextEvent"])
def test_each_action_gets_the_screenshot_of_its_turn(tmp_path, start):
    turns = [
        [("open_app", {"text": "TV"}, {"action_type": "start_app", "package": "com.acme.tv"})],
        [("click", {"index": 99})],
        [CLICK],
        [("long_press", {"index": 2}, STILL)],
    ]
    steps = ingest(tmp_path / "out", write(tmp_path / "run", *turns, start=start))
    assert list(map(str, (step.action for step in steps))) == [
        *('open "TV"', "click at 200, 140", "long_press at 200, 140", "terminate(success)")
    ]
    stored = Screenshots((tmp_path / "out",))
    assert [(stored.path(step.screenshot).read_bytes(), step.thought) for step in steps] == [
        (shot(turn), f"Turn {turn}.") for turn in (0, 2, 3, 4)
    ]
    tap = steps[1]
    assert (tap.id, tap.goal, tap.app, tap.target) == ("mobilerun/run/1", "Find tea", "com.acme.tv", ROWS[0].box)
    assert [(each.text, each.clickable, each.scrollable) for each in tap.elements] == [
        *(("", False, True), ("Episodes", True, False), ("Action", False, False), ("", False, False))
    ]


def test_an_action_without_a_screenshot_is_only_history_however_often_it_is_ingested(tmp_path, command):
    enter = ("system_button", {}, {"action_type": "button_press", "button": "enter"})
    secret = ("type_secret", {"index": -1}, {"action_type": "type_secret", "secret_id": "PIN"})
    tap, end = ingest(tmp_path / "out", write(tmp_path / "run", [("type", {"index": 2}, TAP, TYPED), enter], [secret]))
    assert list(map(str, end.history)) == ["click at 200, 140", 'type "tea"', "Enter", 'type "(a secret)"']
    assert left_out(tmp_path / "out") == {f"mobilerun/run/{at}": "history_only" for at in (1, 2, 3)}
    (tmp_path / "again.jsonl").write_text(command("steps", "out")[1])
    for source in ("out", "again.jsonl"):
        assert ingest(tmp_path / "again", tmp_path / source) == [tap, end]


@pytest.mark.parametrize(
    ("tap", "settings"),
    [
        ((100, 70), {"nodes": state("0,0,200,400", "10,50,190,90"), "screen": (200, 400)}),  # iOS's points
        ((200, 140), {"nodes": state("0,0,1000,1000", "50,125,950,225")}),  # boxes on the grid
    ],
)
def test_other_units_are_brought_to_pixels(tmp_path, tap, settings):
    call = ("click", {"index": 2}, TAP | dict(zip("xy", tap, strict=True)))
    step, _ = ingest(tmp_path / "out", write(tmp_path / "run", [call], **settings))
    assert (step.action, step.target) == (click(200, 140), ROWS[0].box)


def test_without_a_hierarchy_the_size_of_the_models_picture_is_no_unit(tmp_path):
    step, _ = ingest(tmp_path / "out", write(tmp_path / "run", [CLICK], nodes=[], screen=(200, 400)))
    assert step.action == click(200, 140)


def test_failed_and_unfinished_runs_are_counted(tmp_path):
    write(tmp_path / "runs/done", [CLICK])
    write(tmp_path / "runs/failed", [CLICK], success=False)
    (write(tmp_path / "runs/killed", [CLICK]) / "macro.json").unlink()
    assert {step.episode for step in ingest(tmp_path / "out", tmp_path / "runs")} == {"done"}
    assert DATASET.read(tmp_path / "out")["counts"]["failed_episodes"] == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("screenshots/0001.png", None, None, "2 turns and fewer screenshots"),
        ("macro.json", '"2.0"', '"3.0"', "only macros of version 1.0 and 2.0"),
        ("macro.json", '"tap"', '"wait"', "turn 1 calls 'click', and macro.json has no tap there"),
        ("macro.json", '"x"', '"z"', "lacks a coordinate"),
        ("trajectory.json", '"click"', '"own_tool"', "no known tool call accounts for"),
        ("trajectory.json", "]", "", "trajectory.json: not valid JSON"),
        ("ui_states/0000.json", "0,0,400,800", "0,0", "0000.json: the bounds"),
    ],
)
def test_what_cannot_be_paired_is_refused(tmp_path, file, old, new, cause):
    path = write(tmp_path / "run", [CLICK]) / file
    path.write_text(path.read_text().replace(old, new)) if old else path.unlink()
    with pytest.raises(InputError, match=cause):
        ingest(tmp_path / "out", tmp_path / "run")


@pytest.mark.parametrize("part", ["macro.json", "trajectory.json", "ui_states"])
def test_a_part_of_a_run_is_no_source(tmp_path, part):
    with pytest.raises(InputError, match="name the folder that holds all of it"):
        ingest(tmp_path / "out", write(tmp_path / "run", [CLICK]) / part)


def test_a_huge_number_is_refused_by_its_place(tmp_path):
    with pytest.raises(InputError, match="turn 1: a number is too large"):
        ingest(tmp_path / "out", write(tmp_path / "run", [("click", {}, TAP | {"x": 1e308})], screen=(200, 400)))


def version_1(folder, turns, actions):
    """Each turn is its events. A last one reports success."""
    write(folder, *[[]] * len(turns))
    ending = [{"type": "CodeActInputEvent"}, {"type": "CodeActEndEvent", "success": True}]
    (folder / "trajectory.json").write_text(json.dumps([*(event for turn in turns for event in turn), *ending]))
    macro = {"version": "1.0", "description": "Find tea", "timestamp": "20260118_211526", "actions": actions}
    (folder / "macro.json").write_text(json.dumps(macro))
    steps = ingest(folder.with_name("out"), folder)
    stored = Screenshots((folder.with_name("out"),))
    shown = [shot(turn) for turn in range(len(turns) + 1)]
    return steps, [(shown.index(stored.path(step.screenshot).read_bytes()), str(step.action)) for step in steps]


def coded(code):
    return [{"type": "CodeActInputEvent"}, {"type": "CodeActCodeEvent", "code": code}]


def executed(action, **arguments):
    result = {"type": "ExecutorActionResultEvent", "action": {"action": action, **arguments}, "success": True}
    return [{"type": "ManagerContextEvent"}, result]


@pytest.mark.parametrize(
    "turns",
    [
        [coded("click(99)"), coded("type_secret('PW', index=2)"), coded("system_button('back')")],
        [executed("click", index=99), executed("type_secret", index=2), executed("system_button", button="back")],
    ],
)
def test_a_macro_of_version_1(tmp_path, turns):
    actions = [TAP | {"element_index": 2}, TYPED, {"action_type": "key_press", "keycode": 4}]
    steps, found = version_1(tmp_path / "run", turns, actions)
    assert found == [(1, "click at 200, 140"), (2, "Back"), (3, "terminate(success)")]
    assert (steps[0].target, steps[0].day, steps[1].history[1].text) == (ROWS[0].box, "2026-01-18", "(a secret)")


def test_an_action_that_either_of_two_turns_may_have_done_is_only_history(tmp_path):
    turns = [coded("open_app('Telly')"), coded("open_app('TV')")]
    (end,), _ = version_1(tmp_path / "run", turns, [{"action_type": "start_app", "package": "com.acme.tv"}])
    assert list(map(str, end.history)) == ['open "com.acme.tv"']


def test_a_state_tells_fields_switches_and_names_but_no_password(tmp_path):
    more = [
        {"className": "Switch", "checkedState": "isChecked=False", "bounds": "0,200,400,280"},
        {"className": "Switch", "bounds": "0,300,400,380"},
        {"className": "EditText", "text": "hunter2", "resourceId": "a:id/password", "bounds": "0,400,400,480"},
    ]
    tap, _ = ingest(tmp_path / "out", write(tmp_path / "run", [CLICK], nodes=[*state(), *more]))
    assert [(each.text, each.checked, each.editable, each.name) for each in tap.elements[-3:]] == [
        *(("", False, False, ""), ("", None, False, ""), ("", None, True, "password"))
    ]
