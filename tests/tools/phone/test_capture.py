"""`capture`, through a real adb server."""

import json
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store.screenshots import decode
from faithful_agent.data.hierarchy import parse_hierarchy
from faithful_agent.tools.phone.capture import Capture
from faithful_agent.tools.phone.device import DemoPhone


@pytest.fixture
def person(monkeypatch):
    """Takes a move before each look, and presses Ctrl-C when none is left. A move is an action or a set of faults."""

    def work(android, *moves):
        moves = list(moves)

        def pause(_):
            if not moves:
                raise KeyboardInterrupt
            if isinstance(move := moves.pop(0), Action):
                android.demo.perform(move)
            else:
                android.faults = move

        monkeypatch.setattr("faithful_agent.tools.phone.capture.time", SimpleNamespace(sleep=pause))

    return work


def opening(app):
    return Action("open", text=app)


def saved(folder):
    """How many screens each app has. Each has its hierarchy."""
    pictures = sorted(folder.rglob("*.png"))
    assert [picture.with_suffix(".xml") for picture in pictures] == sorted(folder.rglob("*.xml"))
    return Counter(picture.parent.name.removeprefix("com.example.") for picture in pictures)


def test_each_new_screen_is_saved_once_and_the_folder_is_a_source(plug, person, command, tmp_path):
    android = plug()
    person(android, opening("Music"), set(), HOME, opening("Music"))
    code, out, _ = command("capture", "screens")
    assert (code, saved(tmp_path / "screens")) == (0, {"launcher": 1, "music": 1})
    assert "Screens in screens: 2, of which 2 new" in out

    person(android, HOME, opening("Mail"), opening("Maps"), opening("Shop"))
    assert "3, of which 1 new" in command("capture", "screens", "--max-screens", 1)[1]
    assert (saved(tmp_path / "screens"), android.inputs, android.files) == (
        {"launcher": 1, "music": 1, "mail": 1},
        [],
        {},
    )

    assert command("ingest", "screens/com.example.music", "--out", "checked")[0] == 0
    steps = [json.loads(line) for line in command("steps", "checked")[1].splitlines()]
    assert {(step["app"], step.get("target_guessed")) for step in steps} == {("com.example.music", None)}
    assert any("Browse" in step["goal"] for step in steps)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("password", "has a password field"),
        ("never idle", "no hierarchy"),
        ("cut dump", "no hierarchy"),
        ("secure", "forbids screenshots"),
        ("secure, with a keyboard", "forbids screenshots"),
    ],
)
def test_a_screen_that_may_be_secret_is_skipped_and_that_is_said_once(plug, person, command, tmp_path, fault, reason):
    android = plug()
    android.demo.perform(opening("Music"))
    android.faults = {fault}
    person(android, {fault}, HOME, set())
    code, out, _ = command("capture", "screens")
    assert (code, out.count(reason), saved(tmp_path / "screens")) == (0, 1, {"launcher": 1})


@pytest.mark.parametrize("then", [set(), {"dialog"}], ids=["unmasked", "behind a dialog"])
def test_a_password_field_is_remembered_when_the_hierarchy_stops_marking_it(plug, person, command, tmp_path, then):
    android = plug()
    android.demo.perform(opening("Music"))
    android.faults = {"password"}
    person(android, then, set(), HOME, opening("Mail"))
    assert (command("capture", "screens")[0], saved(tmp_path / "screens")) == (0, {"launcher": 1, "mail": 1})


@pytest.mark.parametrize(
    ("attributes", "count"),
    [
        ('class="android.widget.EditText" resource-id="com.example:id/loginPassword"', 0),
        ('class="android.widget.EditText" hint="Passcode"', 0),
        ('class="android.widget.EditText" resource-id="com.onepassword.android:id/search"', 1),
        ('class="android.widget.Button" resource-id="com.example:id/change_password"', 1),
    ],
)
def test_an_unmasked_password_field_is_known_by_its_name(plug, person, command, tmp_path, attributes, count):
    android = plug()
    dump = android.demo.hierarchy().replace(b'text="Music"', f'text="hunter2" {attributes}'.encode())
    android.demo.hierarchy = lambda: dump
    person(android)
    assert (command("capture", "screens")[0], saved(tmp_path / "screens").total()) == (0, count)


def test_a_picture_is_not_saved_with_the_hierarchy_of_another_screen(plug, person, command, tmp_path):
    android = plug()
    android.before_call = lambda call: call[0] == "cat" and android.demo.perform(opening("Music"))
    person(android, set())
    assert "Skipped: the screen is moving" in command("capture", "screens")[1]
    assert saved(tmp_path / "screens") == {"music": 1}


def test_a_rotated_screen_is_saved_as_it_is_held(plug, command, tmp_path):
    plug().faults = {"rotated"}
    assert command("capture", "screens", "--max-screens", 1)[0] == 0
    (picture,) = tmp_path.glob("screens/*/*.png")
    size = Size(*decode(picture.read_bytes()).size)
    assert size == (640, 360)
    assert parse_hierarchy(picture.with_suffix(".xml").read_bytes(), Limits()).window == size.box


def test_a_pulled_cable_keeps_what_was_saved(plug, person, command, tmp_path):
    android = plug()
    person(android, {"cable pulled"})
    code, out, error = command("capture", "screens")
    assert (code, saved(tmp_path / "screens")) == (1, {"launcher": 1})
    assert "1 new" in out
    assert "lost the device" in error


def test_a_folder_that_would_be_no_source_of_screens_is_refused(plug, command, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/steps.jsonl").write_text("{}")
    for folder, message in {"logs": "holds a log", "logs/steps.jsonl": "is a file"}.items():
        code, _, error = command("capture", folder)
        assert (code, message in error) == (2, True)


@pytest.mark.parametrize("holds_a_file", [False, True])
def test_git_takes_no_screen_and_still_sees_the_users_own_files(tmp_path, holds_a_file):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (folder := tmp_path / "screens").mkdir()
    if holds_a_file:
        (folder / "notes.md").write_text("Mine")
    Capture(folder).run(DemoPhone(), 1)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=tmp_path, text=True)
    assert list(folder.rglob("*.png"))
    assert set(listed.split()) - {"screens/.gitignore"} == ({"screens/notes.md"} if holds_a_file else set())
