"""The demo phone: a seeded state machine. A state shows widgets, and an action on them gives the next state."""

import colorsys
from dataclasses import dataclass, replace
from typing import Literal

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.seeding import generator
from faithful_agent.core.steps import Element

SIZE = Size(360, 640)
ROWS = 4
LAUNCHER = "Launcher"
LIST_TAB, SWITCH_TAB = "Browse", "Settings"

APPS = {
    "Music": "Albums Artists Radio Songs Jazz Rock Piano Concerts Charts Opera",
    "Mail": "Drafts Sent Trash Spam Archive Work Family Bills Flags Groups",
    "Maps": "Traffic Routes Hotels Parks Trains Airport Museums Beaches Banks Schools",
    "Clock": "Alarm Timer World Sleep Morning Evening Weekend Night Calendar Focus",
    "Photos": "Camera Videos People Places Pets Birthday Summer Winter Nature Shared",
    "Shop": "Orders Cart Books Shoes Toys Garden Gifts Sports Kitchen Tools",
    "Health": "Steps Heart Water Weight Diet Running Yoga Doctor Energy Mood",
    "News": "Science Business Politics Local Culture Travel Food Movies Opinion Climate",
}
_SWITCHES = "Sound Backup Location Privacy Alerts Updates History Security Offline Battery Storage Network"
QUERIES = ("apple", "river", "tiger", "paper", "green", "lemon", "stone", "cloud", "bread", "horse", "table", "dream")
OPEN = ("Open {label} in {app}", "In {app}, show {label}", "Go to {label} in {app}")
TURN_ON = ("In {app}, turn on {label}", "Enable {label} in {app}")
SEARCH = ("Search {app} for {label}", "In {app}, search for {label}")

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Theme:
    background: Colour
    card: Colour
    ink: Colour
    accent: Colour
    radius: int
    indent: int


@dataclass(frozen=True)
class Phone:
    theme: Theme
    app: str  # the one that its episodes use
    icons: tuple[str, ...]
    items: tuple[str, ...]
    switches: tuple[str, ...]
    tabs: tuple[str, ...]


@dataclass(frozen=True)
class State:
    view: Literal["launcher", "list", "switches", "search", "page"]
    scrolled: bool = False
    page: str = ""
    query: str = ""
    switched_on: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Widget:
    role: Literal["title", "field", "row", "switch", "tab", "icon", "heading", "scroller", "keyboard"]
    label: str
    box: Box
    active: bool = False
    leads_to: State | None = None

    @property
    def element(self) -> Element:
        return Element(self.box, self.label, clickable=self.leads_to is not None, scrollable=self.role == "scroller")


def make_phone(name: str, app: str, long_list: bool) -> Phone:
    rng = generator("phone", name)
    hue, dark = rng.random(), rng.random() < 0.3

    def colour(lightness: float, saturation: float) -> Colour:
        red, green, blue = colorsys.hls_to_rgb(hue, lightness + rng.uniform(-0.02, 0.02), saturation)
        return round(255 * red), round(255 * green), round(255 * blue)

    background, card, ink = (0.08, 0.22, 0.94) if dark else (0.86, 0.97, 0.08)
    colours = colour(background, 0.25), colour(card, 0.2), colour(ink, 0.1), colour(0.33, 0.65)
    return Phone(
        Theme(*colours, radius=rng.randrange(4, 22), indent=rng.randrange(14, 40)),
        app,
        icons=tuple(rng.sample(list(APPS), len(APPS))),
        items=tuple(rng.sample(APPS[app].split(), 2 * ROWS if long_list else ROWS)),
        switches=tuple(rng.sample(_SWITCHES.split(), ROWS)),
        tabs=tuple(rng.sample([LIST_TAB, SWITCH_TAB], 2)),
    )


def widgets(phone: Phone, state: State) -> list[Widget]:
    if state.view == "launcher":
        return [Widget("icon", app, _cell(at)) for at, app in enumerate(phone.icons)]
    title = Widget("title", phone.app, Box(0, 0, SIZE.width, 76))
    if state.view == "page":
        return [title, Widget("heading", f"About {state.page}", Box(12, 166, 348, 234))]
    if state.view == "search":
        field = Widget("field", state.query, Box(12, 92, 348, 148), active=True)
        return [title, field, Widget("keyboard", "Keyboard", Box(0, 490, *SIZE))]
    field = Widget("field", "Search", Box(12, 92, 348, 148), leads_to=replace(state, view="search"))
    return [title, field, *_rows(phone, state), *(_tab(at, label, state) for at, label in enumerate(phone.tabs))]


def advance(phone: Phone, state: State, action: Action) -> State:
    """The state after an action. One that means nothing here changes nothing."""
    if action.kind in ("click", "double_tap") and action.tap:
        return next((w.leads_to for w in widgets(phone, state) if w.leads_to and w.box.holds(action.tap)), state)
    if action.kind == "open" and action.text == phone.app:
        return replace(state, view="list")
    if action.kind == "type" and state.view == "search":
        return replace(state, query=action.text or "")
    if action.direction in ("up", "down") and state.view == "list" and len(phone.items) > ROWS:
        return replace(state, scrolled=action.direction == "up")
    if action.button == "Home" or (action.button == "Back" and state.view in ("list", "switches")):
        return replace(state, view="launcher", page="")
    if action.button == "Back" and state.view != "launcher":
        return replace(state, view="list", page="")
    return state


def _rows(phone: Phone, state: State) -> list[Widget]:
    boxes = [Box(12, 166 + 80 * at, 340, 234 + 80 * at) for at in range(ROWS)]
    if state.view == "switches":
        on = state.switched_on
        return [
            Widget("switch", label, box, label in on, replace(state, switched_on=on ^ {label}))
            for label, box in zip(phone.switches, boxes, strict=True)
        ]
    shown = phone.items[ROWS:] if state.scrolled else phone.items[:ROWS]
    rows = [
        Widget("row", label, box, leads_to=replace(state, view="page", page=label))
        for label, box in zip(shown, boxes, strict=True)
    ]
    scroller = Widget("scroller", "", Box(0, 160, SIZE.width, 560), active=state.scrolled)
    more = [] if state.scrolled else [Widget("heading", "More", Box(12, 486, 340, 554))]
    return [scroller, *rows, *more] if len(phone.items) > ROWS else rows


def _tab(at: int, label: str, state: State) -> Widget:
    shown = replace(state, view="list" if label == LIST_TAB else "switches")
    return Widget("tab", label, Box(12 + 174 * at, 566, 174 + 174 * at, 632), shown == state, shown)


def _cell(at: int) -> Box:
    left, top = 20 + 170 * (at % 2), 50 + 145 * (at // 2)
    return Box(left, top, left + 150, top + 125)
