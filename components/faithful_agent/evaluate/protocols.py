"""The ways to judge an action. `aitw` and `infigui` keep the quirks of the published scorers, on purpose."""

import math
from collections.abc import Callable

from faithful_agent.core import matching
from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.steps import Step

_RADIUS = 0.14  # with each axis scaled to 0-1
_AITW_GROWTH, _INFIGUI_GROWTH = 2.4, 1.2
_UNPUBLISHED = ("drag", "key", "ask_user")  # no published scorer has a rule for them


def is_right(predicted: Action | None, step: Step, protocol: str) -> bool:
    """Only `strict` knows that a step can have several right actions."""
    if protocol == "strict" or step.always_strict:
        return matching.matches(predicted, step)
    if step.action.kind in _UNPUBLISHED:
        return matching.matches_taught(predicted, step)
    return predicted is not None and matching.same_type(predicted, step.action) and PROTOCOLS[protocol](predicted, step)


def _radius(predicted: Action, step: Step) -> bool:
    if predicted.tap and step.action.tap:
        return _is_near(predicted.tap, step.action.tap, step.size)
    return (predicted.text, predicted.direction) == (step.action.text, step.action.direction)


def _aitw(predicted: Action, step: Step) -> bool:
    if (tap := predicted.tap) and (true_tap := step.action.tap):
        boxes = (_aitw_box(element.box, step.size) for element in step.elements)
        return _is_near(tap, true_tap, step.size) or any(_holds(box, tap) and _holds(box, true_tap) for box in boxes)
    return _scaled_way(predicted, step.size)[0] == _scaled_way(step.action, step.size)[0]


def _infigui(predicted: Action, step: Step) -> bool:
    truth = step.action
    if predicted.tap and truth.tap:
        boxes = (_grown(e.box, _INFIGUI_GROWTH) for e in step.elements if e.box.holds(truth.tap))
        is_near = math.dist(predicted.tap, truth.tap) <= matching.GUESS_RADIUS * max(step.size)
        return is_near or any(_holds(box, predicted.tap) for box in boxes)
    if predicted.text is not None and truth.text is not None:
        ours, theirs = (text.lower().strip() for text in (predicted.text, truth.text))
        return ours in theirs or theirs in ours
    return _scaled_way(predicted, step.size) == _scaled_way(truth, step.size)


# Each is asked only about actions of the right kind.
PROTOCOLS: dict[str, Callable[[Action, Step], bool]] = {
    "strict": matching.matches,
    "radius": _radius,
    "aitw": _aitw,
    "infigui": _infigui,
}

_Edges = tuple[float, float, float, float]


def _is_near(first: Point, second: Point, size: Size) -> bool:
    return math.hypot((first.x - second.x) / size.width, (first.y - second.y) / size.height) <= _RADIUS


def _scaled_way(action: Action, size: Size) -> tuple[bool, bool]:
    """Whether a swipe is sideways, and whether it goes toward larger coordinates."""
    if action.coordinate is None or action.coordinate2 is None:
        return False, False
    across, down = (
        (end - start) / side for start, end, side in zip(action.coordinate, action.coordinate2, size, strict=True)
    )
    return (True, across > 0) if abs(across) > abs(down) else (False, down > 0)


def _grown(box: Box, factor: float) -> _Edges:
    across, down = (factor - 1) * box.width / 2, (factor - 1) * box.height / 2
    return box.left - across, box.top - down, box.right + across, box.bottom + down


def _aitw_box(box: Box, size: Size) -> _Edges:
    """A corner that leaves the screen is put back on it, and the box is not shrunk for that."""
    left, top = (max(edge, 0) for edge in _grown(box, _AITW_GROWTH)[:2])
    width, height = min(_AITW_GROWTH * box.width, size.width), min(_AITW_GROWTH * box.height, size.height)
    return left, top, left + width, top + height


def _holds(edges: _Edges, point: Point) -> bool:
    return edges[0] <= point.x <= edges[2] and edges[1] <= point.y <= edges[3]
