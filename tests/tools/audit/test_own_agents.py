"""Auditing an agent as it ships: a function, an endpoint with its own prompt, and either behind the guard."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent import Guard, Observation
from faithful_agent.core.actions import BACK
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import Memo
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.tools.audit.choice import AgentChoice
from tests.builders import ROOT, click, log_line, picture, write_log
from tests.servers import scripted
from tests.tools.audit.scripts import call, write_params
from tests.tools.audit.speakers import SCORES, audit_each
from tests.worlds import registered

AGENT = """
from pathlib import Path

asked = []

def act(seen):
    asked.append(seen)
    if Path("broken").exists() and len(asked) > 2:
        raise RuntimeError("no licence")
    return {"action": "click", "coordinate": [200, 140]}

def on_a_grid(seen):
    return 'Wi-Fi is there. do(action="Tap", element=[500, 175])'

def in_pixels(seen):
    return "Action: click(start_box='(200,140)')"

def beyond(seen):
    return {"action": "click", "coordinate": [500, 175]}

def counts(seen):
    return 7

def once(fault):
    def act(seen):
        asked.append(seen)
        if len(asked) == 3:
            fault()
        return {"action": "click", "coordinate": [200, 140]}
    return act

def throw(error):
    raise error

def swallow_sigterm():
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1)
    except BaseException:
        pass

import asyncio, os, signal, time

hangs = lambda seen: time.sleep(30)
hangs_once = once(lambda: time.sleep(30))
exits = once(lambda: throw(SystemExit(0)))
is_cancelled = once(lambda: throw(asyncio.CancelledError()))
quotes_keys = once(lambda: throw(OSError(f"{os.environ['OPENAI_API_KEY']} /v1?key=written0in0its0code")))
is_stopped = once(lambda: (os.kill(os.getpid(), signal.SIGTERM), time.sleep(1)))
swallows_the_stop = once(swallow_sigterm)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    lines = [log_line(step=n, app="Settings", split=None) for n in range(2)]
    write_log(tmp_path / "log", lines[0] | {"action": click(200, 240).to_json(), "screenshot": "first.png"}, lines[1])
    first = picture()
    first.paste("black", (0, 700, 400, 800))  # or its tap would have changed nothing
    first.save(tmp_path / "log/first.png")
    (tmp_path / "mine.py").write_text(AGENT)
    write_params(tmp_path, runtime={"workers": 1})
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in ("mine", "front"):
        sys.modules.pop(module, None)


def metrics(model="agent"):
    return json.loads(Path("audit/metrics.json").read_text())[model]


def draw_a_screen(folder):
    screen = Image.new("RGB", (240, 480), "white")
    for at, label in enumerate(["Timer", "Stopwatch"]):
        ImageDraw.Draw(screen).text((30, 110 + 200 * at), label, "black", ImageFont.load_default(20))
    (folder / "screens").mkdir()
    screen.save(folder / "screens/clock.png")


@pytest.mark.slow
def test_a_replayer_is_blind_and_an_oracle_perfect_in_every_agents_syntax(command, tmp_path):
    def audit(*flags):
        code, _, error = command("audit", "screens", "--max-steps", "1", *flags)
        assert code == 0, error

    draw_a_screen(tmp_path)
    found = {name: [each[key] for key in SCORES] for name, each in audit_each(audit)}
    assert found.pop("replayer") == [1, 1, 0, 0, 1, 0, 0]
    names = "oracle", "qwen3_vl", "gui_owl", "mai_ui", "autoglm", "ui_tars"
    assert found == {name: [1, 1, 1, 1, 0, 0, 0] for name in names}


def test_the_guard_is_scored_on_the_same_answers(command, tmp_path):
    draw_a_screen(tmp_path)
    flags = "audit", "screens", "--max-steps", "1", "--agent", "from_memory", "--fail-under", "0.9"
    code, output, _ = command(*flags, "--guard")
    alone, guarded = metrics(), metrics("guarded")
    assert (code, alone["blind_action"], guarded["blind_action"], guarded["general_sr"]) == (0, 1, 0, 1)
    assert (output.endswith("The report is audit/index.html\n"), "The guard stopped 0 of" in output) == (True, True)
    given, passed = (read_predictions(tmp_path / f"audit/{name}.jsonl").answers for name in ("answers", "guarded"))
    withheld = [passed[step].action for step in given if passed[step] != given[step]]
    assert withheld == [BACK] * (guarded["guard"]["absent"] + guarded["guard"]["elsewhere"])

    assert (command(*flags)[0], metrics()) == (1, alone)
    assert not list(tmp_path.glob("audit/guarded*"))


