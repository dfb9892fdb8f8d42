"""The ways in which people write the same thing in a step log or an answer. What could mean two things is not here."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.store.text import parse_json

_WORDS = {
    **dict.fromkeys(["val", "valid", "dev"], "validation"),
    **dict.fromkeys(["succeeded", "successful"], "success"),
    **dict.fromkeys(["fail", "failed"], "failure"),
    **dict.fromkeys(["longpress", "long_click", "long_tap"], "long_press"),
    **dict.fromkeys(["doubletap", "double_click"], "double_tap"),
    **dict.fromkeys(["ask", "call_user", "interact"], "ask_user"),
    **dict.fromkeys(["keyevent", "key_event", "press_key"], "key"),
    **dict.fromkeys(["recent", "recent_apps", "app_switch", "overview"], "recents"),
    **{"training": "train", "testing": "test", "tap": "click", "input_text": "type", "open_app": "open"},
}
_BUTTONS = {
    f"{verb}{name}": name
    for name in ("back", "home", "menu", "enter", "recents")
    for verb in ("", "press_", "navigate_")
}
_TEXT_KEYS = {"key": ("key", "keycode"), "ask_user": ("question",)}
# Android's numbers for the keys that agents press. Any other stays a number, which adb takes too.
_KEY_CODES = {
    **{"3": "home", "4": "back", "61": "tab", "66": "enter", "67": "del", "82": "menu", "187": "app_switch"},
    **{"24": "volume_up", "25": "volume_down", "26": "power", "5": "call", "6": "endcall"},
    **{str(7 + digit): str(digit) for digit in range(10)},
}
_DATE = re.compile(r"(20\d\d)([-/.]?)(\d\d)\2(\d\d)(?!\d)")
SPANS = {"fractions": 1, "grid_1000": 1000}


def folded_keys(given: dict[str, Any]) -> dict[str, Any]:
    """A null counts as a key left out."""
    return {str(key).strip().lower(): value for key, value in given.items() if value is not None}


def word(given: object) -> object:
    """One of our keywords, where that is what it spells."""
    if not isinstance(given, str):
        return given
    folded = given.strip().lower().replace(" ", "_").replace("-", "_")
    return _WORDS.get(folded, folded) or None


def action(given: object, frame: str | None, size: Size | None) -> Action:
    """The arguments of `mobile_use` or its whole call, perhaps as JSON text, with points in the source's frame."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = parse_json(given)
    if isinstance(given, dict) and isinstance(given.get("arguments"), dict):
        given = given["arguments"]
    if not isinstance(given, dict):
        return Action.from_json(given)
    arguments = folded_keys(given)
    arguments |= {key: word(arguments[key]) for key in ("action", "status", "button") if key in arguments}
    if isinstance(kind := arguments.get("action"), str):
        arguments = _as_ours(kind, arguments)
    if type(arguments.get("text")) is int:  # a float has lost how it was written
        arguments["text"] = str(arguments["text"])
    points = {key: _point(arguments[key], frame, size) for key in ("coordinate", "coordinate2") if key in arguments}
    return Action.from_json(arguments | points | {"time": _number(arguments.get("time"))}, size)


def is_true(given: object) -> bool:
    return str(given).strip().lower() in ("true", "1", "yes")


def day(given: object) -> str | None:
    """Of a text that starts with year, month and day, or of Unix time in seconds or milliseconds, which is UTC."""
    if found := _DATE.match(str(given).strip()):
        with suppress(ValueError):
            return date(int(found[1]), int(found[3]), int(found[4])).isoformat()
    if isinstance(number := _number(given), int | float):
        for seconds in (number / per_second for per_second in (1, 1000) if 1e9 < number < 1e13):
            if 1e9 < seconds < 1e10:
                return datetime.fromtimestamp(seconds, UTC).date().isoformat()
    return None


def box(edges: Sequence[float]) -> Box:
    if max(edges) <= 1 and any(0 < edge < 1 for edge in edges):
        raise InputError(f"the box {list(edges)} looks normalised; give boxes in pixels of the screenshot")
    return Box(*map(round, edges))


def _as_ours(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if kind in _BUTTONS:
        return {"action": "system_button", "button": _BUTTONS[kind]}
    if kind == "scroll":
        if not arguments.keys() & {"finger", "view"}:
            raise InputError(
                "the action 'scroll' must say whose direction it gives, as logs differ: "
                '"finger": "up" and "view": "down" both show what lies further down'
            )
        return arguments | {"action": "swipe"}
    if kind == "key" and (code := str(arguments.get("keycode")).strip()) in _KEY_CODES:
        arguments = arguments | {"keycode": _KEY_CODES[code]}
    text = next((arguments[key] for key in ("text", *_TEXT_KEYS.get(kind, ())) if key in arguments), None)
    return arguments | {"text": text}


def _point(given: Any, frame: str | None, size: Size | None) -> object:
    point: Any = [_number(each) for each in given] if isinstance(given, list) else given
    is_pair = isinstance(point, list) and len(point) == 2 and all(type(each) in (int, float) for each in point)
    if frame not in SPANS or size is None or not is_pair:
        return point
    if not all(0 <= each <= SPANS[frame] for each in point):
        raise InputError(f"the point {given} is not within 0 and {SPANS[frame]}, as `coordinates: {frame}` says")
    return [round(each * side / SPANS[frame]) for each, side in zip(point, size, strict=True)]


def _number(given: object) -> object:
    with suppress(ValueError):
        return float(given) if isinstance(given, str) else given
    return given
