"""The adb device, through a real adb server."""

import socket
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.geometry import Point
from faithful_agent.core.store.screenshots import decode
from faithful_agent.tools.phone.adb import AdbPhone, open_shell
from faithful_agent.tools.phone.device import CannotPerformError, HiddenScreenError
from tests.adb import SHELL_SYNTAX


@pytest.fixture
def android(plug):
    return plug()


@pytest.fixture
def phone(android):
    return AdbPhone(open_shell(None))


def test_no_server_is_started(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a process was started"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANDROID_ADB_SERVER_HOST", "127.0.0.1")
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(deaf.getsockname()[1]))
        with pytest.raises(InputError, match=r"no adb server answers at 127\.0\.0\.1.*adb start-server"):
            open_shell(None)


def test_a_port_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "five")
    with pytest.raises(InputError, match="ANDROID_ADB_SERVER_PORT is not a number"):
        open_shell(None)


def test_the_device_is_the_only_one_or_the_one_named(plug, monkeypatch):
    with pytest.raises(InputError, match="adb sees no device; plug in"):
        open_shell(None)
    first, second = plug(), plug()
    with pytest.raises(InputError, match=f"several devices: .*{second.serial}.*--device"):
        open_shell(None)
    with pytest.raises(InputError, match=f"no device 'other', only .*{first.serial}"):
        open_shell("other")
    monkeypatch.setenv("ANDROID_SERIAL", first.serial)
    open_shell(None).run("sleep 1")
    open_shell(second.serial).run("sleep 2")
    assert (first.calls, second.calls) == ([["sleep", "1"]], [["sleep", "2"]])


@pytest.mark.parametrize(
    ("daemon", "message"), [({"is_authorised": False}, "allow USB debugging"), ({"features": ""}, "Android 7 or later")]
)
def test_a_device_that_cannot_be_used_says_why(plug, daemon, message):
    plug(**daemon)
    with pytest.raises(InputError, match=message):
        open_shell(None)


def test_a_screenshot_arrives_whole_even_after_a_warning(android, phone):
    android.faults = {"two displays"}
    assert decode(phone.screenshot()) == decode(android.demo.screenshot())


@pytest.mark.parametrize("fault", ["secure", "refuses screenshots"])
def test_a_secure_screen_is_no_black_picture(android, phone, fault):
    android.demo.perform(Action("open", text="Music"))
    android.faults = {fault}
    with pytest.raises(HiddenScreenError, match="forbids"):
        phone.screenshot()


def test_a_failed_dump_is_not_the_one_before_and_no_file_stays(android, phone):
    assert b'text="Music"' in phone.hierarchy()
    android.faults = {"never idle"}
    assert (phone.hierarchy(), android.files) == (None, {})


def test_the_stand_in_would_run_text_that_is_not_quoted(android):
    open_shell(None).run("input text $(echo x > ran)x")
    assert (android.folder / "ran").exists()


def test_typed_text_arrives_unchanged(android, phone):
    @settings(max_examples=20)
    @given(st.text(""" %s'"\\$();&|<>`!*~#-\n""", min_size=1, max_size=12))
    @example(SHELL_SYNTAX)
    @example("'" * 450 + "%s")
    def check(text):
        android.typed = ""
        phone.perform(Action("type", text=text))
        assert (android.typed, list(android.folder.iterdir())) == (text, [])

    check()


@pytest.mark.parametrize("text", ["one\ncafé", "设置", "a\tb", "a\0b"])
def test_text_that_input_cannot_type_is_not_typed_in_part(android, phone, text):
    with pytest.raises(CannotPerformError, match="only ASCII"):
        phone.perform(Action("type", text=text))
    assert android.calls == []


def test_an_app_is_opened_by_name_or_package_and_only_if_it_is_the_one(android, phone):
    android.apps = [
        *(
            "com.google.android.deskclock/.Clock",
            "com.google.android.youtube/.Shell$Home",
            "com.google.android.gm/.Mail",
        ),
        *("com.google.android.apps.youtube.music/.Main", "com.android.camera2/.Main", "org.open.camera3/.Main"),
        *("com.zoho.meeting/.Main", "com.android.phone/.Main"),
    ]
    names = {"Clock": 0, "YouTube": 1, "com.google.android.gm": 2, "YouTube Music": 3, "zoho meeting": 6}
    for name, number in names.items():
        phone.perform(Action("open", text=name))
        assert android.calls[-1][-2:] == ["-n", android.apps[number]]
    android.calls.clear()
    for name, message in {
        "Camera": "may be any of",
        "Figma": "no app",
        "One": "no app",
        SHELL_SYNTAX: "no app",
    }.items():
        with pytest.raises(CannotPerformError, match=message):
            phone.perform(Action("open", text=name))
    assert ({call[0] for call in android.calls}, list(android.folder.iterdir())) == ({"cmd"}, [])


def test_each_action_is_its_input_command(android, phone):
    here, there = Point(10, 20), Point(30, 40)
    expected = {
        Action("click", here): ["tap 10 20"],
        Action("double_tap", here): ["tap 10 20"] * 2,
        Action("long_press", here): ["swipe 10 20 10 20 1000"],
        Action("long_press", here, time=1e9): ["swipe 10 20 10 20 30000"],
        Action("swipe", here, there): ["swipe 10 20 30 40 400"],
        Action("drag", here, there): ["draganddrop 10 20 30 40 1500"],
        Action("system_button", button="Recents"): ["keyevent KEYCODE_APP_SWITCH"],
        Action("key", text="volume_up"): ["keyevent KEYCODE_VOLUME_UP"],
    }
    phone.screenshot()
    for action, inputs in expected.items():
        android.calls.clear()
        phone.perform(action)
        assert android.inputs == inputs
    with pytest.raises(CannotPerformError, match="no key"):
        phone.perform(Action("key", text=SHELL_SYNTAX))


@pytest.mark.parametrize(
    ("faults", "tap"),
    [({"rotated"}, "tap 600 300"), ({"rotated", "smaller display"}, "tap 300 150")],
)
def test_a_tap_is_counted_as_the_display_is_held_and_sized(android, phone, faults, tap):
    android.faults = faults
    phone.screenshot()
    phone.perform(Action("click", Point(600, 300)))
    assert android.inputs == [tap]


def test_an_input_that_the_phone_refuses_is_not_taken_as_done(android, phone):
    android.faults = {"no input"}
    with pytest.raises(CannotPerformError, match=r"refused `input`.*INJECT_EVENTS"):
        phone.perform(Action("system_button", button="Home"))


def test_a_pulled_cable_is_told_as_such(android, phone):
    android.faults = {"cable pulled"}
    for _ in ("during a command", "before one"):
        with pytest.raises(TransientError, match=f"lost the device {android.serial}.*cable"):
            phone.screenshot()


def test_a_foldable_gives_the_display_that_takes_the_taps(plug):
    android = plug()
    android.faults = {"folded"}
    phone = AdbPhone(open_shell(None))
    assert decode(phone.screenshot()) == decode(android.demo.screenshot())
    android.faults = {"secure", "lit cover"}
    with pytest.raises(HiddenScreenError, match="black"):
        phone.screenshot()
