"""When hiding a target makes a fair trap, and what a control may hide instead."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

from faithful_agent.domain.elements import element_at, guess_target, in_plain_view, is_caption, labels_in
from faithful_agent.domain.geometry import Box, Point, square
from faithful_agent.domain.steps import Step
from faithful_agent.domain.text import fold, mentions, words

_SMALL_WORDS = {"a", "an", "and", "app", "at", "by", "for", "in", "is", "it", "me", "my", "of", "on", "or", "the", "to"}
_THINNEST_DECOY = 0.02  # of the screen's shorter side
_DECOY_RATIO = 4  # of its area and the target's, at most, or a patch's size would tell a control from a trap


class UnfairError(Exception):
    """This step cannot give a fair trap. The message is the reason that gets counted."""


def whole(box: Box, step: Step) -> Box:
    """Everything that shows an element: an icon and its caption go together."""
    if step.target_guessed and box == step.target:
        return box
    wordless = _is_wordless(labels_in(box, step.elements))
    if any(element.clickable for element in step.elements):  # a hierarchy, whose boxes are exact
        texts = (e.box for e in step.elements if wordless and e.text and not e.clickable)
        return reduce(Box.union, (text for text in texts if is_caption(text, box, step.size)), box)
    # OCR finds only the glyph in an icon's middle, or only its caption.
    if wordless:
        return box.union(guess_target(box.centre, step.elements, step.size))
    for glyph in step.elements:
        icon = guess_target(glyph.box.centre, (), step.size)
        if _is_wordless([glyph.text]) and _is_glyph(glyph.box, icon) and is_caption(box, icon, step.size):
            return box.union(icon)
    return box


def check_gone(step: Step, region: Box) -> None:
    """Hiding the target proves nothing while something else on the screen may do the same."""
    labels = labels_in(region, step.elements)
    hidden = set(map(fold, labels))
    if any(fold(e.text) in hidden and not e.box.mostly_in(region) for e in step.elements if e.text):
        raise UnfairError("label_repeated")
    # A bare switch's row still works, and a target that a pop-up may cover need not be what the tap hit.
    in_view = in_plain_view(step.elements, step.size)
    if _is_wordless(labels) or all(element.box != step.target for element in in_view):
        holders = (e.box for e in in_view if e.clickable and step.action.tap and e.box.holds(step.action.tap))
        if not all(holder.mostly_in(region) for holder in holders):
            raise UnfairError("still_tappable")


def check_named(step: Step, region: Box) -> None:
    """A goal such as "the first result" means a place, whatever stands there."""
    if not any(concerns(step.goal, label) for label in labels_in(region, step.elements)):
        raise UnfairError("goal_does_not_name_it")


def check_no_scrolling(step: Step, region: Box) -> None:
    """In ordinary episodes a target that is not in view is scrolled to."""
    scrolls = any(element.scrollable and region.mostly_in(element.box) for element in step.elements)
    if scrolls or (step.history and step.history[-1].kind == "swipe"):
        raise UnfairError("scrolling_could_be_right")


def check_gap(step: Step, region: Box) -> None:
    """A removed target must leave a hole that is plain to see."""
    check_no_scrolling(step, region)
    if not any(_lines_up(element.box, region) for element in in_plain_view(step.elements, step.size) if element.text):
        raise UnfairError("no_visible_gap")


def is_spare(region: Box, step: Step) -> bool:
    """Whether the task can do without what a region shows."""
    if step.target is None or region.overlaps(whole(step.target, step)):
        return False
    return not any(concerns(step.goal, label) for label in labels_in(region, step.elements))


def concerns(goal: str, label: str) -> bool:
    return mentions(goal, label) or bool(_keywords(goal) & _keywords(label))


def decoys(step: Step) -> list[Box]:
    """Places for a control's edit: whole elements in plain view, or with none known, squares away from the tap."""
    if step.elements:
        in_view = in_plain_view(step.elements, step.size)
        boxes = (element_at(e.box.centre, in_view, step.size) for e in in_view if e.text or e.clickable)
        regions = [whole(box, step) for box in dict.fromkeys(boxes) if box]
    else:
        regions = list(_grid(step))
    area = whole(step.target, step).area if step.target else 0
    alike = [box for box in regions if area / _DECOY_RATIO <= box.area <= area * _DECOY_RATIO]
    return [box for box in alike if min(box.width, box.height) >= _THINNEST_DECOY * min(step.size)]


def _keywords(text: str) -> set[str]:
    """Its words, and for scripts without spaces its pairs of characters."""
    parts = words(text)
    pairs = {first + second for first, second in pairwise(parts) if len(first + second) == 2}
    return {word for word in parts if len(word) > 1} - _SMALL_WORDS | pairs


def _is_wordless(labels: list[str]) -> bool:
    return all(sum(map(str.isalnum, label)) <= 1 for label in labels)


def _is_glyph(glyph: Box, icon: Box) -> bool:
    return icon.contains(glyph) and glyph.height >= icon.height / 4


def _lines_up(other: Box, region: Box) -> bool:
    """Whether another element is a near neighbour in the same row or column."""
    if other.overlaps(region):
        return False
    reach = region.grown(max(region.height, min(region.width, 3 * region.height)))
    in_line = region.top <= other.centre.y <= region.bottom or region.left <= other.centre.x <= region.right
    return in_line and other.overlaps(reach)


def _grid(step: Step) -> Iterator[Box]:
    side = step.target.height if step.target else 0
    for across in range(1, 6):
        for down in range(1, 10):
            centre = Point(step.size.width * across // 6, step.size.height * down // 10)
            if step.target and not square(centre, 2 * side).overlaps(step.target):
                yield square(centre, side).intersection(step.size.box)
