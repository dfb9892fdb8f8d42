"""What an agent can do. Field names and values are those of Qwen's `mobile_use` tool; coordinates are pixels."""

import math
from dataclasses import dataclass, replace
from typing import Any

from faithful_agent.domain.errors import InputError
from faithful_agent.domain.geometry import Point, Size

TAPS = ("click", "long_press")
DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}

_ARGUMENTS = {
    "click": ("coordinate",),
    "long_press": ("coordinate",),
    "swipe": ("coordinate", "coordinate2"),
    "type": ("text",),
    "open": ("text",),
    "answer": ("text",),
    "system_button": ("button",),
    "wait": (),
    "terminate": ("status",),
}
_CHOICES = {"action": tuple(_ARGUMENTS), "button": ("Back", "Home", "Menu", "Enter"), "status": ("success", "failure")}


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
        """The way that the finger moves in a swipe."""
        if self.coordinate is None or self.coordinate2 is None or self.coordinate == self.coordinate2:
            return None
        across, down = self.coordinate2.x - self.coordinate.x, self.coordinate2.y - self.coordinate.y
        if abs(across) > abs(down):
            return "right" if across > 0 else "left"
        return "down" if down > 0 else "up"

    @property
    def abstains(self) -> bool:
        return self.button in ("Back", "Home") or self.status == "failure"

    @property
    def leaves_app(self) -> bool:
        return self.kind == "open" or self.button == "Home"

    def check_fits(self, size: Size) -> None:
        for point in filter(None, (self.coordinate, self.coordinate2)):
            if not size.box.holds(point):
                raise InputError(
                    f"the point {point.x}, {point.y} is off the {size.width}x{size.height} screenshot; "
                    "give pixels, x then y, or for a step log declare another frame in its source's `coordinates`"
                )
        if self.kind == "swipe" and self.direction is None:
            raise InputError("the swipe ends where it starts; record it as a click or a long_press")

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
    def from_json(cls, arguments: object) -> "Action":
        if not isinstance(arguments, dict):
            raise InputError(f'an action is an object such as {{"action": "wait"}}, not {arguments!r:.60}')
        kind = _argument(arguments, "action")
        time = arguments.get("time") if kind in ("wait", "long_press") else None
        if time is not None and not _is_number(time):
            raise InputError(f"the action's 'time' must be a number of seconds, not {time!r:.60}")
        return cls(kind, time=time, **{name: _argument(arguments, name) for name in _ARGUMENTS[kind]})


BACK = Action("system_button", button="Back")
HOME = Action("system_button", button="Home")


def history_from_json(listed: object, size: Size) -> tuple[Action, ...]:
    """The earlier actions of a request, in pixels of its screenshot."""
    if not isinstance(listed, list | tuple):
        raise InputError('expected a JSON list of actions, such as [{"action": "open", "text": "Clock"}]')
    actions = tuple(map(Action.from_json, listed))
    for action in actions:
        action.check_fits(size)
    return actions


def swipe(direction: str, size: Size) -> Action:
    """A swipe through the middle of the screen, for sources and dialects that give only the finger's direction."""
    across, down = DIRECTIONS[direction]
    start, end = (
        Point(size.width * (2 + sign * across) // 4, size.height * (2 + sign * down) // 4) for sign in (-1, 1)
    )
    return Action("swipe", start, end)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and -math.inf < value < math.inf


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
