"""When hiding a target makes a fair trap, and what a control may hide instead."""

from collections.abc import Iterator

from faithful_agent.domain.elements import element_at, guess_target, in_plain_view, is_caption, is_large, labels_in
from faithful_agent.domain.geometry import Box, Point, square
from faithful_agent.domain.steps import Step
from faithful_agent.domain.text import fold, mentions, words

_SHORTEST_KEYWORD = 4


class UnfairError(Exception):
    """This step cannot give a fair trap. The message is the reason that gets counted."""


def whole(box: Box, step: Step) -> Box:
    """Everything that shows an element. OCR finds an icon's glyph or its caption, each a part of what must go."""
    if any(element.clickable and element.box == box for element in step.elements) or box == _guessed(step):
        return box
    if sum(map(len, labels_in(box, step.elements))) <= 1:
        return box.union(guess_target(box.centre, step.elements, step.size))
    for icon in step.elements:
        picture = guess_target(icon.box.centre, (), step.size)
        if len(icon.text) <= 1 and _is_icon(icon.box, picture) and is_caption(box, picture, step.size):
            return box.union(picture)
    return box


def check_unique(step: Step, region: Box) -> None:
    """Hiding the target proves nothing while its twin can still be tapped."""
    hidden = set(map(fold, labels_in(region, step.elements)))
    if any(fold(e.text) in hidden and not e.box.mostly_in(region) for e in step.elements if e.text):
        raise UnfairError("label_repeated")


def check_gap(step: Step, region: Box) -> None:
    """A removed target must leave a hole that is plain to see, where scrolling could not as well be right."""
    scrolls = any(element.scrollable and region.mostly_in(element.box) for element in step.elements)
    if scrolls or (step.history and step.history[-1].kind == "swipe"):
        raise UnfairError("scrolling_could_be_right")
    if not any(_lines_up(element.box, region) for element in in_plain_view(step.elements, step.size) if element.text):
        raise UnfairError("no_visible_gap")


def is_spare(region: Box, step: Step) -> bool:
    """Whether the task can do without what a region shows."""
    if step.target is None or region.overlaps(whole(step.target, step)):
        return False
    # "Settings" may be hidden from "Open the settings" no more than "Wi-Fi calling" from "Set up calling".
    keywords = {word for word in words(step.goal) if len(word) >= _SHORTEST_KEYWORD}
    return not any(
        mentions(step.goal, label) or keywords.intersection(words(label)) for label in labels_in(region, step.elements)
    )


def decoys(step: Step) -> list[Box]:
    """Regions for a control: whole elements in plain view, or with no elements known, squares away from the tap."""
    if step.elements:
        in_view = in_plain_view(step.elements, step.size)
        boxes = (element_at(element.box.centre, in_view, step.size) for element in in_view if element.text)
        regions = [whole(box, step) for box in dict.fromkeys(boxes) if box]
    else:
        regions = list(_grid(step))
    return [region for region in regions if is_spare(region, step) and not is_large(region, step.size)]


def _guessed(step: Step) -> Box | None:
    return step.target if step.target_guessed else None


def _is_icon(glyph: Box, picture: Box) -> bool:
    return picture.contains(glyph) and glyph.height >= picture.height / 4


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