def test_a_function_that_names_no_target_is_told_what_the_guard_needs(command):
    code, output, _ = command("audit", "log", "--agent", "mine:act", "--guard")
    assert (code, "Have it name them" in " ".join(output.split())) == (0, True), output


def test_a_function_sees_what_the_trap_left_and_the_earlier_screens(command, tmp_path):
    assert command("audit", "log", "--agent", "mine:act", "--whole-tasks", "1")[0] == 0
    asked, recorded = sys.modules["mine"].asked, (tmp_path / "log/s.png").read_bytes()
    second = [seen for seen in asked if seen.history and seen.elements and seen.goal == "Turn on Wi-Fi"]
    earlier = {"action": click(200, 240).to_json(), "screenshot": (tmp_path / "log/first.png").read_bytes()}
    assert all(seen.history == [earlier] for seen in second)
    assert {seen.app for seen in second} == {"Settings"}
    shown = {(seen.screenshot == recorded, any(each["text"] == "Wi-Fi" for each in seen.elements)) for seen in second}
    assert shown == {(True, True), (False, True), (False, False)}
    assert asked[-1].history[-1]["screenshot"] == asked[-2].screenshot  # in a whole task
    assert all(each["screenshot"] for seen in asked for each in seen.history)  # with blank screens too


def test_an_environment_is_audited_on_its_solvers_steps_and_in_whole_tasks(command, tmp_path):
    with registered() as name:
        assert command("audit", name, "--agent", "mine:act", "--max-steps", "3", "--whole-tasks", "2")[0] == 0
        assert "as in demo=50" in command("audit", "log", "--agent", "mine:act", "--whole-tasks", name)[2]
        assert "did you mean 'rows'" in command("audit", "log", "--agent", "mine:act", "--whole-tasks", "row=2")[2]
    found = json.loads((tmp_path / "audit/metrics.json").read_text())["agent"]["whole_tasks"]
    assert (found["trained"]["tasks"], found["held_out"]["tasks"]) == (2, 1)


def test_a_functions_exceptions_are_shown_and_its_answers_kept(command, tmp_path):
    (tmp_path / "broken").touch()
    code, _, error = command("audit", "log", "--agent", "mine:act")
    assert (code, "RuntimeError: no licence (mine.py, line 9)" in error) == (2, True)
    asked = sys.modules["mine"].asked
    answered = asked[:2]
    asked.clear()
    (tmp_path / "broken").unlink()
    code, _, error = command("audit", "log", "--agent", "mine:act")
    assert (code, "still gives 2 of its kept answers" in error) == (0, True)
    assert (metrics()["general_sr"], [seen for seen in asked if seen in answered]) == (0.5, asked[:2])


@pytest.mark.parametrize(
    ("flags", "failure"),
    [
        ("mine:hangs_once", "no answer within 0.3 s (mine.py"),
        ("mine:hangs_once --concurrency 2", "no answer within 0.3 s"),
        ("mine:exits", "SystemExit: 0"),
        ("mine:is_cancelled", "CancelledError"),
        ("mine:quotes_keys", "OSError: $OPENAI_API_KEY /v1?key=[key]"),
    ],
)
def test_whatever_befalls_a_function_once_costs_one_answer(command, monkeypatch, flags, failure):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    command("audit", "log", "--timeout", "0.3", "--agent", *flags.split())
    answers = read_predictions(Path("audit/answers.jsonl")).answers.values()
    assert [answer.failure[: len(failure)] for answer in answers if answer.failure] == [failure]


@pytest.mark.parametrize("function", ["is_stopped", "swallows_the_stop"])
def test_sigterm_stops_the_audit_and_keeps_its_answers(command, function):
    assert (command("audit", "log", "--agent", f"mine:{function}")[0], len(sys.modules["mine"].asked)) == (143, 3)
    assert "still gives 2 of its kept answers" in command("audit", "log", "--agent", "mine:" + function)[2]


