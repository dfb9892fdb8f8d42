"""A MiniWoB++ page as a phone's screen: its picture without the goal, its elements, and a finger's actions."""

import base64
import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import STROKES, Action
from faithful_agent.core.agent import Observation
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.store.screenshots import decode, encode
from faithful_agent.data.web.browser import Browser

_WIDTH, _HEIGHT, _GOAL_ROWS = 160, 210, 50  # of every task's page
_SCALE = 2  # its letters are 10 pixels high, which is too few for OCR
SIZE = Size(_SCALE * _WIDTH, _SCALE * (_HEIGHT - _GOAL_ROWS))

_CONTROL_KEY = 2  # with it a click adds to a list's selection, as a tap does


@dataclass(frozen=True)
class Node:
    """What a solver may know of one that is laid out."""

    box: Box | None  # None while it is scrolled out of view
    is_above: bool
    text: str  # of a field, its value
    is_on: bool  # checked, selected, or the field with the focus


class Page:
    def __init__(self) -> None:
        self.goal = ""
        self._browser = Browser()

    def open(self, task: str, seed: int) -> None:
        """Loaded afresh, so that no task leaves anything to the next."""
        # Importing it would load Gymnasium, and only its pages are needed.
        if not (package := find_spec("miniwob")) or not package.origin:
            raise InputError("MiniWoB++ is not installed; run `pip install 'faithful-agent[miniwob]'`")
        if not self.goal:
            window = {"width": _WIDTH, "height": _HEIGHT, "deviceScaleFactor": _SCALE, "mobile": False}
            self._browser.send("Emulation.setDeviceMetricsOverride", **window)
            self._browser.send("Emulation.setFocusEmulationEnabled", enabled=True)
            script = (Path(__file__).with_name("scripts") / "phone.js").read_text("utf-8")
            self._browser.send("Page.addScriptToEvaluateOnNewDocument", source=script)
        self._browser.visit((Path(package.origin).parent / "html" / "miniwob" / f"{task}.html").as_uri())
        self.goal = self._call("start", seed, [0, _GOAL_ROWS, _WIDTH, _HEIGHT])

    def look(self) -> Observation | bool:
        """The screen or, at the end, whether the raw reward is full. That ignores time, and a part is no success."""
        found = self._call("look")
        if "reward" in found:
            return bool(found["reward"] == 1)
        window = decode(base64.b64decode(self._browser.send("Page.captureScreenshot", optimizeForSpeed=True)["data"]))
        picture = window.crop((0, _SCALE * _GOAL_ROWS, *window.size))
        elements = [each | {"box": _on_screen(each["box"])} for each in found["elements"]]
        return Observation(encode(picture), self.goal, elements=elements, can_open=False)

    def act(self, action: Action) -> None:
        """A page has no Back, no Home and no apps."""
        if action.is_off(SIZE):
            return
        if action.tap:
            x, y = _on_page(action.tap)
            for event in ("mousePressed", "mouseReleased"):
                click = {"button": "left", "clickCount": 1, "modifiers": _CONTROL_KEY}
                self._browser.send("Input.dispatchMouseEvent", type=event, x=x, y=y, **click)
            self._browser.send("Input.dispatchMouseEvent", type="mouseMoved", x=0, y=0)  # a finger does not hover
        elif action.kind in STROKES and action.coordinate and action.coordinate2:
            self._call("swipe", _on_page(action.coordinate), _on_page(action.coordinate2))
        elif action.kind == "type" and self._call("selectField"):
            self._browser.send("Input.insertText", text=action.text)
            self._browser.send("Input.dispatchKeyEvent", type="keyUp")  # which the mail's search waits for

    def find(self, selector: str) -> list[Node]:
        return [
            Node(
                each["box"] and _on_screen(each["box"]),
                each["above"],
                each["text"],
                bool(each["checked"] or each["selected"] or each["focused"]),
            )
            for each in self._call("find", selector)
        ]

    def texts(self, selector: str) -> list[str]:
        """Of hidden nodes too."""
        return list(self._call("texts", selector))

    def close(self) -> None:
        self._browser.close()

    def _call(self, function: str, *arguments: object) -> Any:
        expression = f"phone.{function}(...{json.dumps(arguments)})"
        reply = self._browser.send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["result"].get("description"))
        return reply["result"].get("value")


def _on_screen(edges: list[float]) -> Box:
    left, top, right, bottom = edges
    return Box(*(round(_SCALE * edge) for edge in (left, top - _GOAL_ROWS, right, bottom - _GOAL_ROWS)))


def _on_page(point: Point) -> tuple[float, float]:
    return point.x / _SCALE, point.y / _SCALE + _GOAL_ROWS
