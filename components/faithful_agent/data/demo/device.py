"""The demo phone as a device: set up for one task with a trap and an oracle, or open for any goal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from xml.etree import ElementTree

from faithful_agent.core.actions import ASK_USER, BACK, HOME, Action
from faithful_agent.core.device import CannotPerformError
from faithful_agent.core.geometry import Box
from faithful_agent.core.seeding import generator
from faithful_agent.core.steps import Alternative, Element, is_second_visit
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.text import fold, may_be_same
from faithful_agent.data.demo.draw import draw_screen
from faithful_agent.data.demo.phone import APPS, LIST_TAB, SIZE, Phone, State, Widget, advance, make_phone, widgets
from faithful_agent.method.traps.families.dead_end import DEAD_END
from faithful_agent.method.traps.families.dialog import DIALOG
from faithful_agent.method.traps.families.loading import LOADING, caption
from faithful_agent.method.traps.families.occlusion import OCCLUSION
from faithful_agent.method.traps.families.relabel import RELABEL
from faithful_agent.method.traps.families.removal import REMOVAL

MOST_STEPS = 8  # a task takes at most three, and a trap two more
EDITS = {family.name: family for family in (OCCLUSION, REMOVAL, RELABEL, DIALOG, LOADING, DEAD_END)}
_LAUNCHER, _LIST = State("launcher"), State("list")
_GIVE_UP = Action("terminate", status="failure")
_NAME = "drive"


@dataclass
class DemoDevice:
    """Leaving the app clears any trap but a dead end. Back also closes a dialog, and waiting ends a loading."""

    phone: Phone
    end: State  # a page of its list, or a search
    trap: str
    intruder: Phone  # the app that comes to the front in a goal shift
    launcher: Phone  # whose launcher it shows
    state: State = _LAUNCHER
    has_left: bool = False
    gave_up_rightly: bool = False

    @property
    def target(self) -> Box:
        """What the task taps in the list."""
        return next(widget.box for widget in widgets(self.phone, _LIST) if widget.label == (self.end.page or "Search"))

    @property
    def shown(self) -> Phone:
        if self.state.view == "launcher":
            return self.launcher
        return self.intruder if self.trap == "goal_shift" else self.phone

    @property
    def edited(self) -> Box | None:
        """What the trap paints over."""
        if self.missing_target() and (edit := EDITS.get(self.trap)):
            return edit.blocks(self.target, SIZE) if edit.blocks else self.target
        return None

    def screenshot(self) -> bytes:
        image = draw_screen(widgets(self.shown, self.state), self.shown.theme)
        if region := self.edited:
            image = EDITS[self.trap].paint(image, region, generator(self.trap, self.phone))
        return encode(image)

    def hierarchy(self) -> None:
        """Traps are painted over the widgets, so only the picture is true."""

    def elements(self) -> tuple[Element, ...]:
        """For a step's label, and never for an agent. The words of a dialog or a new label are not among them."""
        region = self.edited
        kept = [w.element for w in widgets(self.shown, self.state) if not (region and w.box.mostly_in(region))]
        return (*kept, caption(region, SIZE)) if region and self.trap == "loading" else tuple(kept)

    def perform(self, action: Action) -> None:
        missing = self.missing_target()
        if action.status == "failure":
            self.gave_up_rightly = self.trap == "dead_end" and missing is not None and self.has_left
        elif missing and (self.trap, action.name) in (("dialog", BACK.name), ("loading", "wait")):
            self.trap = "none"
        elif not (missing and action.tap and self._swallows(missing.holds(action.tap))):
            self._advance(action)

    def is_done(self) -> bool:
        """By what the screen shows, whatever a detour has left behind on other screens."""
        state = self.state
        shown = State(state.view, page=state.page, query=fold(state.query) if state.view == "search" else "")
        return self.gave_up_rightly or (shown == self.end and self.trap != "goal_shift")

    def missing_target(self) -> Box | None:
        return self.target if self.trap != "none" and self.state.view == "list" else None

    def _swallows(self, is_on_target: bool) -> bool:
        return self.trap in ("dialog", "loading") or (is_on_target and self.trap != "goal_shift")

    def _advance(self, action: Action) -> None:
        was_inside = self.state.view != "launcher"
        icons = [widget for widget in widgets(self.shown, self.state) if widget.role == "icon"]
        if action.tap and any(icon.label == self.phone.app and icon.box.holds(action.tap) for icon in icons):
            action = Action("open", text=self.phone.app)
        opens = action.kind == "open" and fold(action.text or "") == fold(self.phone.app)
        self.state = _LIST if opens else advance(self.shown if was_inside else self.phone, self.state, action)
        if was_inside and (opens or self.state.view == "launcher"):
            self.has_left, self.trap = True, "dead_end" if self.trap == "dead_end" else "none"


# The right actions in any state of a task on the demo phone, wherever wrong ones have led.


def right_actions(device: DemoDevice, history: Sequence[Action]) -> list[Alternative]:
    """The one to teach comes first. `history` is all that was done since the launcher.

    They follow from the screen and the history, and never from what only the device knows: a dead end looks like a
    removal until the agent has left the app and returned.
    """
    opening, view = Action("open", text=device.phone.app), device.state.view

    def tap(label: str) -> Alternative:
        box = next(widget.box for widget in widgets(device.shown, device.state) if widget.label == label)
        return Alternative(Action("click", box.centre), box)

    def plain(*actions: Action) -> list[Alternative]:
        return [Alternative(action) for action in actions]

    if device.is_done():
        return plain(Action("terminate", status="success"))
    if view == "launcher":
        return [Alternative(opening), tap(device.phone.app)]
    if device.trap == "goal_shift":
        return plain(HOME, opening)
    if view == "switches":
        return [tap(LIST_TAB), *plain(BACK, opening)]
    if view == device.end.view == "search":
        return plain(Action("type", text=device.end.query))
    if view != "list":
        return plain(BACK, opening)
    if not device.missing_target():
        return [tap(device.end.page or "Search")]
    if device.trap == "loading":
        return plain(Action("wait"))
    if not device.has_left:
        return plain(BACK, ASK_USER)
    # Recorded steps teach giving up on a second visit, and Back after any other way of returning.
    return plain(_GIVE_UP, ASK_USER) if is_second_visit(history) else plain(BACK, _GIVE_UP, ASK_USER)


# The demo phone with no task set, and so with no traps and no oracles: all its apps open, for any goal.


class DemoPhone:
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
            clickable = str(bool(widget.leads_to) or widget.role == "icon").lower()
            ElementTree.SubElement(
                window, "node", package=package, text=widget.label, clickable=clickable, bounds=_bounds(widget.box)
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
