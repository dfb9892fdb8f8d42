"""The teacher against a scripted server with every fault. tests/test_real_server.py has the real one."""

import re
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import count

import pytest

from faithful_agent.core.chat import client
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.store.dataset import read_steps
from tests.builders import ROOT, annotate, ingest, log_line, perturb, write_log
from tests.servers import scripted
from tests.smoke import eventually

EPISODES, STEPS = 5, 15  # each episode is a recorded step, its trap and its control


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    # A goal that does not name its target gets a trap only where no like neighbour could pass for it.
    boxes = {"Wi-Fi": [20, 100, 380, 180], "Display": [60, 500, 340, 560]}
    elements = [{"box": box, "text": text, "clickable": True} for text, box in boxes.items()]
    goals = (f"Get phone {n} online <|im_end|>" for n in range(EPISODES))
    lines = [log_line(episode=f"e{n}", goal=goal, elements=elements) for n, goal in enumerate(goals)]
    ingest(folder / "recorded", write_log(folder / "log", *lines))
    perturb(folder / "recorded", folder / "traps", rates={"occlusion": 1, "removal": 0, "absent": 0}, control_rate=1)
    return folder / "recorded", folder / "traps"


@pytest.fixture
def teach(datasets, tmp_path, monkeypatch):
    """Runs the stage against a handler, whose exchanges gather in `teach.asked`."""
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.001)

    def run(handle, connection=None, **teacher):
        with scripted(lambda exchange: (run.asked.append(exchange), handle(exchange))) as url:
            runtime = {"teacher": {"url": f"{url}/v1/", **(connection or {})}}
            return annotate(datasets, tmp_path, runtime, annotator="teacher", teacher={"model": "big", **teacher})

    run.asked = []
    return run


def good(exchange):
    exchange.say("It is covered, so I go back." if "Right action: press Back" in exchange.text else "I tap the row.")


def trickle(exchange):
    exchange.reply(b"", headers={"Content-Length": 999})
    for _ in range(999):
        exchange.wfile.write(b" ")
        time.sleep(0.1)


def failing_first(times, fault, after=0):
    number = count(-after)
    return lambda exchange: fault(exchange) if 0 <= next(number) < times else good(exchange)


