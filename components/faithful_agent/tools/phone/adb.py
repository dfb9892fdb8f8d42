"""An Android phone or emulator as a `Device`.

adbutils' own methods for this hide failures: they give a black picture for a refused screenshot, and ignore exit codes.
"""

import math
import os
import re
import shlex
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import truediv

from adbutils import AdbClient, AdbConnection, AdbDevice, AdbError

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import name_words
from faithful_agent.tools.phone.device import CannotPerformError, HiddenScreenError

_PATIENCE = 60  # seconds; a dump alone may wait ten for the screen to come to rest
_REMEDIES = {
    "unauthorized": "has not authorised this computer; unlock it, and allow USB debugging in the dialog that it shows",
    "no": "may not be opened by this user; add a udev rule for it, or join the group plugdev",  # "no permissions"
}
_COMPONENT = re.compile(r"(?m)^([\w.]+)/[\w.$]+$")
_SHORTEST_PART = 4  # letters; "clock" may stand for "deskclock", but "one" not for "phone"
_SETTLING = 0.7  # seconds in which the animation that follows an action ends
_LONGEST_PAUSE = 30  # seconds that an agent may wait or hold a press
_SWIPE_MS, _DRAG_MS = 400, 1500
_BARS = 0.07  # of the longer side; the system's bars still show around a secure window
_BUTTONS = {"Back": "BACK", "Home": "HOME", "Menu": "MENU", "Enter": "ENTER", "Recents": "APP_SWITCH"}
_LAUNCHER_INTENT = ("-a", "android.intent.action.MAIN", "-c", "android.intent.category.LAUNCHER")
_AS_FROM_THE_LAUNCHER = "0x10200000"  # the flags NEW_TASK and RESET_TASK_IF_NEEDED
_UNTYPABLE = re.compile(r"[^ -~\n]")
# `input text` reads %s as a space and has no escape for it, so a piece ends after a %. A line of adb has a limit.
_PIECE = re.compile(r"\n|[^%\n]{0,200}%|[^%\n]{1,200}")
_DISPLAY = re.compile(r"(?m)^Display (\d+) \(HWC display")


@dataclass(frozen=True)
class Output:
    code: int
    stdout: bytes
    stderr: str


class _Client(AdbClient):  # type: ignore[misc]
    def make_connection(self, timeout: float | None = None) -> AdbConnection:
        """Where no server answers, adbutils would start one here, even if another machine's was meant."""
        socket.create_connection((self.host, self.port), _PATIENCE).close()
        return super().make_connection(timeout=_PATIENCE)


@dataclass(frozen=True)
class Shell:
    _device: AdbDevice

    def run(self, line: str) -> Output:
        """Version 2 of the shell protocol keeps warnings out of a picture, and shows when one is cut off."""
        with _connected(self._device.serial):
            result = self._device.shell2(line, timeout=_PATIENCE, encoding=None, v2=True)
        return Output(result.returncode, result.stdout, result.stderr.decode(errors="replace").strip())


def open_shell(serial: str | None) -> Shell:
    """Of the device with that serial number, or else of $ANDROID_SERIAL's, or else of the only one."""
    try:
        client = _Client()
    except ValueError:
        raise InputError("ANDROID_ADB_SERVER_PORT is not a number; correct it or unset it") from None
    try:
        states = {listed.serial: listed.state for listed in client.list()}
    except (AdbError, OSError) as error:
        raise InputError(
            f"no adb server answers at {client.host}:{client.port} ({error}); start it with `adb start-server`"
        ) from None
    serial = _choose(states, serial or os.environ.get("ANDROID_SERIAL"))
    device = client.device(serial)
    with _connected(serial):
        if "shell_v2" not in device.get_features().split(","):
            raise InputError(f"the device {serial} is too old; Android 7 or later is needed")
    return Shell(device)


def _choose(states: dict[str, str], serial: str | None) -> str:
    if not states:
        raise InputError("adb sees no device; plug in a phone with USB debugging turned on, or start an emulator")
    listed = ", ".join(name if state == "device" else f"{name} ({state})" for name, state in sorted(states.items()))
    if not serial and len(states) > 1:
        raise InputError(f"adb sees several devices: {listed}; name one with --device")
    serial = serial or next(iter(states))
    if serial not in states:
        raise InputError(f"adb sees no device {serial!r}, only {listed}; name one with --device")
    if (state := states[serial]) != "device":
        remedy = _REMEDIES.get(state, f"is not ready ({state}); let it finish starting, or plug it in again")
        raise InputError(f"the device {serial} {remedy}")
    return serial


@contextmanager
def _connected(serial: str) -> Iterator[None]:
    try:
        yield
    except (AdbError, EOFError, OSError) as error:
        cause = "the connection broke" if isinstance(error, EOFError) else str(error).partition("\n")[0]
        raise TransientError(f"lost the device {serial} ({cause}); check its cable, and `adb devices`") from None


def component_named(name: str, listing: str) -> str:
    """Which app a name means. `listing` has a line `package/activity` for each icon, and not the name under it."""
    components = {found[1]: found[0] for found in reversed(list(_COMPONENT.finditer(listing)))}
    asked = "".join(name_words(name))
    spelt = {package: name_words(package) for package in components}
    for candidates in (
        [package for package in components if package == name],
        [package for package, parts in spelt.items() if asked == "".join(parts)],
        [package for package, parts in spelt.items() if asked in parts],
        [package for package, parts in spelt.items() if len(asked) >= _SHORTEST_PART and asked in "".join(parts)],
    ):
        if len(candidates) > 1:
            raise CannotPerformError(f"{name!r} may be any of {', '.join(sorted(candidates))}")
        if candidates:
            return components[candidates[0]]
    raise CannotPerformError(f"no app on the phone has a package that is named like {name!r}")


