"""`drive`, through a real adb server and on the demo phone."""

import io
import json
import os
import select
import subprocess
import sys
from itertools import cycle
from types import SimpleNamespace

import pytest
from PIL import Image, ImageDraw

from faithful_agent import Answer
from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.store.screenshots import encode
from faithful_agent.tools.phone import drive as driving
from faithful_agent.tools.phone.terminal import agrees
from tests.adb import SHELL_SYNTAX
from tests.servers import scripted

DONE = {"action": "terminate", "status": "success"}
BACK = {"action": "system_button", "button": "Back"}
MUSIC = {"action": "open", "text": "Music"}
SEARCH = {"action": "click", "coordinate": [180, 120]}
FIRST_ROW = {"action": "click", "coordinate": [180, 200]}


def tap(label):
    def answer(seen):
        left, top, right, bottom = next(each["box"] for each in seen.elements if each["text"] == label)
        return {"action": "click", "coordinate": [(left + right) // 2, (top + bottom) // 2]}

    return answer


def typing(text):
    return {"action": "type", "text": text}


@pytest.fixture
def drive(command, monkeypatch, tmp_path):
    """Drives with an agent that gives these answers in turn, or calls them. `keys` is what the person types."""
    monkeypatch.setattr(driving, "_PAUSE", 0)

    def run(*answers, goal="Look around", keys="y\n", flags=("--yes",)):
        answers, seen = iter(answers), []

        def agent(observation):
            seen.append(observation)
            answer = next(answers)
            return answer(observation) if callable(answer) else answer

        monkeypatch.setitem(sys.modules, "scripted", SimpleNamespace(agent=agent))
        monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
        named = () if "--endpoint" in flags else ("--agent", "scripted:agent")
        code, out, error = command("drive", goal, *named, *flags)
        log = [json.loads(line) for file in tmp_path.glob("drives/*/steps.jsonl") for line in file.open()]
        actions, outcome = [step["action"] for step in log], log and log[-1]["outcome"]
        return SimpleNamespace(code=code, out=out, error=error, seen=seen, log=log, actions=actions, outcome=outcome)

    return run


@pytest.mark.parametrize("device", ["adb", "demo"])
def test_a_task_is_shown_confirmed_and_recorded_as_a_log_that_ingest_reads(request, drive, command, device):
    flags = ("--device", request.getfixturevalue("plug")().serial if device == "adb" else "demo")
    ended = Answer(action=DONE, thought="The page is\nopen.")
    run = drive(tap("Mail"), FIRST_ROW, ended, keys="y\n\nYes\ny\n", flags=flags)
    assert (run.code, run.outcome, run.out.count("Do it?")) == (0, "success", 3)  # Enter alone is no yes
    assert "Action:  click at 180, 200" in run.out
    assert "Step 3: com.example.mail shows Mail, About " in run.out
    assert "Thought: The page is open." in run.out
    assert [entry["action"] for entry in run.seen[-1].history] == run.actions[:2]

    assert command("ingest", "drives", "--out", "checked")[0] == 0
    steps = [json.loads(line) for line in command("steps", "checked")[1].splitlines()]
    assert [step["action"] for step in steps] == run.actions
    assert (steps[1]["app"], steps[1]["target"]) == ("com.example.mail", [12, 166, 340, 234])


def test_a_goal_with_quotes_and_commands_arrives_unchanged(plug, drive):
    android = plug()
    run = drive(MUSIC, SEARCH, lambda seen: typing(seen.goal), DONE, goal=SHELL_SYNTAX)
    assert (android.typed, list(android.folder.iterdir())) == (SHELL_SYNTAX, [])
    assert {step["goal"] for step in run.log} == {SHELL_SYNTAX}


def test_an_endpoint_drives(plug, drive):
    android, calls = plug(), iter([{"action": "click", "coordinate": [500, 500]}, DONE])

    def reply(exchange):
        call = {"name": "mobile_use", "arguments": next(calls)}
        exchange.say(f"<tool_call>{json.dumps(call)}</tool_call>")

    with scripted(reply) as url:
        run = drive(flags=("--yes", "--endpoint", url, "--model", "theirs"))
    assert (run.code, android.inputs) == (0, ["tap 180 320"])


def test_a_blind_tap_never_reaches_the_phone(plug, drive):
    android = plug()
    run = drive(MUSIC, Answer(action=FIRST_ROW, thought='I tap "Podcasts".'), DONE)
    assert (android.inputs, run.actions[1]) == (["keyevent KEYCODE_BACK"], BACK)
    assert 'withheld, as "Podcasts" is not on the screen. Instead: Back' in run.out


def test_the_guard_may_ask_and_the_reply_reaches_the_agent_and_the_log(plug, drive, command):
    android = plug()
    run = drive(*[BACK] * 4, DONE, keys="use Mail\ny\n", flags=("--yes", "--on-stop", "ask"))
    assert (len(android.inputs), run.actions[3]["action"], "changed nothing" in run.out) == (3, "ask_user", True)
    assert run.seen[-1].goal.endswith("the user said: use Mail)")
    assert command("ingest", "drives", "--out", "checked")[0] == 0
    goals = [json.loads(line)["goal"] for line in command("steps", "checked")[1].splitlines()]
    assert goals == [seen.goal for seen in run.seen]


@pytest.mark.parametrize(("keys", "message"), [("n\n", "was declined"), ("", "see --yes")])
def test_nothing_is_done_without_a_yes(plug, drive, keys, message):
    android = plug()
    run = drive(SEARCH, keys=keys, flags=())
    assert (run.code, android.inputs, run.log, message in run.out) == (1, [], [], True)


def test_a_yes_that_was_typed_before_the_question_confirms_nothing(monkeypatch):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr("builtins.input", lambda _: keys.write(b"n\n") and stdin.readline())
        keys.write(b"y\n")
        assert select.select([stdin], [], [], 60)[0]
        assert agrees("Do it?") is False


@pytest.mark.parametrize("keys", ["n\n", ""])
def test_only_the_person_can_call_a_task_a_success(drive, keys):
    run = drive(MUSIC, DONE, keys=keys, flags=("--yes", "--device", "demo"))
    assert (run.code, run.outcome) == (1, "failure")


def test_a_task_ends_at_its_limit_of_steps(drive):
    run = drive(MUSIC, SEARCH, BACK, keys="n\n", flags=("--yes", "--device", "demo", "--max-steps", 2))
    assert (run.actions, "limit of 2 steps" in run.out) == ([MUSIC, SEARCH], True)


@pytest.mark.parametrize("answer", ["I cannot say", None, {"action": "click", "coordinate": [900, 900]}])
def test_an_answer_that_cannot_be_acted_on_ends_the_task(plug, drive, answer):
    android = plug()
    run = drive(answer)
    assert (run.code, android.inputs, "Stopped: " in run.out) == (1, [], True)


def test_what_a_model_writes_cannot_steer_the_terminal(drive):
    text = "\x1b[2K\r\x9b\u202e[bold]"
    run = drive(Answer(action=typing(text), thought=text), text, flags=("--yes", "--device", "demo"))
    assert 'type "\\x1b[2K\\r\\x9b\\u202e[bold]"' in run.out
    assert (run.out + run.error).replace("\n", "").isprintable()


@pytest.mark.parametrize(("keys", "recorded"), [("y\ny\n", 4), ("n\nn\n", 2)])
def test_text_that_cannot_be_typed_is_left_to_the_person(plug, drive, keys, recorded):
    android = plug()
    run = drive(MUSIC, SEARCH, typing("爵士"), DONE, keys=keys)
    assert (android.typed, len(run.log), "types only ASCII" in run.out) == ("", recorded, True)


@pytest.mark.parametrize("fault", ["secure", "secure, with a keyboard"])
def test_no_agent_sees_a_secure_screen(plug, drive, fault):
    android = plug()
    android.demo.perform(Action("open", text="Music"))
    android.faults = {fault}
    run = drive(keys="y\nn\n")
    assert (run.code, run.seen, run.out.count("Get past this screen")) == (1, [], 2)


def test_a_failed_dump_leaves_the_picture(plug, drive):
    plug().faults = {"never idle"}
    run = drive(MUSIC, DONE)
    assert (run.outcome, [step.get("hierarchy") for step in run.log]) == ("success", [None, None])
    assert "no hierarchy" in run.out


def test_a_phone_may_be_turned_between_steps(plug, drive):
    android = plug()
    android.before_call = lambda call: android.inputs and android.faults.add("rotated")
    run = drive({"action": "click", "coordinate": [95, 550]}, tap("Settings"), DONE)
    assert (run.outcome, android.inputs[-1].split()[1]) == ("success", "599")
    assert run.seen[1].elements != run.seen[2].elements


@pytest.mark.parametrize("change", ["another screen", "rotated", "secure"])
def test_a_tap_is_not_taken_on_a_screen_that_the_agent_has_not_seen(plug, drive, change):
    android = plug()

    def slow(_):
        android.faults = {change}
        if change == "another screen":
            android.demo.perform(Action("open", text="Mail"))
        return FIRST_ROW

    run = drive(slow, DONE, keys="")
    assert (android.inputs, FIRST_ROW in run.actions, "the screen has changed" in run.out) == ([], False, True)


@pytest.mark.parametrize("action", [FIRST_ROW, {"action": "system_button", "button": "Enter"}])
def test_a_page_that_arrives_during_the_dump_has_its_hierarchy_and_is_watched_for_changes(plug, drive, action):
    android, arriving = plug(), [Action("open", text="Music")]
    android.before_call = lambda call: call[0] == "uiautomator" and arriving and android.demo.perform(arriving.pop())
    run = drive(lambda _: android.demo.perform(HOME) or action, DONE)
    assert (run.seen[0].app, android.inputs, run.actions) == ("com.example.music", [], [DONE])


def test_a_video_elsewhere_neither_hides_a_change_at_the_tap_nor_stops_it():
    def frame(shade, label):
        image = Image.new("RGB", (360, 640), "white")
        image.paste((shade,) * 3, (0, 400, 360, 600))
        ImageDraw.Draw(image).text((160, 195), label, "black")
        return encode(image)

    for label, taps in (("Play", 1), ("Buy now", 0)):
        shades, state, taken = cycle((40, 120, 200)), ["Play"], []
        phone = SimpleNamespace(hierarchy=lambda: None, perform=taken.append)
        phone.screenshot = lambda shades=shades, state=state: frame(next(shades), state[-1])

        def agent(_, state=state, label=label):
            state.append(label)
            return Answer(action=FIRST_ROW)

        episode = SimpleNamespace(add=lambda *_, **__: None)
        driving.Drive("Play", phone, agent, 1, confirms=False, on_stop="back", cache=None)._steps(episode)
        assert len(taken) == taps


def test_git_takes_nothing_that_was_recorded(drive, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert drive(MUSIC, DONE, flags=("--yes", "--device", "demo")).log
    assert not subprocess.check_output(["git", "status", "--porcelain", "drives"], cwd=tmp_path)


def test_a_pulled_cable_leaves_the_steps_so_far_as_a_failure(plug, drive):
    android = plug()
    run = drive(MUSIC, lambda _: android.faults.add("cable pulled") or FIRST_ROW)
    assert (run.code, run.actions, run.outcome) == (1, [MUSIC], "failure")
    assert "lost the device" in run.error
    assert "Recorded as a failure in" in run.out


def test_without_a_device_or_a_goal_no_agent_is_asked(plug, drive, tmp_path):
    messages = {"Look around": "adb sees no device", " ": "the goal is empty", "caf\udce9": "not valid UTF-8"}
    for goal, message in messages.items():
        run = drive(goal=goal)
        assert (run.code, message in run.error, list(tmp_path.iterdir())) == (2, True, [])
