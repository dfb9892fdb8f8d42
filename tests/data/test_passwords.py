import html
import json

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.store.secrets import masked, secrets_of
from tests.builders import click, ingest, log_line, perturb, write_log

NAME, PASSWORD = click(200, 140).to_json(), click(200, 240).to_json()
ANN, SECRET = ({"action": "type", "text": text} for text in ("ann", "hunter2"))
FIELD = '<node class="android.widget.EditText" clickable="true" bounds="[20,{}][380,{}]" {}/>'


def form(**second):
    return [{"box": [20, 100, 380, 180], "text": "Name", "clickable": True}, {"box": [20, 200, 380, 280], **second}]


def secrets(folder, actions, **changes):
    lines = [log_line(step=at, action=action, **changes) for at, action in enumerate(actions)]
    return secrets_of(ingest(folder / "out", write_log(folder / "log", *lines)))


@pytest.mark.parametrize("field", [{"password": "TRUE"}, {"text": "Enter your PIN"}, {"text": "请输入密码"}])
@pytest.mark.parametrize("move", [PASSWORD, {"action": "key", "text": "tab"}])
def test_only_what_goes_into_the_password_field(tmp_path, field, move):
    assert secrets(tmp_path, [NAME, ANN, move, SECRET], elements=form(**field)) == {"hunter2"}


def test_a_form_without_one(tmp_path):
    assert secrets(tmp_path, [NAME, ANN, PASSWORD, SECRET], elements=form(text="Shopping pin board")) == set()


@pytest.mark.parametrize(
    ("first", "second", "found"),
    [
        ("", 'password="true" focused="true"', {"hunter2"}),
        ("", 'resource-id="com.acme:id/user_pwd" focused="true"', {"hunter2"}),
        ('focused="true"', 'password="true"', set()),
    ],
)
def test_a_hierarchy_tells_where_the_focus_is(tmp_path, first, second, found):
    (tmp_path / "log").mkdir()
    fields = FIELD.format(100, 180, first) + FIELD.format(200, 280, second)
    (tmp_path / "log/s.xml").write_text(f'<hierarchy><node bounds="[0,0][400,800]">{fields}</node></hierarchy>')
    assert secrets(tmp_path, [SECRET], elements=None, hierarchy="s.xml") == found


@pytest.mark.slow
def test_a_field_that_only_the_picture_shows(tmp_path, command):
    image = Image.new("RGB", (240, 480), "white")
    ImageDraw.Draw(image).text((30, 110), "Password", "black", ImageFont.load_default(20))
    blind = log_line(episode="other", goal="Log in with hunter2", action=click(120, 400).to_json(), elements=None)
    log = write_log(tmp_path / "log", log_line(action=SECRET, elements=None), blind, image=image)
    assert secrets_of(ingest(tmp_path / "out", log, ocr="without_elements")) == {"hunter2"}
    command("audit", "log")
    assert "Log in with [password]" in (tmp_path / "audit/logs.html").read_text()


def test_traps_and_copies_know_the_secret_of_a_step_that_is_only_history(tmp_path, command):
    typing = log_line(action=SECRET, secret=True, left_out="history_only", time=1767225600000)
    ingest(tmp_path / "out", write_log(tmp_path / "log", typing, log_line(step=1, timestamp="2026-03-04T23:00-08:00")))
    traps, _ = perturb(tmp_path / "out", tmp_path / "traps", rates={"occlusion": 1})
    assert secrets_of(traps) == {"hunter2"}
    (tmp_path / "printed.jsonl").write_text(printed := command("steps", "out")[1])
    assert [json.loads(line)["time"] for line in printed.splitlines()] == ["2026-01-01", "2026-03-04"]
    for source in ("out", "printed.jsonl"):
        assert secrets_of(ingest(tmp_path / "again", tmp_path / source)) == {"hunter2"}


def test_copies_know_the_secret_of_a_step_that_a_sample_cut_off(tmp_path, command):
    log = write_log(
        tmp_path / "log", log_line(goal="Log in with hunter2"), log_line(step=1, action=SECRET, secret=True)
    )
    (step,) = ingest(tmp_path / "out", {"path": str(log), "sample": {"train": 1}})
    assert step.secrets == ("hunter2",)
    (tmp_path / "printed.jsonl").write_text(command("steps", "out")[1])
    for source in ("out", "printed.jsonl"):
        assert ingest(tmp_path / "again", tmp_path / source) == [step]


@pytest.mark.parametrize("write", [str, repr, json.dumps, html.escape, lambda text: json.dumps(json.dumps(text))])
def test_a_secret_is_masked_however_it_is_quoted(write):
    secret = "p\"ä'<ss\\>"
    assert masked(write(f"type {secret}!"), frozenset([secret])).strip("\\\"'") == "type [password]!"


def test_a_short_secret_spares_longer_words_and_the_mask():
    secrets = frozenset(["1234", "password"])
    assert masked("PIN 1234, order 512345: [password]", secrets) == "PIN [password], order 512345: [password]"