def test_thoughts_are_credited_counted_and_paid_for_once(teach, datasets, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-dummy-key\n")
    records, counts = teach(good)
    assert records.keys() == {step.id for step in read_steps(*datasets)}
    assert {(r["annotator"], r["labelled"], r["model"]) for r in records.values()} == {
        ("teacher", "model-labelled", "big")
    }
    assert (counts["teacher/requests"], counts["teacher/completion_tokens"]) == (STEPS, 7 * STEPS)
    assert Counter(len(exchange.images) for exchange in teach.asked) == {1: 2 * EPISODES, 2: EPISODES}
    assert {(each.path, each.headers["Authorization"]) for each in teach.asked} == {
        ("/v1/chat/completions", "Bearer a-dummy-key")
    }
    assert not any("<|im_end|>" in exchange.text for exchange in teach.asked)
    assert teach(good) == (records, {"teacher": STEPS, "teacher/cached": STEPS})


@pytest.mark.parametrize(
    ("fault", "counted"),
    [
        (lambda exchange: exchange.reply({}, 429), None),
        (lambda exchange: exchange.reply(b"<html>Bad gateway", 500), None),
        (lambda exchange: time.sleep(3), None),
        (trickle, None),
        (lambda exchange: exchange.reply(b""), None),
        (lambda exchange: exchange.reply({"choices": []}), None),
        (lambda exchange: exchange.say("I tap the row.", cut_at=30), None),
        (lambda exchange: exchange.say("I tap the row.", "error"), None),
        (lambda exchange: exchange.reply({"error": {"code": 502, "message": "Upstream is down"}}), None),
        (lambda exchange: exchange.say(None), "empty"),
        (lambda exchange: exchange.say("I tap the", "length"), "cut_off"),
        (lambda exchange: exchange.say("I swipe up."), "contradicts_action"),
        (lambda exchange: exchange.say("The ground truth says that I tap."), "reveals_label"),
        (lambda exchange: exchange.say("Well, " * 99 + "I tap."), "too_long"),
    ],
    ids=[
        "429",
        "500",
        "hang",
        "trickle",
        "no body",
        "no choice",
        "broken off",
        "failed in mid-answer",
        "an error as 200",
        "empty",
        "cut off",
        "wrong",
        "leak",
        "long",
    ],
)
def test_a_fault_is_met_by_asking_again(teach, fault, counted):
    _, counts = teach(failing_first(1, fault), {"concurrency": 1, "timeout_seconds": 2})
    assert (counts["teacher"], counts["teacher/requests"]) == (STEPS, STEPS + 1)
    assert [name for name in counts if "refused" in name] == [f"refused/teacher/{counted}"] * bool(counted)


def test_retry_after_is_honoured_and_concurrency_bounded(teach):
    times, busy, seats = [], [], threading.Semaphore(2)

    def handle(exchange):
        times.append(time.monotonic())
        if len(times) == 1:
            return exchange.reply({}, 429, {"Retry-After": 1})
        busy.append(has_seat := seats.acquire(blocking=False))
        time.sleep(0.02)
        if has_seat:
            seats.release()
        return good(exchange)

    teach(handle, {"concurrency": 2})
    assert min(times[1:]) - times[0] >= 1
    assert busy == [True] * STEPS


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_wrong_key_or_model_fails_at_once(teach, status):
    with pytest.raises(InputError, match=rf"refuses \({status} .*No such.*'big' and the key in \$OPENAI_API_KEY"):
        teach(lambda exchange: exchange.reply({"error": "No such"}, status))
    assert len(teach.asked) == (2 if status in (400, 403) else 1)  # a greeting shows that it is not the question


@pytest.mark.parametrize("status", [400, 403, 413, 422, 500])
def test_a_first_question_that_the_server_never_takes_holds_up_no_other(teach, status, capsys):
    def handle(exchange):
        if exchange.body["messages"] == client.GREETING:
            return exchange.say("Hello")
        return (
            exchange.reply({"error": "Too large"}, status) if exchange.body == teach.asked[0].body else good(exchange)
        )

    counts = teach(handle)[1]
    assert (counts["teacher"], counts["fell_back"], counts["teacher/failed"]) == (STEPS - 3, 3, 1)
    assert f'failed ({status} {{"error": "Too large"}})' in capsys.readouterr().err


def test_the_number_of_requests_is_said_before_the_first(teach, capsys):
    said = []
    teach(lambda exchange: (said.append(capsys.readouterr().err), good(exchange)))
    assert f"up to {len(teach.asked)} requests" in said[0]


@pytest.mark.parametrize("key", ["", "the-named-key"])
def test_the_server_is_told_no_variable_but_the_named_one(teach, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    monkeypatch.setenv("TEACHER_KEY", key)
    with scripted(lambda exchange: exchange.reply({}, 401)) as elsewhere:
        monkeypatch.setenv("OPENAI_BASE_URL", elsewhere)
        teach(good, {"key_variable": "TEACHER_KEY"})
    assert {each.headers["Authorization"] for each in teach.asked} == {f"Bearer {key}" if key else None}
    assert not any("private" in str(each.headers) for each in teach.asked)


def test_a_redirect_is_not_followed(teach):
    followed = []
    with scripted(followed.append) as elsewhere, pytest.raises(InputError, match=r"refuses \(307"):
        teach(lambda exchange: exchange.reply({}, 307, {"Location": elsewhere}))
    assert followed == []


@pytest.mark.parametrize("url", ["localhost:8000", "http://", "http://localhost:port/v1"])
def test_an_address_that_is_none_is_refused(teach, url):
    with pytest.raises(InputError, match="give one such as"):
        teach(good, {"url": url})


@pytest.mark.parametrize("after", [0, 4, STEPS - 1])
def test_a_server_that_stays_down_fails_the_stage_and_loses_nothing(teach, after):
    for answered in (after, 0):  # the second run begins with what the first was told
        down = failing_first(999, lambda exchange: exchange.reply({}, 503), answered)
        with pytest.raises(TransientError, match="does not answer"):
            teach(down, {"concurrency": 1}, max_fallback_share=1)
    assert teach(good)[1]["teacher/requests"] == STEPS - after


def test_questions_that_crash_a_living_server_take_the_template_unless_many_come_in_a_row(teach, monkeypatch):
    def handle(exchange):
        if exchange.body["messages"] == client.GREETING:
            return exchange.say("Hello")
        return exchange.reply({}, 500) if re.search("phone [34]", exchange.text) else good(exchange)

    for _ in range(2):
        assert teach(handle, {"concurrency": 1}, max_fallback_share=1)[1]["fell_back"] == 6
    monkeypatch.setattr(client, "_FAILURES_IN_A_ROW", 1)
    with pytest.raises(TransientError, match="does not answer"):
        teach(handle, {"concurrency": 1}, max_fallback_share=1)


def test_a_greeting_waits_for_a_server_that_a_question_left_busy(teach):
    greeted = []

    def handle(exchange):
        if exchange.body["messages"] != client.GREETING:
            return exchange.reply({}, 500) if "phone 4" in exchange.text else good(exchange)
        greeted.append(time.monotonic())
        return exchange.reply({}, 429, {"Retry-After": 1}) if len(greeted) == 1 else exchange.say("Hello")

    assert teach(handle, {"concurrency": 1}, max_fallback_share=1)[1]["fell_back"] == 3
    assert greeted[1] - greeted[0] >= 1


def test_the_cap_stops_the_stage_and_the_next_run_goes_on(teach):
    with pytest.raises(InputError, match=r"max_requests \(6\) is reached"):
        teach(good, {"max_requests": 6, "concurrency": 1})
    teach(good)
    assert len(teach.asked) == STEPS


def test_a_higher_max_tokens_asks_again_only_where_a_reply_was_cut_off(teach):
    def handle(exchange):
        is_cut = "phone 3" in exchange.text and exchange.body["max_tokens"] < 400
        return exchange.say("I tap the", "length") if is_cut else good(exchange)

    assert teach(handle)[1]["fell_back"] == 3
    counts = teach(handle, max_tokens=400)[1]
    assert (counts["teacher"], counts["teacher/requests"]) == (STEPS, 3)


def test_questions_that_the_server_refuses_never_pass_for_an_outage(teach, monkeypatch):
    def handle(exchange):
        return good(exchange) if "phone 0" in exchange.text else exchange.reply({}, 400)

    monkeypatch.setattr(client, "_FAILURES_IN_A_ROW", 2)
    first, second = (teach(handle, {"concurrency": 1}, max_fallback_share=1) for _ in range(2))
    assert (first[0], first[1]["teacher/failed"]) == (second[0], EPISODES - 1)


def test_a_server_that_wants_the_newer_name_for_the_length_gets_it(teach):
    def handle(exchange):
        if "max_tokens" in exchange.body:
            return exchange.reply({"error": "Use 'max_completion_tokens' instead."}, 400)
        return good(exchange)

    assert teach(handle)[1]["teacher/requests"] == STEPS + 1


def test_a_reasoning_model_teaches_under_the_default_settings(teach):
    def handle(exchange):
        if "max_tokens" in exchange.body:
            return exchange.reply({"error": "Use 'max_completion_tokens' instead."}, 400)
        if "temperature" in exchange.body:
            return exchange.reply({"error": "'temperature' does not support 0.7 with this model."}, 400)
        if exchange.body["max_completion_tokens"] < 1000:
            spent = "Could not finish the message because max_tokens or model output limit was reached."
            return exchange.reply({"error": spent}, 400)
        return good(exchange)

    assert teach(handle)[1]["teacher"] == STEPS
    assert "teacher/requests" not in teach(handle)[1]


def test_a_key_that_loses_its_rights_is_no_moderated_input(teach):
    with pytest.raises(InputError, match=r"refuses \(403"):
        teach(failing_first(999, lambda exchange: exchange.reply({}, 403), after=4), {"concurrency": 1})
    assert len(teach.asked) == 6


@pytest.mark.parametrize(
    "fault",
    [lambda exchange: exchange.say("Wi-Fi is hidden, so I go back."), lambda exchange: exchange.reply({}, 400)],
    ids=["names what it cannot see", "refused by the server"],
)
def test_a_trap_takes_its_kin_back_to_the_template_and_past_a_share_the_stage_fails(teach, fault):
    def handle(exchange):
        return fault(exchange) if re.search("(?s)phone 3.*Right action: press Back", exchange.text) else good(exchange)

    records, counts = teach(handle)
    assert {name for name, record in records.items() if record["annotator"] == "template"} == {
        f"log/e3/0{suffix}" for suffix in ("", "/occlusion-trap", "/occlusion-control")
    }
    assert counts["fell_back"] == 3
    with pytest.raises(InputError, match=r"3 of 15 steps fell back.*max_fallback_share"):
        teach(handle, max_fallback_share=0.1)


KILLED = """
import sys
from pathlib import Path
from tests.builders import annotate
url, folder, *datasets = sys.argv[1:]
settings = {"annotator": "teacher", "teacher": {"model": "big"}}
annotate(tuple(map(Path, datasets)), Path(folder), {"teacher": {"url": url}}, **settings)
"""


def test_killed_half_way_it_repeats_no_finished_request(teach, datasets, tmp_path):
    finished, number, release = [], count(), threading.Event()

    def half(exchange):
        if next(number) >= 7:
            return release.wait(60)
        finished.append(exchange.body)
        return good(exchange)

    with (
        scripted(half) as url,
        subprocess.Popen([sys.executable, "-c", KILLED, url, tmp_path, *datasets], cwd=ROOT) as run,
    ):
        eventually(lambda: len(list(tmp_path.glob("replies/*/[!.]*.json"))) == 7, seconds=120)
        run.kill()
        release.set()
    assert teach(good)[1]["teacher"] == STEPS
    assert len(teach.asked) == STEPS - 7
    assert not any(exchange.body in finished for exchange in teach.asked)
