"""What an agent's loop may know of a phone and do with it, and the demo phone as one."""

from dataclasses import replace
from typing import Protocol
from xml.etree import ElementTree

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Box
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.text import may_be_same
from faithful_agent.data.demo.draw import draw_screen
from faithful_agent.data.demo.phone import APPS, SIZE, State, Widget, advance, make_phone, widgets

_NAME = "drive"


class HiddenScreenError(Exception):
    """The screen is off, or its app forbids screenshots."""


class CannotPerformError(Exception):
    """The device has no way to take this action, though the person who holds it may."""


class Device(Protocol):
    """It knows of no task, so it cannot tell whether one is done or a tap was blind."""

    def screenshot(self) -> bytes:
        """A PNG file of the screen as it is held."""

    def hierarchy(self) -> bytes | None:
        """The screen's `uiautomator dump`, or None where the device gives none."""

    def perform(self, action: Action) -> None:
        """Points are pixels of the latest screenshot."""


class DemoPhone:
    """All its apps open, for any goal."""

    def __init__(self) -> None:
        self._phone = make_phone(_NAME, next(iter(APPS)), long_list=False)
        self._state = State("launcher")

    def screenshot(self) -> bytes:
        return encode(draw_screen(self._widgets(), self._phone.theme))

    def hierarchy(self) -> bytes:
        package = f"com.example.{'launcher' if self._state.view == 'launcher' else self._phone.app.lower()}"
        root = ElementTree.Element("hierarchy")
        window = ElementTree.SubElement(root, "node", package=package, bounds=_bounds(SIZE.box))
        for widget in self._widgets():
            flags = {
                "clickable": bool(widget.leads_to) or widget.role == "icon",
                "scrollable": widget.element.scrollable,
            }
            written = {name: str(flag).lower() for name, flag in flags.items()}
            ElementTree.SubElement(
                window, "node", written, package=package, text=widget.label, bounds=_bounds(widget.box)
            )
        dump: bytes = ElementTree.tostring(root)
        return dump

    def perform(self, action: Action) -> None:
        icons = [widget for widget in self._widgets() if widget.role == "icon"]
        if tapped := [icon.label for icon in icons if action.tap and icon.box.holds(action.tap)]:
            self._open(tapped[0])
        elif action.kind == "open":
            self._open(action.text or "")
        else:
            self._state = advance(self._phone, self._state, action)

    def _widgets(self) -> list[Widget]:
        return widgets(self._phone, self._state)

    def _open(self, name: str) -> None:
        app = next((app for app in APPS if may_be_same(app, name)), None)
        if app is None:
            raise CannotPerformError(f"the demo phone has no app {name!r}, only {', '.join(APPS)}")
        self._phone = replace(self._phone, app=app, items=make_phone(_NAME, app, long_list=False).items)
        self._state = State("list")


def _bounds(box: Box) -> str:
    return "[{},{}][{},{}]".format(*box)
