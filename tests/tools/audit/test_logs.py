"""`audit LOGS` with no agent."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from faithful_agent.core.actions import BACK
from tests.builders import ROOT, click, log_line, write_log
from tests.tools.audit.scripts import write_params

TIMER, NOTHING = click(70, 122).to_json(), click(120, 400).to_json()


@pytest.fixture
def audit(command, tmp_path):
    """Takes episodes, each a list of a screen's name, an action and other keys. Gives logs.json and all output."""
    write_params(tmp_path, runtime={"workers": 1})

    def run(*episodes, flags=(), code=0):
        lines = [
            log_line(episode=f"e{n}", step=at, goal="Go on", screenshot=f"{name}.png", action=action, elements=None)
            | keys
            for n, episode in enumerate(episodes)
            for at, (name, action, keys) in enumerate(episode)
        ]
        write_log(tmp_path / "log", *lines)
        for name in ("Timer", "Running"):
            screen = Image.new("RGB", (240, 480), "white")
            ImageDraw.Draw(screen).text((30, 110), name, "black", ImageFont.load_default(20))
            screen.save(tmp_path / f"log/{name}.png")
        ImageOps.invert(screen).save(tmp_path / "log/Dark.png")
        given, *output = command("audit", "log", *flags)
        assert given == code, output
        return None if code else json.loads(Path("audit/logs.json").read_text()), "".join(output)

    return run


def episode(action, then="Running", **keys):
    return [("Timer", action, keys), (then, {"action": "wait"}, keys)]


def test_faults_are_counted_by_app_and_by_day_in_failed_episodes_too(audit):
    monday, tuesday = ({"time": f"2026-03-0{day}T10:00:00"} for day in (2, 3))
    there_and_back = [("Timer", TIMER, {}), ("Running", BACK.to_json(), {})]
    figures, output = audit(
        episode(TIMER, app="Clock", thought='I tap "Timer".', **monday),
        episode(NOTHING, "Timer", app="Clock", outcome="failure", **tuesday),
        episode(TIMER, app="Notes", thought="It is not here, so I go back.", **tuesday),
        there_and_back * 4,
    )
    faults = {tap["id"]: set(tap) - {"id", "place"} for tap in figures["flagged"]}
    assert faults == {"log/e1/0": {"blind"}, "log/e2/0": {"contradicted"}, "log/e3/6": {"looped"}}
    assert figures["by_app"]["Clock"] == {"taps": 2, "with_thought": 1, "blind": 1, "looped": 0, "contradicted": 0}
    assert [(day, row["taps"], row["blind"]) for day, row in figures["by_day"].items()] == [
        ("2026-03-02", 1, 0),
        ("2026-03-03", 2, 1),
        ("unknown", 4, 0),
    ]
    assert "Blind: 1 of 7 taps (14.3%)" in output
    assert "Contradicted: 1 of 2 taps" in output
    assert Path("audit/logs.html").read_text().count('<article class="card"') == 3


@pytest.mark.parametrize(
    ("aims", "between", "flagged"),
    [
        (("the three dots", "the three dots"), "Running", ["log/e0/0"]),
        (("the three dots", "the first result"), "Timer", []),
        (("it", "it"), "Timer", ["log/e0/0"]),
        (("it", "it"), "Running", []),
    ],
)
def test_a_tap_that_had_to_be_made_again_came_too_early(audit, aims, between, flagged):
    first, second = ({"thought": f"I tap {aim}."} for aim in aims)
    figures, _ = audit([("Timer", TIMER, first), (between, {"action": "wait"}, {}), ("Dark", TIMER, second)])
    assert [tap["id"] for tap in figures["flagged"]] == flagged


def test_a_tap_off_the_screen_is_blind_and_many_are_a_wrong_frame(audit):
    beyond = click(292, 254).to_json()  # on a grid of 1000, the label
    assert [tap["blind"] for tap in audit(episode(TIMER), episode(beyond))[0]["flagged"]] == ["it is off the screen"]
    assert "2 of 2 taps are off their screenshot" in audit(episode(beyond), episode(beyond), code=2)[1]
    assert audit(episode(beyond), episode(beyond), flags=["--coordinates", "grid_1000"])[0]["flagged"] == []


def test_a_bad_record_is_named_and_the_rest_is_counted_once(audit):
    figures, output = audit(episode(TIMER), episode({"action": "dance"}), flags=["log/steps.jsonl"])
    assert (figures["taps"], "cannot be read" in output, "dance" in output) == (1, True, True)


def test_no_password_is_shown_and_an_agents_audit_stays(audit, command):
    typing = [("Timer", {"action": "type", "text": "hunter2PW"}, {"secret": True})]
    episodes = typing, episode(NOTHING, "Timer", goal="<b>Use hunter2PW", thought='I tap "hunter2PW".')
    _, output = audit(*episodes)
    page = Path("audit/logs.html").read_text()
    assert "&lt;b&gt;Use [password]" in page
    assert "hunter2PW" not in page + output + Path("audit/logs.json").read_text()
    Path("audit/index.html").write_text("finished")
    audit(*episodes)
    assert Path("audit/index.html").read_text() == "finished"


@pytest.mark.parametrize("flags", [["--fail-under", "0.8"], ["--model", ""], ["--guard"], ["--dialect", "ui_tars"]])
def test_a_flag_for_an_agent_is_not_ignored(audit, flags):
    assert f"{flags[0]} needs an agent" in audit(episode(TIMER), flags=flags, code=2)[1]


def test_an_agents_audit_says_where_the_steps_that_it_leaves_out_are_listed(audit, command):
    audit(episode(TIMER), episode(NOTHING))
    (listed,) = re.findall(
        r"1 train steps are left out as hit_nothing.*see (\S+)", command("audit", "log", "--agent", "from_memory")[2]
    )
    assert "log/e1/0" in Path(listed).read_text()


def test_logs_without_a_tap_are_no_clean_bill(audit, command):
    assert "record no tap" in audit(episode(BACK.to_json()), code=2)[1]
    Path("log/steps.jsonl").unlink()
    assert "holds screens, and no recorded actions" in command("audit", "log")[2]
    assert command("audit", "missing")[0] == 2


@pytest.mark.slow
def test_blind_taps_planted_in_real_episodes_are_found(shared):
    script = [sys.executable, ROOT / "benchmarks/audit_logs.py", shared / "episodes"]
    told = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    draws = [
        list(map(int, each)) for each in re.findall(r"found (\d+) of 10; flagged (\d+) of (\d+) other taps\n", told)
    ]
    assert len(draws) == 5
    assert sum(found for found, _, _ in draws) >= 8 * len(draws)
    assert all(others <= 0.03 * of for _, others, of in draws)
