"""When a goal does not quote its target, what else on the screen it could be taken to mean.

No rule reads the goal's grammar. One that shares no word with its target may mean it by its place or its kind, so then
the screen must have nothing else of that place or kind.
"""

from collections.abc import Iterator

from faithful_agent.core.elements import has_hierarchy, in_plain_view
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.text import mentions
from faithful_agent.method.traps.fairness import UnfairError, asked, keywords, lines_up, listed_words

_ALIGNED = 0.012  # of the screen's shorter side
_NEXT_TO = 1.5  # of a target's length along its row or column: the widest gap to the next one
_MOST_PARTS = 12


def check_no_rival(step: Step, target: Box, hidden: Box, is_covered: bool) -> None:
    """`hidden` is all that the edit hides. A cover shows that something may be there, and a removal does not."""
    parts = _parts(target, step)
    if _is_quoted(step, parts):
        return
    left = [e for e in in_plain_view(step.elements, step.size) if not e.box.mostly_in(hidden)]
    if any(part.editable for part in parts) and any(other.editable for other in left):
        raise UnfairError("another_field")
    # "Look up X" is done by Search as well as by Search News, and "go to my account" by any other "account".
    own = [words for words in map(listed_words, parts) if words]
    shared = keywords(asked(step)) & {word for words in own for word in words}
    for words in (words for words in map(listed_words, _controls(left, step)) if words):
        if (shared and shared <= words) or any(each <= words or words <= each for each in own):
            raise UnfairError("another_way")
    if shared:
        return
    peers = list(_peers(target, parts, step))
    in_view = [peer for peer in peers if not peer.mostly_in(hidden)]
    # Between two of its like, a cover plainly hides one more, and the count holds.
    if (in_view and not (is_covered and _is_between(target, peers))) or not (parts or is_covered):
        raise UnfairError("may_be_meant_by_place")


def may_be_landmark(region: Box, target: Box, step: Step) -> bool:
    """Whether the goal may find its target by counting what a region shows, or by standing next to it."""
    parts = _parts(target, step)
    if _is_quoted(step, parts) or any(keywords(asked(step)) & listed_words(part) for part in parts):
        return False
    shown = (e.box for e in step.elements if (e.text or e.clickable) and e.box.mostly_in(region))
    return any(lines_up(box, target) or _is_like(box, parts, step) for box in shown)


def _is_quoted(step: Step, parts: list[Element]) -> bool:
    return any(mentions(asked(step), part.text) for part in parts)


def _parts(target: Box, step: Step) -> list[Element]:
    return [e for e in step.elements if (e.text or e.clickable) and e.box.mostly_in(target)][:_MOST_PARTS]


def _controls(elements: list[Element], step: Step) -> Iterator[Element]:
    """Those that a tap works, themselves or through their row. Without a tree that may be any."""
    buttons, is_tree = [e.box for e in elements if e.clickable], has_hierarchy(step.elements)
    return (e for e in elements if e.clickable or not is_tree or any(box.holds(e.box.centre) for box in buttons))


def _peers(target: Box, parts: list[Element], step: Step) -> Iterator[Box]:
    """The target's neighbours in a row or a column of its like."""
    across, down = round(_NEXT_TO * max(target.width, target.height)), round(_NEXT_TO * target.height)
    near = Box(target.left - across, target.top - down, target.right + across, target.bottom + down)
    for other in in_plain_view(step.elements, step.size):
        is_apart = (other.text or other.clickable) and not other.box.mostly_in(target)
        if is_apart and other.box.overlaps(near) and _is_like(other.box, parts, step):
            yield other.box


def _is_like(box: Box, parts: list[Element], step: Step) -> bool:
    """In one row with a part of the target and as tall, or in one column and as wide or as tall."""

    def same(first: int, second: int) -> bool:
        return abs(first - second) <= _ALIGNED * min(step.size)

    def is_like(part: Box) -> bool:
        is_in_line = same(box.top, part.top) or same(box.left, part.left) or same(box.centre.x, part.centre.x)
        is_as_wide = same(box.left, part.left) and same(box.right, part.right)
        return not part.mostly_in(box) and (is_as_wide or (is_in_line and same(box.height, part.height)))

    return any(is_like(part.box) for part in parts)


def _is_between(target: Box, peers: list[Box]) -> bool:
    xs, ys = [peer.centre.x for peer in peers], [peer.centre.y for peer in peers]
    return (min(xs) < target.left and max(xs) > target.right) or (min(ys) < target.top and max(ys) > target.bottom)
