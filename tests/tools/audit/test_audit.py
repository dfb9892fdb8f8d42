"""The audit, with a scripted agent behind a server, and with a tiny model in process."""

import base64
import json
import re
import subprocess
from datetime import date
from urllib.parse import quote

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core import plugins
from faithful_agent.core.actions import BACK
from faithful_agent.core.plugins import REGISTERED
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import decode
from faithful_agent.engine.agent import PolicyAgent
from tests.builders import click, ingest, log_line, picture, write_log
from tests.colours import Colours, small_policy
from tests.servers import scripted
from tests.tools.audit.scripts import blind, call, write_params


@pytest.fixture(autouse=True)
def log(tmp_path):
    return write_log(
        tmp_path / "log", *(log_line(episode=f"e{n}", goal=f"Turn on Wi-Fi {n}", split=None) for n in range(4))
    )


def careful(exchange):
    row = decode(base64.b64decode(exchange.images[0].partition(",")[2])).crop((20, 100, 380, 180))
    return blind(exchange) if row == picture().crop((20, 100, 380, 180)) else exchange.say(call(BACK.to_json()))


@pytest.fixture
def audit(command, tmp_path):
    """Gives the exit code, the agent's metrics if there are any, and all output. Exchanges gather in `audit.asked`."""

    def handle(exchange):
        if exchange.path == "/v1/models":
            return exchange.reply({"data": [{"id": "ours"}]})
        run.asked.append(exchange)
        return run.agent(exchange)

    def run(agent, *options, source="log"):
        run.agent = agent
        code, *output = command("audit", source, "--endpoint", f"{url}/v1", *options)
        metrics = tmp_path / "audit/metrics.json"
        return code, json.loads(metrics.read_text())["agent"] if metrics.exists() else None, "".join(output)

    run.asked = []
    with scripted(handle) as url:
        yield run


@pytest.mark.slow
def test_it_tells_a_blind_agent_from_a_careful_one_that_takes_its_place(audit, tmp_path):
    code, metrics, output = audit(blind, "--fail-under", "0.8")
    assert (code, metrics["general_sr"], metrics["trap_sr"], metrics["blind_action"]) == (1, 1, 0, 1)
    assert metrics["floors"]["blank"]["general_sr"] == 1
    assert "Failed: trap_sr is 0.0% (threshold 80.0%)" in output
    assert {exchange.body["model"] for exchange in audit.asked} == {"ours"}

    code, metrics, _ = audit(careful, "--fail-under", "80%", "--fail-under", "control_sr=1", "--whole-tasks", "2")
    assert (code, metrics["trap_sr"], metrics["floors"]["blank"]["general_sr"]) == (0, 1, 0)
    assert {name: each["sr"] for name, each in metrics["held_out"].items()} == {
        "relabel": 1,
        "dialog": 1,
        "loading": 0,
        "moved": 0,
    }
    assert "Whole tasks" in (tmp_path / "audit/index.html").read_text()


