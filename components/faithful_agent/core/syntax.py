"""What the dialects share: other agents' frames of points, and their think blocks."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Point, Size

GRID_1000 = Size(1000, 1000)

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")

# What a model writes before its answer proper.
_END = re.compile(r"</think(?:ing)?>")
_TAG = re.compile(r"</?(?:think|thinking|answer)>")
_LABEL = re.compile(r"^[ \t]*(?:Thought|Action|Action_Summary|Reflection):[ \t]*", re.MULTILINE)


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
