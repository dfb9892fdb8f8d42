"""What a control may hide instead of the target."""

import math
from collections.abc import Callable, Iterator

from faithful_agent.core.elements import element_at, has_hierarchy, in_plain_view, labels_in
from faithful_agent.core.geometry import Box, Point
from faithful_agent.core.steps import Step
from faithful_agent.method.traps.fairness import asked, concerns, whole
from faithful_agent.method.traps.rivals import may_be_landmark

_THINNEST = 0.02  # of the screen's shorter side
_AREA_RATIO = 4  # of a decoy's and the target's, at most, or a patch's size would tell a control from a trap
_MOST_TRIED = 24  # each costs a pass over the elements


def is_spare(region: Box, step: Step) -> bool:
    """Whether the task can do without what a region shows."""
    if step.target is None or region.overlaps(target := whole(step.target, step)):
        return False
    if any(other.action.tap and region.holds(other.action.tap) for other in step.also_right):
        return False
    if may_be_landmark(region, target, step):
        return False
    return not any(concerns(asked(step), label) for label in labels_in(region, step.elements))


def decoys(step: Step, order: Callable[[Box], float]) -> Iterator[Box]:
    """Places for an edit that look like the target's. `order` draws a number for a box."""
    if step.target:
        find = _elements if has_hierarchy(step.elements) and not step.target_guessed else _same_shape
        yield from find(step, whole(step.target, step), order)


def _elements(step: Step, region: Box, order: Callable[[Box], float]) -> Iterator[Box]:
    in_view = in_plain_view(step.elements, step.size)

    def unlikeness(box: Box) -> int:
        return round(2 * (abs(math.log(box.width / region.width)) + abs(math.log(box.height / region.height))))

    boxes = {e.box for e in in_view if (e.text or e.clickable) and e.box.area and not e.box.overlaps(region)}
    seen = set()
    for box in sorted(boxes, key=lambda box: (unlikeness(box), order(box)))[:_MOST_TRIED]:
        decoy = whole(element_at(box.centre, in_view, step.size) or box, step)
        is_alike = region.area / _AREA_RATIO <= decoy.area <= region.area * _AREA_RATIO
        if is_alike and decoy not in seen and min(decoy.width, decoy.height) >= _THINNEST * min(step.size):
            seen.add(decoy)
            yield decoy


def _same_shape(step: Step, region: Box, order: Callable[[Box], float]) -> Iterator[Box]:
    """Without a hierarchy a target's box is a guess, whose shape no element has. Over a text if possible."""
    width, height = step.size

    def around(centre: Point) -> Box:
        left = max(min(centre.x - region.width // 2, width - region.width), 0)
        top = max(min(centre.y - region.height // 2, height - region.height), 0)
        return Box(left, top, left + region.width, top + region.height)

    def cuts_nothing(box: Box) -> bool:
        return all(box.contains(e.box) or not box.overlaps(e.box) for e in step.elements if e.text)

    over_texts = {around(e.box.centre) for e in step.elements if region.width >= e.box.width}
    grid = {around(Point(width * across // 6, height * down // 10)) for across in range(1, 6) for down in range(1, 10)}
    for boxes, is_fit in ((over_texts, cuts_nothing), (grid, bool)):
        yield from filter(is_fit, sorted((box for box in boxes if not box.overlaps(region)), key=order)[:_MOST_TRIED])