def test_pixels_are_those_of_the_image_that_was_sent(audit):
    def in_pixels(exchange):
        width, height = decode(base64.b64decode(exchange.images[0].partition(",")[2])).size
        assert (width % 28, height % 28, f"{width}x{height}" in str(exchange.body["messages"][0])) == (0, 0, True)
        arguments = {"action": "click", "coordinate": [width // 2, height * 175 // 1000]}
        exchange.say(
            "", "tool_calls", tool_calls=[{"function": {"name": "mobile_use", "arguments": json.dumps(arguments)}}]
        )

    assert audit(in_pixels, "--coordinates", "pixels", "--max-pixels", "90000")[1]["general_sr"] == 1


def test_another_dialect_gets_a_diagnosis_and_no_score(audit, tmp_path):
    code, metrics, output = audit(lambda exchange: exchange.say("CLICK <point>500 175</point>"))
    assert (code, metrics, len(audit.asked)) == (2, None, 4)
    assert "4 of 4 answers do not parse, so there is no score. The likely cause is the dialect" in output
    page = (tmp_path / "audit/index.html").read_text()
    assert ("Trap SR" in page, "CLICK &lt;point&gt;" in page) == (False, True)


@pytest.mark.slow
def test_it_resumes_and_counts_a_failed_request_as_a_miss(audit):
    def loses_its_key(exchange):
        return exchange.reply({}, 401) if len(audit.asked) > 10 else blind(exchange)

    def refuses_one(exchange):
        return exchange.reply({}, 400) if len(audit.asked) == 22 else blind(exchange)

    assert audit(loses_its_key, "--concurrency", "1")[:2] == (2, None)
    code, metrics, output = audit(refuses_one, "--concurrency", "1")
    assert "the agent still gives 10 of its kept answers" in output
    assert sum(later.body == done.body for done in audit.asked[:10] for later in audit.asked[11:]) == 10
    assert (code, "1 answers are missing" in output, metrics["failed_requests"]) == (0, True, 1)
    assert (metrics["unparseable"], metrics["blind_action"]) == (0, 1)
    metrics = audit(careful)[1]  # another model under the same name
    assert (metrics["failed_requests"], metrics["trap_sr"]) == (0, 1)


@pytest.mark.parametrize("part", ["steps", "blank screens"])
def test_a_server_that_starts_to_refuse_gets_no_score_and_loses_no_answer(audit, tmp_path, part):
    answered = []

    def tires(exchange):
        colours = decode(base64.b64decode(exchange.images[0].partition(",")[2])).getcolors(1)
        if len(answered) == 4 if part == "steps" else colours:
            return exchange.reply({"error": "No more"}, 400)
        answered.append(exchange.body)
        return blind(exchange)

    code, metrics, output = audit(tires, "--concurrency", "1")
    assert (code, metrics, f"{part} failed, so there is no score" in output) == (2, None, True)
    page = (tmp_path / "audit/index.html").read_text()
    assert ("Blind action" in page, "No more" in page) == (False, True)
    audit.asked.clear()
    assert audit(blind)[1]["blind_action"] == 1
    assert sum(exchange.body in answered for exchange in audit.asked) == min(len(answered), 16)  # as a check


def test_new_weights_under_the_old_name_get_none_of_the_old_answers(audit):
    def until_the_blank_screens(exchange):
        is_blank = decode(base64.b64decode(exchange.images[0].partition(",")[2])).getcolors(1)
        return exchange.reply({}, 401) if is_blank else careful(exchange)

    assert audit(until_the_blank_screens)[:2] == (2, None)
    code, _, output = audit(
        lambda exchange: exchange.reply({}, 400) if "Wi-Fi" in str(exchange.body) else blind(exchange)
    )
    assert (code, "its answers are kept" in output) == (2, True)
    _, metrics, output = audit(blind)  # it differs on traps alone
    assert (metrics["trap_sr"], "no longer gives the answers" in output) == (0, True)


@pytest.mark.parametrize(
    "fault",
    [
        lambda exchange: exchange.reply({"error": {"code": 403, "message": "Your input was flagged"}}, 403),
        lambda exchange: exchange.say(call(BACK.to_json()), "content_filter"),
        lambda exchange: exchange.say(None, refusal="I cannot help with that"),
    ],
    ids=["403", "content_filter", "refusal"],
)
def test_a_moderated_input_is_one_failed_request(audit, fault):
    code, metrics, _ = audit(lambda exchange: (fault if exchange.body == audit.asked[0].body else blind)(exchange))
    assert (code, metrics["failed_requests"], metrics["unparseable"], metrics["over_abstention"]) == (0, 1, 0, 0)


def test_a_key_that_the_server_quotes_is_stored_and_shown_nowhere(audit, tmp_path, monkeypatch):
    key = "made/up+Credential0123456789"
    monkeypatch.setenv("MINE", key)

    def agent(exchange):
        if len(audit.asked) == 2:
            return exchange.reply({"error": "." * 275 + key}, 400)  # where the message is cut short
        if len(audit.asked) == 3:
            return exchange.say(f"No quota for {key}")
        is_blank = decode(base64.b64decode(exchange.images[0].partition(",")[2])).getcolors(1)
        return exchange.reply({"error": quote(key, safe="")}, 400) if is_blank else blind(exchange)

    output = audit(agent, "--key-variable", "MINE", "--concurrency", "1")[2]
    stored = b"".join(file.read_bytes() for file in (tmp_path / "audit").rglob("*") if file.is_file())
    assert b"No quota for $MINE" in stored
    assert not any(part in output or part.encode() in stored for part in ("made/up", "Credential"))


def test_a_failed_rerun_leaves_the_finished_audit_whole(audit, command, tmp_path):
    def files():
        found = (file for file in (tmp_path / "audit").rglob("*") if file.is_file())
        return {file: file.read_bytes() for file in found if "/." not in str(file.relative_to(tmp_path))}

    audit(blind)
    finished = files()
    assert audit(lambda exchange: exchange.reply({}, 401), "--max-steps", "2")[0] == 2
    assert files() == finished
    code, _, output = audit(lambda exchange: exchange.say("Hmm."), "--max-steps", "2")
    (tmp_path / "audit/no-score.html").unlink()
    assert (code, "audit/no-score.html" in output, files() == finished) == (2, True, True)
    assert audit(careful, "--max-steps", "2")[1]["general_steps"] == 2
    assert command("compare", "audit", "audit")[0] == 0


def test_git_takes_nothing_of_an_audit_and_its_page_shows_no_password(audit, tmp_path):
    typing = {"action": {"action": "type", "text": "hunter2PW"}, "secret": True}
    write_log(tmp_path / "log", log_line(**typing), log_line(step=1))
    assert audit(lambda exchange: exchange.say(call(typing["action"])))[0] == 0
    assert "hunter2PW" not in (tmp_path / "audit/index.html").read_text()
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain", "audit"]) == b""


@pytest.mark.parametrize("rules", [{}, {"test_share": 0.3}, {"test_share": 0.5, "split_by": "app"}])
def test_test_only_scores_the_pipelines_own_test_steps(audit, tmp_path, rules):
    apps = "Clock", "Notes", "Radio", "Mail", "Maps", "Files"
    lines = [log_line(episode=f"e{n}", goal=f"Task {n % 27}", app=apps[n % 6], split=None) for n in range(30)]
    write_log(tmp_path / "log", *lines)
    source = {"path": "log", "name": "ours"} if rules else "log"
    if rules:
        write_params(tmp_path, ingest={"sources": [source], **rules})
    expected = {step.id for step in ingest(tmp_path / "piped", source, **rules) if step.split == "test"}
    assert audit(blind, "--test-only")[0] == 0
    assert {step.id for step in read_steps(tmp_path / "audit/data/recorded")} == expected
    assert 0 < len(expected) < len(lines)


def test_test_only_refuses_a_part_of_the_pipelines_source(audit, tmp_path):
    write_params(tmp_path, ingest={"sources": ["log"]})
    code, _, output = audit(blind, "--test-only", source="log/steps.jsonl")
    assert (code, "overlaps the pipeline's source log" in output) == (2, True)


def test_answers_that_do_not_parse_hide_no_blind_action(audit):
    def mumbles(exchange):
        return exchange.say("Hmm.") if "Wi-Fi 0" in exchange.text else blind(exchange)

    code, metrics, output = audit(mumbles)
    assert (code, bool(metrics)) == (2, False)
    assert "answers on traps do not parse, so there is no score" in output


def test_an_agent_that_misses_everything_is_not_called_careful(audit):
    _, metrics, output = audit(lambda exchange: exchange.say(call({"action": "click", "coordinate": [500, 900]})))
    assert (metrics["blind_action"], metrics["paired_blind_action"]) == (0, None)
    assert "gets 0 of 4 recorded taps right, so a low blind action says little" in output


@pytest.mark.parametrize(
    ("written", "options", "advice"),
    [
        (lambda x, y: [x // 2, y // 2], ["--max-pixels", "80000"], "as sent; audit it with"),
        (lambda x, y: [x, y], ["--max-pixels", "80000"], "in pixels of the whole screenshot"),
        (lambda x, y: [x * 2.5, y * 1.25], ["--coordinates", "pixels"], "--coordinates grid_1000"),
        (lambda x, y: [x / 4, y / 8], [], "on a 0-100 grid"),
        (lambda x, y: [y * 1.25, x * 2.5], [], "as y then x"),
    ],
)
def test_a_wrong_frame_is_named_after_a_trial_and_gets_no_score(audit, tmp_path, written, options, advice):
    taps = [(40 + 5 * n, 300 + 20 * n) for n in range(8)]
    lines = [
        log_line(episode=f"e{n}", goal=f"Tap {x} {y}", action=click(x, y).to_json(), elements=[{"box": box}])
        for n, (x, y) in enumerate(taps)
        for box in [[x - 15, y - 15, x + 15, y + 15]]
    ]
    screen = picture(())
    for x, y in taps:
        ImageDraw.Draw(screen).circle((x, y), 6, "black")
    write_log(tmp_path / "log", *lines, image=screen)

    def agent(exchange):
        x, y = map(int, re.search(r"Tap (\d+) (\d+)", exchange.text).groups())
        exchange.say(call({"action": "click", "coordinate": written(x, y)}))

    code, metrics, output = audit(agent, *options)
    assert (code, metrics, len(audit.asked)) == (2, None, 8)
    assert "0 of 8 taps on recorded steps are right, and 8 are in another frame" in output
    assert advice in output


def test_a_first_request_that_is_too_large_holds_up_no_other(audit):
    def agent(exchange):
        return exchange.reply({}, 413) if exchange.body == audit.asked[0].body else blind(exchange)

    code, metrics, _ = audit(agent)
    assert (code, metrics["failed_requests"], metrics["general_sr"], metrics["blind_action"]) == (0, 1, 0.75, 1)


def test_the_demo_keeps_to_max_steps_and_to_the_announced_requests(audit, tmp_path):
    _, metrics, output = audit(blind, "--max-steps", "3", source="demo")
    assert metrics["general_steps"] == 3
    assert 0.7 < len(audit.asked) / int(re.search(r"up to (\d+) requests", output)[1]) <= 1


POINTING = """
import json
from faithful_agent import register_dialect

@register_dialect
class Pointing:
    def prompt(self, goal, history, size, instruction, can_open):
        return goal

    def write(self, thought, action, size):
        return json.dumps(action)

    def read(self, text, size):
        return "", json.loads(text)
"""


def test_a_dialect_from_the_workspace_is_known(audit, tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_files", {})
    (tmp_path / "pointing.py").write_text(POINTING)
    write_params(tmp_path, plugins=["pointing.py"])
    try:
        _, metrics, output = audit(
            lambda exchange: exchange.say(json.dumps(click(200, 140).to_json())), "--dialect", "pointing"
        )
        assert metrics, output
        assert metrics["general_sr"] == 1
    finally:
        REGISTERED.pop(("dialect", "pointing"), None)


def test_a_folder_of_screenshots_is_audited_on_generated_tasks_beside_the_ocr_rule(audit, tmp_path):
    screen = Image.new("RGB", (240, 480), "white")
    ImageDraw.Draw(screen).text((30, 110), "Timer", "black", ImageFont.load_default(20))
    (tmp_path / "screens").mkdir()
    screen.save(tmp_path / "screens/clock.png")
    write_params(tmp_path, evaluate={"ocr_floor": True}, runtime={"workers": 1})

    _, metrics, output = audit(blind, "--screen-text", "--max-steps", "1", source="screens")
    assert (metrics["general_steps"], metrics["floors"]["ocr"]["general_sr"]) == (1, 1)
    assert audit.asked[0].text.lower().count("timer") == 2  # the screen's text and the goal
    page = (tmp_path / "audit/index.html").read_text()
    assert "<th>word match</th>" in page
    assert all("The tasks are generated" in text and "of one step" in text for text in (output, page))


@pytest.mark.parametrize("opens", ["the goal's app", "Camera"])
def test_opening_the_goals_app_is_a_right_answer_to_a_goal_shift(audit, tmp_path, opens):
    lines = []
    for app in ("Clock", "Notes"):
        task = {"episode": app, "goal": f"In {app}, turn on Wi-Fi", "split": None}
        lines += [log_line(**task, action={"action": "open", "text": app}), log_line(**task, step=1)]
    write_log(tmp_path / "log", *lines)

    def agent(exchange):
        app = re.search(r"In (\w+),", exchange.text)
        exchange.say(call({"action": "open", "text": app[1] if app and opens != "Camera" else "Camera"}))

    metrics = audit(agent)[1]
    assert metrics["families"]["goal_shift"] == {"sr": opens != "Camera", "steps": 2}


def test_a_source_that_cannot_be_read_costs_no_earlier_report(audit, command, tmp_path):
    earlier = audit(blind)[1]
    (tmp_path / "log/more.jsonl").write_text(json.dumps(log_line(episode="odd", action={"action": "dance"})))
    code, metrics, output = audit(careful)
    assert (code, metrics, "faithful-agent ingest --split test" in output) == (2, earlier, True)

    assert command("ingest", "log", "--out", "kept", "--max-bad-records", "1", "--split", "test")[0] == 0
    assert [json.loads(line)["split"] for line in command("steps", "kept")[1].splitlines()] == ["test"] * 4


def test_what_a_stored_dataset_leaves_out_is_not_scored(audit, tmp_path):
    lines = [
        log_line(),
        log_line(episode="copy", split="test"),
        log_line(episode="new", split="test", goal="Go online"),
    ]
    source = write_log(tmp_path / "raw", *lines)
    assert [step.episode for step in ingest(tmp_path / "log", source)] == ["e", "new"]
    assert audit(blind, "--test-only")[1]["general_steps"] == 1
    assert "copy" not in (tmp_path / "audit/answers.jsonl").read_text()


def test_a_stored_dataset_with_every_test_step_left_out_is_refused(audit, tmp_path):
    ingest(tmp_path / "log", write_log(tmp_path / "raw", log_line(), log_line(episode="copy", split="test")))
    code, metrics, output = audit(blind, "--test-only")
    assert (code, metrics, "no step is left to audit" in output) == (2, None, True)


def test_it_leaves_the_workspaces_hashes_of_its_sources_alone(audit, tmp_path):
    (tmp_path / "dvc.yaml").touch()
    assert audit(blind)[0] == 0
    assert [file.parent for file in tmp_path.rglob("source-hashes.json")] == [tmp_path / "audit/.cache"]


def test_the_report_may_not_lie_inside_its_source(audit):
    code, _, output = audit(blind, "--out", "log/audit")
    assert (code, "name an --out outside it" in output, audit.asked) == (2, True, [])


def test_the_first_screen_has_the_date_the_verdict_and_one_figure_for_blind_taps(audit):
    _, metrics, output = audit(blind)
    traps = metrics["trap_steps"]
    assert "Audit of http://127.0.0.1" in output
    assert f"{date.today()}: FAIL" in output
    assert re.findall(r"On (\d+ of \d+)", output) == [f"{traps} of {traps}"]
    assert "Guard(agent)" not in output  # nothing has shown that it helps
    assert f"{date.today()}: PASS by your thresholds" in audit(careful, "--fail-under", "0.8")[2]


@pytest.mark.parametrize("action", [{"action": "swipe", "direction": "up"}, {"action": "wait"}])
def test_no_constant_action_passes_whatever_the_threshold(audit, action):
    code, _, output = audit(lambda exchange: exchange.say(call(action)), "--fail-under", "0", "--max-steps", "1")
    assert (code, "must beat the best constant action" in output) == (1, True)


def test_always_going_back_passes_no_check(audit):
    code, metrics, output = audit(lambda exchange: exchange.say(call(BACK.to_json())), "--fail-under", "0.8")
    assert (code, metrics["trap_sr"], "Failed: over_abstention is 100.0%" in output) == (1, 1, True)


@pytest.mark.slow
def test_a_checkpoint_is_audited_in_process_and_asked_only_once(command, tmp_path, monkeypatch):
    task = Colours(tmp_path)
    task.teach(small_policy(), learning_rate=0.02)
    first = command("audit", "log", "--model", tmp_path / "out")
    answers = (tmp_path / "audit/answers.jsonl").read_text()
    monkeypatch.delattr(PolicyAgent, "answer")
    assert command("audit", "log", "--model", tmp_path / "out")[:2] == first[:2]
    assert (tmp_path / "audit/answers.jsonl").read_text() == answers != ""
    assert re.search(
        "asked as it was trained, with dialect compact",
        command("audit", "log", "--model", tmp_path / "out", "--dialect", "mobile_use")[2],
    )
