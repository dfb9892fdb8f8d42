import json

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.store.dataset import DATASET
from faithful_agent.core.store.screenshots import Screenshots, encode
from faithful_agent.data.sources import episodes_in, opened
from tests.builders import ingest, picture

PNG = encode(picture())
TAP = {"action_type": "click", "x": 200, "y": 140}


def write(folder, *actions, result="score: 1.0\nreason: success", replies=None):
    rows = []
    for part in ("screenshots", "marked_screenshots"):
        (folder / part).mkdir(parents=True)
    for step, action in enumerate(actions, 1):
        (folder / f"screenshots/{folder.name}-0-{step}.png").write_bytes(PNG)
        (folder / f"marked_screenshots/marked-{folder.name}-0-{step}.png").write_bytes(b"")
        said = f"Thought: Step {step}.\nAction: {json.dumps(action)}"
        row = {"task_goal": "Mail Ann", "step": step, "prediction": said, "action": action, "tool_call": None}
        rows.append(row | {"ask_user_response": (replies or {}).get(step)})
    (folder / "traj.json").write_text(
        json.dumps({"0": {"tools": None, "traj": rows}, "token_usage": {}} if rows else {})
    )
    if result:
        (folder / "result.txt").write_text(result)
    return folder


def drag(*edges):
    return {"action_type": "drag", **dict(zip(("start_x", "start_y", "end_x", "end_y"), edges, strict=True))}


def test_actions_are_what_the_harness_does_with_them(tmp_path):
    logged_and_done = [
        (TAP, "click at 200, 140"),
        (TAP | {"action_type": "double_tap"}, "double_tap at 200, 140"),
        ({"action_type": "swipe", "direction": "up", "x": 50, "y": 700}, "swipe up"),
        ({"action_type": "scroll", "direction": "up"}, "swipe down"),
        ({"action_type": "scroll", "direction": "left"}, "swipe left"),
        (drag(200, 700, 200, -300), "swipe up"),
        (drag(200, 140, 200, 140), "long_press at 200, 140"),
        ({"action_type": "input_text", "text": ""}, None),
        ({"action_type": "input_text", "text": "你好"}, 'type "你好"'),
        ({"action_type": "keyboard_enter"}, "Enter"),
        ({"action_type": "open_app", "app_name": "Mail"}, 'open "Mail"'),
        ({"action_type": "answer", "text": "42"}, 'answer "42"'),
        ({"action_type": "answer", "text": "task finished"}, "terminate(success)"),
        ({"action_type": "answer", "text": "success"}, "terminate(success)"),
        ({"action_type": "finished", "text": "failure"}, "terminate(failure)"),
        ({"action_type": "unknown"}, None),
    ]
    logged, done = zip(*logged_and_done, strict=True)
    steps = ingest(tmp_path / "out", write(tmp_path / "MailTask", *logged))
    assert [str(step.action) for step in steps] == list(filter(None, done))
    assert (steps[0].id, steps[0].thought, steps[2].action.coordinate) == (
        "mobile_world/MailTask/0",
        "Step 1.",
        (50, 700),
    )
    assert Screenshots((tmp_path / "out",)).path(steps[0].screenshot).read_bytes() == PNG


def test_no_step_rests_on_what_its_prompt_lacks(tmp_path, capsys):
    actions = {"action_type": "ask_user", "text": "Which Ann?"}, TAP, TAP, {"action_type": "mcp"}, TAP
    steps = ingest(tmp_path / "out", write(tmp_path / "MailTask", *actions, replies={2: "Ann Lee."}))
    assert [step.goal for step in steps] == ["Mail Ann", "Mail Ann\nAnn Lee.", "Mail Ann\nAnn Lee."]
    assert steps[0].action.abstains
    assert "step 4: no prompt would show the result of this tool call" in capsys.readouterr().err


def test_failures_are_counted_and_backups_passed_over(tmp_path):
    write(tmp_path / "logs/Done", TAP)
    write(tmp_path / "logs/Done_backup_20260101_120000", TAP, TAP)
    write(tmp_path / "logs/Unscored", {"action_type": "answer", "text": "42"}, result=None)
    write(tmp_path / "logs/GaveUp", TAP, {"action_type": "answer", "text": "task failed"}, result=None)
    write(tmp_path / "logs/Crashed", TAP, result=None)
    write(tmp_path / "logs/Half", TAP, result="\ufeffscore: 0.5\rreason: half")
    write(tmp_path / "logs/Empty", result=None)
    assert [step.episode for step in ingest(tmp_path / "out", tmp_path / "logs")] == ["Done", "Unscored"]
    assert DATASET.read(tmp_path / "out")["counts"]["failed_episodes"] == 4


def test_all_runs_of_a_task_share_a_split(tmp_path):
    for run in range(4):
        for task in range(6):
            write(tmp_path / f"logs/run{run}/Task{task}", TAP)
    steps = ingest(tmp_path / "out", tmp_path / "logs", test_share=0.5, drop_near_duplicates=False)
    assert (len(steps), len({(step.episode[-1], step.split) for step in steps})) == (24, 6)
    assert len({step.split for step in steps}) > 1


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("screenshots/T-0-2.png", None, None, "step 2: cannot read .*T-0-2.png"),
        ("result.txt", "1.0", "1,0", "result.txt: it has no line such as"),
        ("traj.json", '"step": 2', '"step": 3', "expected steps 1 to 2"),
        ("traj.json", '"click"', '"pinch"', "step 1: unknown action_type 'pinch'"),
        ("traj.json", '"click"', '"input_text"', "step 1: the action has no 'text'"),
        ("traj.json", "}]", "", "traj.json: not valid JSON"),
    ],
)
def test_damage_is_named(tmp_path, file, old, new, cause):
    path = write(tmp_path / "T", TAP, TAP) / file
    path.write_text(path.read_text().replace(old, new)) if old else path.unlink()
    with pytest.raises(InputError, match=cause):
        ingest(tmp_path / "out", tmp_path / "T")


def test_jpegs_and_other_spellings(tmp_path):
    actions = {"action_type": "Scroll", "direction": "DOWN"}, {"action_type": "status", "goal_status": "Failed"}
    for file in write(tmp_path / "Task", *actions).glob("screenshots/*.png"):
        picture().save(file.with_suffix(".jpg"))
        file.unlink()
    assert [str(step.action) for step in ingest(tmp_path / "out", tmp_path / "Task")] == [
        *("swipe up", "terminate(failure)")
    ]


@pytest.mark.parametrize(
    "ending", [{"action_type": "status", "goal_status": "failed"}, {"action_type": "finished", "text": "Task failed."}]
)
def test_a_failed_goal_has_steps_only_on_request(tmp_path, ending):
    source = PathSource(path=str(folder := write(tmp_path / "Task", TAP, ending, result=None)))
    for with_failed, length in ((False, 0), (True, 2)):
        (recording,) = (opened(each, source) for each in episodes_in(source, folder, Ingest(), tmp_path, with_failed))
        assert (recording.failed, len(recording.steps)) == (True, length)
