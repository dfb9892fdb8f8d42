"""What the dialects share: other agents' frames of points, their think blocks, and their tool calls."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.geometry import Point, Size

GRID_1000 = Size(1000, 1000)

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")

# What a model writes before its answer proper.
_END = re.compile(r"</think(?:ing)?>")
_TAG = re.compile(r"</?(?:think|thinking|answer)>")
_LABEL = re.compile(r"^[ \t]*(?:Thought|Action|Action_Summary|Reflection):[ \t]*", re.MULTILINE)

# A `mobile_use` tool call as Qwen3-VL, Qwen3.5, GUI-Owl and MAI-UI write it, and as their own runners forgive it.
_OPEN = "<tool_call>"
_UNTAGGED = re.compile(r'\{\s*"name":\s*"mobile_use"')  # all that GUI-Owl 1.0's runner looks for
_FUNCTION = re.compile(r"<function=(\w+)>")
_PARAMETER = re.compile(r"(\w+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*"?)|,(?=\s*[}\]])', re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_KINDS = {
    "tap": "click",
    "open_app": "open",
    "double_click": "double_tap",
    "scroll": "swipe",
    **dict.fromkeys(("interact", "call_user", "calluser"), "ask_user"),
}
_NAMES = {"start_coordinate": "coordinate", "end_coordinate": "coordinate2"}


def frame_in_words(grid: Size) -> str:
    if grid == GRID_1000:
        return "each from 0 to 1000 across the screenshot"
    return f"in pixels of the {grid.width}x{grid.height} screenshot"


def regridded(action: Action, old: Size, new: Size) -> Action:
    def move(point: Point | None) -> Point | None:
        return point and on_grid(point, old, new)

    return replace(action, coordinate=move(action.coordinate), coordinate2=move(action.coordinate2))


def on_grid(point: Point, old: Size, new: Size) -> Point:
    return Point(*(min(round(at * to / of), to - 1) for at, of, to in zip(point, old, new, strict=True)))


def on_screen(arguments: Mapping[str, Any], grid: Size, size: Size) -> Action:
    """The action in the screen's pixels, from a step log's arguments whose points are as an agent wrote them.

    Raises ValueError where they are no action.
    """
    points = {name: _point(arguments[name], grid) for name in ("coordinate", "coordinate2") if arguments.get(name)}
    action = Action.from_json({**arguments, **points}, grid)
    action.check_fits(grid)
    (action.text or "").encode()  # an escape can spell half a surrogate pair, which no file can hold
    return regridded(action, grid, size)


def _point(written: object, grid: Size) -> list[int]:
    """From [x, y], "(x,y)" or "<point>x y</point>". Four numbers are a box, and fractions are of the screen."""
    numbers = [float(number) for number in _NUMBER.findall(str(written))]
    if len(numbers) not in (2, 4) or not max(map(abs, numbers)) < 1e6:
        raise ValueError("no point")
    scale = grid if max(numbers) <= 1 and any(0 < number < 1 for number in numbers) else (1, 1)
    return [round(scale[axis] * (numbers[axis] + numbers[axis - 2]) / 2) for axis in (0, 1)]


def answer_start(text: str) -> int:
    """Where the thinking ends. An action that is only weighed in it does not count, nor one in thinking left open."""
    if end := _END.search(text):
        return end.end()
    return len(text) if text.lstrip().startswith("<think>") else 0


def plain_thought(text: str) -> str:
    """Without tags and labels. An `Action:` sentence stays, since some agents name their target nowhere else."""
    return _LABEL.sub("", _TAG.sub("\n", text)).strip()


def without_tags(text: str) -> str:
    """A user's text, where it cannot end the thinking."""
    return _TAG.sub(lambda tag: f"&lt;{tag[0][1:]}", text)


def read_tool_call(text: str, size: Size, grid: Size) -> ParsedAnswer:
    """The first call counts, whatever follows it, since that is the one which a phone would get."""
    start = text.find(_OPEN, answer_start(text))
    if start < 0 and (untagged := _UNTAGGED.search(text, answer_start(text))):
        start = untagged.start()
    if start >= 0:
        try:
            name, arguments = _call(text[start:].removeprefix(_OPEN).lstrip().removeprefix('"'))
            if name == "mobile_use":
                return ParsedAnswer(text, plain_thought(text[:start]), on_screen(_ours(arguments), grid, size))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
    return ParsedAnswer(text, text.strip(), None)


def _call(body: str) -> tuple[str, dict[str, Any]]:
    if function := _FUNCTION.match(body):  # Qwen3.5's form
        parameters = map(_PARAMETER.match, body.partition("</function>")[0].split("<parameter=")[1:])
        given = {found[1]: found[2] for found in parameters if found}
        return function[1], given | ({"time": float(given["time"])} if "time" in given else {})
    call, _ = json.JSONDecoder(strict=False).raw_decode(_STRING_OR_LAST_COMMA.sub(_mended, body))
    arguments = call["arguments"]
    return call["name"], json.loads(arguments) if isinstance(arguments, str) else arguments


def _mended(found: re.Match[str]) -> str:
    """JSON allows no comma before a bracket, and no `\\'`, which MAI-UI is told to write."""
    return _ESCAPE.sub(lambda escape: "'" if escape[0] == "\\'" else escape[0], found[1] or "")


def _ours(arguments: dict[str, Any]) -> dict[str, Any]:
    ours = {_NAMES.get(name, name): value for name, value in arguments.items()}
    kind = ours["action"].strip().lower()
    if kind == "swipe":  # MAI-UI's. Whose direction a `scroll` would name is not known
        ours["finger"] = ours.get("direction")
    status = ours.get("status", "success")
    ours["status"] = "failure" if status == "fail" else status
    return ours | {"action": _KINDS.get(kind, kind)}