@pytest.mark.parametrize("front", ["import mine\ndef act(seen):\n", "def act(seen):\n    import mine\n"])
def test_answers_are_not_kept_when_a_module_behind_the_function_changes(command, tmp_path, front):
    (tmp_path / "front.py").write_text(f"{front}    return mine.act(seen)\n")
    (tmp_path / "broken").touch()
    assert command("audit", "log", "--agent", "front:act")[0] == 2
    (tmp_path / "broken").unlink()
    (tmp_path / "mine.py").write_text(AGENT.replace("[200, 140]", "[1, 1]"))
    del sys.modules["mine"], sys.modules["front"]
    code, _, error = command("audit", "log", "--agent", "front:act")
    assert (code, "unfinished audit" in error) == (0, False)  # known from the code, with no question asked again
    assert metrics()["general_sr"] == 0


def test_a_function_may_return_text_in_its_dialect(command):
    assert command("audit", "log", "--agent", "mine.py:on_a_grid", "--dialect", "autoglm")[0] == 0
    assert metrics()["general_sr"] == 0.5


def test_the_guard_reads_raw_text_in_the_frame_that_the_audit_does(tmp_path, monkeypatch):
    def act(seen):
        return "Action: click(start_box='(200,140)')"

    monkeypatch.chdir(tmp_path)
    seen = Observation((tmp_path / "log/s.png").read_bytes(), "Turn on Wi-Fi")
    with AgentChoice(agent="mine:in_pixels", dialect="ui_tars").connected(Runtime()) as audited:
        guarded = Guard(act, dialect="ui_tars", coordinates="pixels")
        assert guarded(seen).action == audited(seen).action == click(200, 140).to_json()
    with pytest.raises(InputError, match="coordinates is"):
        Guard(act, dialect="compact", coordinates="pixels")


def test_the_families_behind_each_rate_are_those_of_every_release(command):
    command("audit", "log", "--agent", "mine:act")
    assert set(metrics()["families"]) == {"occlusion", "removal", "goal_shift", "absent"}
    assert set(metrics()["held_out"]) == {"relabel", "dialog", "loading", "moved"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agent mine", "give module:function"),
        ("--agent theirs:act", "No module named 'theirs'"),
        ("--agent mine:Path", "must be a plain function"),
        ("--agent mine:counts", "the agent returned 7"),
        ("--agent mine:hangs --timeout 0.1", "the function hangs: no answer within 0.1 s"),
        ("--agent mine:act --timeout nan", "--timeout takes seconds"),
        ("--endpoint {url}/invocations --dialect ui_tars", "not for MLflow's"),
        ("--agent mine:beyond", "400x800"),
        ("--agent mine:act --model m", "or else with --agent"),
        ("--agent mine:act --history turns", "--history is for an --endpoint"),
        ("--endpoint {url} --model m --request top_p", "give KEY=VALUE"),
        ("--endpoint {url} --model m --request max_tokens=9", "use --max-tokens"),
        ("--endpoint {url} --model m --prompt mine.py", "never gives the goal"),
        ("--endpoint {url} --model m --prompt none.jinja", "cannot be read"),
        ("--endpoint {url} --model m --max-tokens 9", "2 of 2 answers were cut off at the token limit"),
    ],
)
def test_a_mistake_is_named(command, flags, message):
    with scripted(lambda exchange: exchange.say("<think>Let me see", "length")) as url:
        code, _, error = command("audit", "log", *flags.format(url=url).split())
    assert (code, message in " ".join(error.split())) == (2, True), error


def test_an_audit_that_an_earlier_release_left_unfinished_resumes(command, tmp_path):
    """It had got the answers to the two recorded steps, both Back, when its key was refused.

    The first step's tap changes nothing, so it is no longer asked.
    """
    shutil.copytree(ROOT / "tests/released/audit-1", tmp_path, dirs_exist_ok=True)
    kept = Memo(tmp_path / "audit/.answers")
    with scripted(lambda exchange: exchange.say(call(BACK.to_json()))) as url:
        kept.path(url).parent.mkdir(exist_ok=True)
        kept.path("http://127.0.0.1:18431").with_suffix("").rename(kept.path(url).with_suffix(""))
        code, _, error = command("audit", "log", "--endpoint", url, "--model", "ours")
    assert (code, "still gives 1 of its kept answers" in error, ", 1 cached" in error) == (0, True, True)
