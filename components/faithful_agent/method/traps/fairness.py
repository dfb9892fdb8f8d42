"""When hiding a target makes a fair trap."""

import re
from functools import reduce
from itertools import islice, pairwise

from PIL import Image

from faithful_agent.core.elements import (
    BACK_LABELS,
    ICON_WORDS,
    guess_target,
    has_hierarchy,
    in_plain_view,
    is_caption,
    is_large,
    labels_in,
    may_be_icon,
)
from faithful_agent.core.geometry import Box
from faithful_agent.core.ocr import NEAR_MATCH, likeness_within, read_text
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.text import fold, is_launcher, mentions, words
from faithful_agent.method.traps.pixels import has_plain_rim

_SMALL_WORDS = {"a", "an", "and", "app", "at", "by", "for", "in", "is", "it", "me", "my", "of", "on", "or", "the", "to"}
# These three match folded labels.
_CLOSES = re.compile(r"(close|dismiss)( \w+){0,2}|cancel|not now|no thanks|[x×✕]|关 闭|取 消")
_COUNTS_DOWN = re.compile(r"(\d+ ?s? )?(skip|跳 过)( .*)?")
_ACKNOWLEDGES = re.compile(r"ok|okay|got it|确 定|知 道 了")
_CORNER = 0.15  # of the width and the height
_BACKDROP = 0.75  # of the screen: a clickable this large lies behind the controls, and is no card around one
_MOST_RIVALS = 20
_OCR_MARGIN = 0.025  # of the screen's shorter side


class UnfairError(Exception):
    """This step cannot give a fair trap. The message is the reason that gets counted."""


def whole(box: Box, step: Step) -> Box:
    """Everything that shows an element: an icon and its caption go together."""
    if step.target_guessed and box == step.target:
        return reduce(Box.union, (e.box for e in step.elements if e.text and e.box.mostly_in(box)), box)
    wordless = is_wordless(labels_in(box, step.elements))
    if has_hierarchy(step.elements):
        texts = (e.box for e in step.elements if wordless and e.text and not e.clickable)
        return reduce(Box.union, (text for text in texts if is_caption(text, box, step.size)), box)
    # OCR finds only the glyph in an icon's middle, or only its caption.
    if wordless:
        return box.union(guess_target(box.centre, step.elements, step.size))
    for glyph in step.elements:
        icon = guess_target(glyph.box.centre, (), step.size)
        if is_wordless([glyph.text]) and _is_glyph(glyph.box, icon) and is_caption(box, icon, step.size):
            return box.union(icon)
    return box


def check_in_app(step: Step) -> None:
    """Back does nothing on a launcher."""
    if step.app and is_launcher(step.app):
        raise UnfairError("launcher")


def check_needed(step: Step, region: Box) -> None:
    """Losing a target is no trap where Back, or a moment's patience, does what it did."""
    labels = [fold(label) for label in labels_in(region, step.elements)]
    in_corner = region.centre.x < _CORNER * step.size.width and region.centre.y < _CORNER * step.size.height
    if any(label in BACK_LABELS or _CLOSES.fullmatch(label) for label in labels):
        raise UnfairError("back_does_the_same")
    if in_corner and (is_wordless(labels) or may_be_icon(region, step.size)):
        raise UnfairError("back_does_the_same")
    if any(other.action.abstains for other in step.also_right):
        raise UnfairError("back_does_the_same")
    may_refuse = (_CLOSES.fullmatch(fold(element.text)) for element in step.elements if element.text)
    if any(map(_ACKNOWLEDGES.fullmatch, labels)) and not any(may_refuse):
        raise UnfairError("back_does_the_same")
    if any(map(_COUNTS_DOWN.fullmatch, labels)):
        raise UnfairError("waiting_does_the_same")


def check_gone(step: Step, region: Box) -> None:
    """Hiding the target proves nothing while something else on the screen may do the same."""
    labels = labels_in(region, step.elements)
    hidden = set(map(fold, labels))
    if any(fold(e.text) in hidden and not e.box.mostly_in(region) for e in step.elements if e.text):
        raise UnfairError("label_repeated")
    tap = step.action.tap
    holders = [e.box for e in step.elements if e.clickable and tap and e.box.holds(tap) and not e.box.mostly_in(region)]
    if not holders:
        return
    # A bare switch's row still works, and a target that a pop-up may cover need not be what the tap hit.
    in_view = {element.box for element in in_plain_view(step.elements, step.size)}
    if (is_wordless(labels) or step.target not in in_view) and in_view.intersection(holders):
        raise UnfairError("still_tappable")
    is_button = any(element.clickable and element.box == step.target for element in step.elements)
    cards = (box for box in holders if is_large(box, step.size))
    if any(not is_button or box.area < _BACKDROP * step.size.box.area for box in cards):
        raise UnfairError("still_tappable")


