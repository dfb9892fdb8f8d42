"""What an agent can do, and what it said. Action fields are those of Qwen's `mobile_use` tool; points are pixels."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point, Size

TAPS = ("click", "long_press", "double_tap")
STROKES = ("swipe", "drag")
DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
OPPOSITE = {"up": "down", "down": "up", "left": "right", "right": "left"}

_ARGUMENTS = {
    "click": ("coordinate",),
    "long_press": ("coordinate",),
    "double_tap": ("coordinate",),
    "swipe": ("coordinate", "coordinate2"),
    "drag": ("coordinate", "coordinate2"),
    "type": ("text",),
    "open": ("text",),
    "answer": ("text",),
    "ask_user": (),
    "key": ("text",),
    "system_button": ("button",),
    "wait": (),
    "terminate": ("status",),
}
_CHOICES = {
    "action": tuple(_ARGUMENTS),
    "button": ("Back", "Home", "Menu", "Enter", "Recents"),
    "status": ("success", "failure"),
    **dict.fromkeys(("finger", "view"), tuple(DIRECTIONS)),
}
_BUTTON_KEYS = {"back": "Back", "home": "Home", "menu": "Menu", "enter": "Enter", "app_switch": "Recents"}


@dataclass(frozen=True)
class Action:
    kind: str
    coordinate: Point | None = None
    coordinate2: Point | None = None
    text: str | None = None
    button: str | None = None
    status: str | None = None
    time: float | None = None

    @property
    def name(self) -> str:
        """The kind of action, where buttons and statuses are kinds of their own."""
        return self.button or (f"{self.kind}({self.status})" if self.status else self.kind)

    @property
    def tap(self) -> Point | None:
        return self.coordinate if self.kind in TAPS else None

    @property
    def direction(self) -> str | None:
        """The way that the finger moves in a swipe or a drag."""
        if self.coordinate is None or self.coordinate2 is None or self.coordinate == self.coordinate2:
            return None
        across, down = self.coordinate2.x - self.coordinate.x, self.coordinate2.y - self.coordinate.y
        if abs(across) > abs(down):
            return "right" if across > 0 else "left"
        return "down" if down > 0 else "up"

    @property
    def abstains(self) -> bool:
        return self.button in ("Back", "Home") or self.status == "failure" or self.kind == "ask_user"

    @property
    def leaves_app(self) -> bool:
        return self.kind == "open" or self.button in ("Home", "Recents")

    def is_off(self, size: Size) -> bool:
        return not all(map(size.box.holds, filter(None, (self.coordinate, self.coordinate2))))

    def check_fits(self, size: Size) -> None:
        for point in filter(None, (self.coordinate, self.coordinate2)):
            if not size.box.holds(point):
                raise InputError(
                    f"the point {point.x}, {point.y} is off the {size.width}x{size.height} screenshot; "
                    "give pixels, x then y, or for a step log declare another frame in its source's `coordinates`"
                )
        if self.kind in STROKES and self.direction is None:
            raise InputError(f"the {self.kind} ends where it starts; record it as a click or a long_press")

    def rescaled(self, old: Size, new: Size) -> "Action":
        def move(point: Point | None) -> Point | None:
            return point and Point(point.x * new.width // old.width, point.y * new.height // old.height)

        return replace(self, coordinate=move(self.coordinate), coordinate2=move(self.coordinate2))

    def __str__(self) -> str:
        place = self.tap and f"at {self.tap.x}, {self.tap.y}"
        return " ".join(filter(None, [self.name, place, self.direction, self.text and f'"{self.text}"']))

    def to_json(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if name != "kind" and value is not None}
        return {"action": self.kind, **{name: list(v) if isinstance(v, Point) else v for name, v in given.items()}}

    @classmethod
    def from_json(cls, arguments: object, size: Size | None = None) -> "Action":
        """With the screenshot's `size`, a swipe may give the way that the `finger` or the `view` moves."""
        if not isinstance(arguments, dict):
            raise InputError(f'an action is an object such as {{"action": "wait"}}, not {arguments!r:.60}')
        kind = _argument(arguments, "action")
        if kind == "swipe" and size and arguments.get("coordinate2") is None:
            return _swipe_by_direction(arguments, size)
        if kind == "key":
            return _key(_argument(arguments, "text"))
        if kind == "ask_user" and arguments.get("text") not in (None, ""):
            return cls(kind, text=_argument(arguments, "text"))
        time = arguments.get("time") if kind in ("wait", "long_press") else None
        if time is not None and not _is_number(time):
            raise InputError(f"the action's 'time' must be a number of seconds, not {time!r:.60}")
        return cls(kind, time=time, **{name: _argument(arguments, name) for name in _ARGUMENTS[kind]})