class AdbPhone:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._size: Size | None = None  # of the latest screenshot

    def screenshot(self) -> bytes:
        """Unless it is told which, a foldable may give its dark display. Taps go to the one whose shape `wm` gives."""
        try:
            content, self._size = self._capture()
        except HiddenScreenError:
            displays = _DISPLAY.findall(self._shell.run("dumpsys SurfaceFlinger --display-id").stdout.decode("latin-1"))
            for display in displays if len(displays) > 1 else ():
                with suppress(HiddenScreenError):
                    content, size = self._capture("-d", display)
                    if math.isclose(size.width / size.height, truediv(*self._logical(size)), rel_tol=0.02):
                        self._size = size
                        return content
            raise
        return content

    def _capture(self, *options: str) -> tuple[bytes, Size]:
        """Some versions of Android refuse to capture a secure window, and others paint it black."""
        content = self._shell.run(_line("screencap", *options, "-p")).stdout
        content = content[max(content.find(b"\x89PNG"), 0) :]  # a phone with two displays may warn of that first
        try:
            image = screenshots.decode(content, Limits().image_megapixels)
        except InputError:
            raise HiddenScreenError("the phone gives no screenshot, as when an app forbids them") from None
        size = Size(*image.size)
        if not image.crop(size.box.grown(-round(_BARS * max(size)))).getbbox():
            raise HiddenScreenError("the screen is black: it is off, or its app forbids screenshots")
        return content, size

    def hierarchy(self) -> bytes | None:
        """`uiautomator` exits with 0 even when it fails, so only the file tells. A new name is never stale."""
        file = f"/data/local/tmp/faithful-agent-{uuid.uuid4().hex}.xml"
        self._shell.run(f"uiautomator dump {file}")
        dump = self._shell.run(f"cat {file}; rm -f {file}").stdout
        return dump or None

    def perform(self, action: Action) -> None:
        for line in self._commands(action):
            self._run(line)
        time.sleep(_seconds(action) if action.kind == "wait" else _SETTLING)

    def _commands(self, action: Action) -> list[str]:
        """Whatever an agent has written reaches the shell through `_line` alone, which quotes it."""
        points = self._on_display(action)
        match action.kind:
            case "click":
                return [_line("input", "tap", *points)]
            case "double_tap":  # side by side, since `input` may take longer to start than a double tap lasts
                tap = _line("input", "tap", *points)
                return [f"{tap} & sleep 0.1; {tap} && wait $!"]
            case "long_press":
                return [_line("input", "swipe", *points, *points, round(1000 * _seconds(action)))]
            case "swipe":
                return [_line("input", "swipe", *points, _SWIPE_MS)]
            case "drag":
                return [_line("input", "draganddrop", *points, _DRAG_MS)]
            case "type":
                return _typing(action.text or "")
            case "system_button":
                return [_key(_BUTTONS[action.button or ""])]
            case "key":
                return [_key(action.text or "")]
            case "open":
                listing = self._run(_line("cmd", "package", "query-activities", "--components", *_LAUNCHER_INTENT))
                component = component_named(action.text or "", listing)
                return [_line("am", "start", *_LAUNCHER_INTENT, "-f", _AS_FROM_THE_LAUNCHER, "-n", component)]
        return []

    def _on_display(self, action: Action) -> list[int]:
        if action.coordinate and self._size:
            action = action.rescaled(self._size, self._logical(self._size))
        return [number for point in (action.coordinate, action.coordinate2) if point for number in point]

    def _logical(self, shown: Size) -> Size:
        """`input` counts in the display's logical size, which a screenshot need not have. `wm` gives it upright."""
        sizes = re.findall(r"size: (\d+)x(\d+)", self._run("wm size"))
        return Size(*sorted(map(int, sizes[-1]), reverse=shown.width > shown.height)) if sizes else shown

    def _run(self, line: str) -> str:
        """`am` reports some failures in words alone."""
        output = self._shell.run(line)
        if output.code or re.search(r"(?m)^Error", output.stderr):
            cause = " ".join(output.stderr.splitlines()[:2]) or f"exit code {output.code}"
            raise CannotPerformError(f"the phone refused `{line.split()[0]}`: {cause:.300}")
        return output.stdout.decode(errors="replace")


def _line(*words: object) -> str:
    return shlex.join(map(str, words))


def _seconds(action: Action) -> float:
    return min(max(action.time or 1, 1), _LONGEST_PAUSE)


def _key(name: str) -> str:
    """One digit is that digit's key, and a longer number is a key's code."""
    code = name.strip().upper().replace(" ", "_").removeprefix("KEYCODE_")
    if not re.fullmatch(r"[A-Z0-9_]{1,40}", code):
        raise CannotPerformError(f"Android has no key {name!r:.60}")
    return _line("input", "keyevent", code if code.isdigit() and len(code) > 1 else f"KEYCODE_{code}")


def _typing(text: str) -> list[str]:
    if untypable := _UNTYPABLE.search(text):
        raise CannotPerformError(f"Android's `input` types only ASCII, and not {untypable[0]!r}; nothing was typed")
    pieces = _PIECE.findall(text)
    return [_key("ENTER") if piece == "\n" else _line("input", "text", piece.replace(" ", "%s")) for piece in pieces]
