"""An environment: emulators or phones that adb reaches. In params.yaml, `environment: {type: farm, serials: [...]}`.

A task is a goal, a command that undoes it, and a command that tells whether it is done. There is no solver, so it
serves for whole tasks and for RFT on outcomes. Errors need no handling here: the task starts again on a new instance.
"""

import random
import shlex
import time
from functools import cache
from queue import SimpleQueue
from typing import Any

from faithful_agent import Observation, read_elements, register_environment

_TASKS = {
    "airplane": ("airplane mode", "cmd connectivity airplane-mode", "disable", "enabled"),
    "dark": ("the dark theme", "cmd uimode night", "no", "Night mode: yes"),
}
_GOALS = ("Turn on {}", "Enable {} in Settings")
_DUMP = "/data/local/tmp/farm.xml"


@cache
def _free(serials: tuple[str, ...]) -> "SimpleQueue[str]":
    """A real farm's own leases go here, and would also keep several processes apart."""
    free: SimpleQueue[str] = SimpleQueue()
    for serial in serials:
        free.put(serial)
    return free


@register_environment
class Farm:
    tasks, held_out = tuple(_TASKS), ("dark",)
    max_steps = 12

    def __init__(self, *, serials: tuple[str, ...] = ("emulator-5554",), settle_seconds: float = 1) -> None:
        self.instances = len(serials)
        self._free, self._settle_seconds = _free(serials), settle_seconds
        self._leased: list[str] = []

    def reset(self, task: str, seed: int) -> Observation:
        self._leased = self._leased or [self._free.get()]
        setting, self._command, off, self._done = _TASKS[task]
        self._goal = random.Random(seed).choice(_GOALS).format(setting)
        self._shell(f"{self._command} {off}; am force-stop com.android.settings; am start -a android.settings.SETTINGS")
        return self._observe()

    def step(self, action: dict[str, Any]) -> Observation | bool:
        match action:
            case {"action": "terminate"}:
                return self._shell(self._command).decode().strip() == self._done
            case {"action": "click", "coordinate": [x, y]}:
                self._shell(f"input tap {x} {y}")
            case {"action": "swipe", "coordinate": [x, y], "coordinate2": [to_x, to_y]}:
                self._shell(f"input swipe {x} {y} {to_x} {to_y} 400")
            case {"action": "type", "text": text} if text.isascii():  # any other would fail, as if the device had
                self._shell(f"input text {shlex.quote(text.replace(' ', '%s'))}")
            case {"action": "system_button", "button": "Back" | "Home" | "Enter" as button}:
                self._shell(f"input keyevent KEYCODE_{button.upper()}")
        return self._observe()  # any other action is the agent's mistake, and changes nothing

    def close(self) -> None:
        while self._leased:
            self._free.put(self._leased.pop())

    def _observe(self) -> Observation:
        time.sleep(self._settle_seconds)
        self._shell(f"uiautomator dump {_DUMP}")
        screenshot, hierarchy = self._shell("screencap -p"), self._shell(f"cat {_DUMP}")
        return Observation(screenshot, self._goal, elements=read_elements(hierarchy, screenshot), can_open=False)

    def _shell(self, line: str) -> bytes:
        from adbutils import AdbClient  # every command loads a plug-in

        done = AdbClient().device(self._leased[0]).shell2(line, encoding=None, v2=True)
        if done.returncode:
            raise RuntimeError(f"{line.split()[0]} failed: {done.stderr!r}")
        return bytes(done.stdout)
