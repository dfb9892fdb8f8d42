"""What is right when a target is gone from a screen that may scroll."""

from dataclasses import replace

from faithful_agent.core.actions import BACK, Action, swipe
from faithful_agent.core.elements import has_hierarchy, is_large
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.steps import Alternative, Step

_VERTICAL, _SIDEWAYS = ("up", "down"), ("left", "right")  # the finger's way to what comes next, and back
_NEAR_THE_END = 0.08  # of the screen's longer side


def recovering(trap: Step, origin: Step, region: Box | None, is_stuck: bool, may_lie_further: bool) -> Step:
    """The trap, which teaches Back, with the swipes that are as right; or teaching a swipe, with Back as right.

    `region` is where the target was, if anywhere. `is_stuck` says that the last action changed nothing.
    """
    last = origin.history[-1].direction if origin.history else None
    scrollers = sorted((e.box for e in origin.elements if e.scrollable), key=lambda box: box.area)
    swipes = {way: swipe_in(box, way) for box in scrollers for way in _ways(box, origin, last)}
    unknown = () if has_hierarchy(origin.elements) else _VERTICAL
    swipes = {way: swipe(way, origin.size) for way in filter(None, (last, *unknown))} | swipes
    taught = _onward(origin, scrollers, region, last) if may_lie_further else None
    if is_stuck and last:
        del swipes[last]
    if taught is None or taught.direction not in swipes:
        taught = BACK
    others = [action for action in (BACK, *swipes.values()) if action.direction != taught.direction]
    return replace(trap, action=taught, also_right=(*map(Alternative, others), *trap.also_right))


def has_more_below(step: Step) -> bool:
    """Whether the picture shows a list that runs on past its lower edge."""
    scrollers = (e.box for e in step.elements if e.scrollable)
    return any(_axis(box, step.size) == _VERTICAL and _is_full(box, step) for box in scrollers)


def lists_around(box: Box, step: Step) -> list[Box]:
    """What holds the box and scrolls up and down, the innermost first."""
    holders = (e.box for e in step.elements if e.scrollable and box.mostly_in(e.box))
    return sorted((each for each in holders if _axis(each, step.size) == _VERTICAL), key=lambda each: each.area)


def _onward(step: Step, scrollers: list[Box], region: Box | None, last: str | None) -> Action | None:
    """The swipe that shows more of what held the target, or else of the page."""
    if last and not has_hierarchy(step.elements):
        return swipe(last, step.size)
    for box in scrollers:
        forward, backward = _axis(box, step.size)
        if region.mostly_in(box) if region else forward in _VERTICAL:
            if last == backward:
                return swipe_in(box, backward)
            if _is_full(box, step):
                return swipe_in(box, forward)
    return None


def _axis(box: Box, size: Size) -> tuple[str, str]:
    """A hierarchy says that something scrolls, but not which way."""
    return _SIDEWAYS if box.width > 2.5 * box.height and box.height < 0.3 * size.height else _VERTICAL


def _ways(box: Box, step: Step, last: str | None) -> tuple[str, ...]:
    """A page that scrolls although its content ends early is at its end, or is one of several side by side."""
    axis = _axis(box, step.size)
    return axis if last in axis or _is_full(box, step) else (*axis, *_SIDEWAYS)


def _is_full(box: Box, step: Step) -> bool:
    """Whether its content runs on to its far edge, which is how a picture shows that there is more."""
    shown = (e.box for e in step.elements if (e.text or e.clickable) and not e.scrollable)
    inside = [each for each in shown if each.mostly_in(box) and not is_large(each, step.size)]
    is_vertical = _axis(box, step.size) == _VERTICAL
    (start, end), *spans = ((b.top, b.bottom) if is_vertical else (b.left, b.right) for b in (box, *inside))
    third = (end - start) / 3
    # A button may float at the far edge of an empty page.
    has_middle = any(first < end - third and last > start + third for first, last in spans)
    return has_middle and any(end - last <= _NEAR_THE_END * max(step.size) for _, last in spans)


def swipe_in(box: Box, direction: str) -> Action:
    inner = swipe(direction, Size(box.width, box.height))
    start, end = (
        point and Point(box.left + point.x, box.top + point.y) for point in (inner.coordinate, inner.coordinate2)
    )
    return Action("swipe", start, end)