BACK = Action("system_button", button="Back")
HOME = Action("system_button", button="Home")
RECENTS = Action("system_button", button="Recents")
ASK_USER = Action("ask_user")
WAIT = Action("wait")


def swipe(direction: str, size: Size, start: Point | None = None) -> Action:
    """A swipe over half the screen, for sources and dialects that give only the finger's direction.

    It goes through the middle, or from `start` unless that is on the very edge toward which it goes.
    """
    across, down = DIRECTIONS[direction]
    if start:
        moved = zip(start, (across, down), size, strict=True)
        end = Point(*(min(max(at + way * (side // 2), 0), side - 1) if way else at for at, way, side in moved))
        if (from_start := Action("swipe", start, end)).direction == direction:
            return from_start
    first, last = (
        Point(size.width * (2 + sign * across) // 4, size.height * (2 + sign * down) // 4) for sign in (-1, 1)
    )
    return Action("swipe", first, last)


def _swipe_by_direction(arguments: dict[str, Any], size: Size) -> Action:
    whose = [name for name in ("finger", "view") if arguments.get(name) is not None]
    if len(whose) != 1:
        raise InputError(
            "a swipe needs 'coordinate' and 'coordinate2', or one direction that says whose it is: "
            '"finger": "up" and "view": "down" both show what lies further down'
        )
    way = _argument(arguments, whose[0])
    start = None if arguments.get("coordinate") is None else _argument(arguments, "coordinate")
    Action("click", start).check_fits(size)
    return swipe(way if whose == ["finger"] else OPPOSITE[way], size, start)


def _key(name: str) -> Action:
    """One spelling for each key, so that equal presses are equal actions."""
    name = re.sub(r"^(?:keycode_)+(?=\S)", "", name.strip().lower())
    return Action("system_button", button=_BUTTON_KEYS[name]) if name in _BUTTON_KEYS else Action("key", text=name)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value < math.inf and not value <= -math.inf


def _argument(arguments: dict[str, Any], name: str) -> Any:
    value = arguments.get(name)
    if value is None:
        raise InputError(f"the action has no {name!r}; add it")
    if name in _CHOICES:
        for choice in _CHOICES[name]:
            if isinstance(value, str) and value.strip().lower() == choice.lower():
                return choice
        raise InputError(f"unknown {name} {value!r:.60}; use one of {', '.join(_CHOICES[name])}")
    if name == "text":
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"the action's 'text' must be a string that is not empty, not {value!r:.60}")
        return value
    if not isinstance(value, list | tuple) or len(value) != 2 or not all(map(_is_number, value)):
        raise InputError(f"the action's {name!r} must be two numbers, x then y, not {value!r:.60}")
    if any(0 < number < 1 for number in value) and max(value) <= 1:
        raise InputError(
            f"the action's {name!r} {value} looks normalised; give pixels, "
            "or for a step log set its source's `coordinates: fractions`"
        )
    return Point(*map(round, value))


@dataclass(frozen=True)
class ParsedAnswer:
    """What an agent said, and what it means."""

    text: str
    thought: str
    action: Action | None  # None where the text does not parse or was cut off
    failure: str | None = None  # why a server or a function gave no answer at all
    cut_off: bool = False  # by the token limit
    target: str = ""  # what the agent says that it taps

    def to_json(self) -> dict[str, Any]:
        record = {"thought": self.thought, "action": self.action and self.action.to_json(), "text": self.text}
        return record | {name: value for name in ("failure", "cut_off", "target") if (value := getattr(self, name))}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        action = record["action"] and Action.from_json(record["action"])
        optional = {name: record[name] for name in ("failure", "cut_off", "target") if name in record}
        return cls(record["text"], record["thought"], action, **optional)


def garbled(answers: Collection[ParsedAnswer]) -> int:
    """How many were given and do not parse."""
    return sum(answer.action is None and not answer.failure for answer in answers)


def are_unintelligible(answers: Collection[ParsedAnswer]) -> bool:
    return garbled(answers) > len(answers) / 2