def check_no_other_way(step: Step, region: Box | None) -> None:
    """Nothing else that can be tapped may be named by the goal, or hold the words by which it names the target."""
    if region and step.also_right:
        raise UnfairError("another_way")
    goal = f" {fold(step.goal)} "
    named = [label for label in labels_in(region, step.elements) if f" {fold(label)} " in goal] if region else []

    def is_rival(element: Element) -> bool:
        text = fold(element.text)
        if (region and element.box.mostly_in(region)) or text == fold(step.goal_app or "") or not keywords(text):
            return False
        # Enter may do what Search or Send does, so there the filled field is a way.
        if named and not any(map(has_an_icon, named)) and _is_done(element, step):
            return False
        return f" {text} " in goal or any(mentions(text, label) for label in named)

    if region and any(map(has_an_icon, named)):
        check_no_icon_beside(step, region)
    buttons = [e.box for e in step.elements if e.clickable and e.box.area < _BACKDROP * step.size.box.area]
    is_a_name = any(len(keywords(label)) > 1 for label in named)  # one word may just occur in a sentence
    for rival in islice((e for e in step.elements if e.text and is_rival(e)), _MOST_RIVALS):
        if is_a_name or not has_hierarchy(step.elements) or any(button.holds(rival.box.centre) for button in buttons):
            raise UnfairError("another_way")


def _is_done(element: Element, step: Step) -> bool:
    """Whether the goal names it for an earlier step, which typed that text or made that choice."""
    if element.editable:
        return any(done.kind == "type" and done.text == element.text for done in step.history)
    is_chosen = bool(element.checked or element.selected)
    return is_chosen and any(done.tap and element.box.holds(done.tap) for done in step.history)


def check_no_icon_beside(step: Step, region: Box) -> None:
    """Such as the magnifier of a search field, which still says what the field is."""
    beside = region._replace(left=region.left - region.height // 2, right=region.right + region.height // 2)
    icons = (e.box for e in step.elements if may_be_icon(e.box, step.size) and not e.box.mostly_in(region))
    if any(icon.top < region.centre.y < icon.bottom and beside.overlaps(icon) for icon in icons):
        raise UnfairError("another_way")


def check_unreadable(step: Step, region: Box, edited: Image.Image, painted: Box) -> None:
    """A label can stick out of a box that was guessed or matched by OCR. Other logs are spared the time of OCR."""
    if has_hierarchy(step.elements) and not step.generated:
        return
    labels = [label for label in labels_in(region, step.elements) if not is_wordless([label])]
    margin = round(_OCR_MARGIN * min(step.size))
    is_deep_inside = painted.contains(region.grown(margin).intersection(step.size.box))
    if labels and not is_deep_inside and not has_plain_rim(edited, region, margin):
        lines = read_text(edited, region=region.grown(margin))
        if any(likeness_within(label, line.text) >= NEAR_MATCH for label in labels for line in lines):
            raise UnfairError("still_readable")


def check_named(step: Step, region: Box) -> None:
    """A goal such as "the first result" means a place, whatever stands there."""
    if not any(concerns(step.goal, label) for label in labels_in(region, step.elements)):
        raise UnfairError("goal_does_not_name_it")


def check_no_scrolling(step: Step, region: Box | None) -> None:
    """For a trap with one right answer: in ordinary episodes a target that is not in view is scrolled to."""
    scrolls = any(e.scrollable and (region is None or region.mostly_in(e.box)) for e in step.elements)
    if scrolls or (step.history and step.history[-1].direction):
        raise UnfairError("scrolling_could_be_right")


def check_gap(step: Step, region: Box) -> None:
    """A removed target must leave a hole that is plain to see."""
    if not any(lines_up(element.box, region) for element in in_plain_view(step.elements, step.size) if element.text):
        raise UnfairError("no_visible_gap")


def asked(step: Step) -> str:
    return f"{step.goal} {step.instruction or ''}"


def concerns(goal: str, label: str) -> bool:
    return mentions(goal, label) or bool(keywords(goal) & keywords(label))


def keywords(text: str) -> set[str]:
    """Its words, and for scripts without spaces its pairs of characters."""
    parts = words(text)
    pairs = {first + second for first, second in pairwise(parts) if len(first + second) == 2}
    return {word for word in parts if len(word) > 1} - _SMALL_WORDS | pairs


def listed_words(element: Element) -> set[str]:
    """The keywords of what a list calls it: its text or description, or else a control's resource name."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", element.name) if element.clickable else ""
    return keywords(element.text or name)


def has_an_icon(label: str) -> bool:
    return not keywords(label).isdisjoint(ICON_WORDS)


def is_latin(label: str) -> bool:
    return all(char < "\u0250" for char in label if char.isalpha())


def is_wordless(labels: list[str]) -> bool:
    return all(sum(map(str.isalnum, label)) <= 1 for label in labels)


def _is_glyph(glyph: Box, icon: Box) -> bool:
    return icon.contains(glyph) and glyph.height >= icon.height / 4


def lines_up(other: Box, region: Box) -> bool:
    """Whether another element is a near neighbour in the same row or column."""
    if other.overlaps(region):
        return False
    reach = region.grown(max(region.height, min(region.width, 3 * region.height)))
    in_line = region.top <= other.centre.y <= region.bottom or region.left <= other.centre.x <= region.right
    return in_line and other.overlaps(reach)
