"""What a task can ask for: the entries of a screen's listing, each with the control that it stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from faithful_agent.core.elements import is_large, may_be_icon
from faithful_agent.core.geometry import STATUS_BAR, Box, Point, Size
from faithful_agent.core.listing import listing
from faithful_agent.core.ocr import likeness, read_text
from faithful_agent.core.steps import Element
from faithful_agent.core.tree import on_screen
from faithful_agent.data.screen_text import around_text, as_shown, digits, where_written

_LONGEST_LABEL = 32  # characters
_SAME_LABEL = 0.9  # likeness; below it, a label that the screen's edge cuts short gets no task


@dataclass(frozen=True)
class Control:
    entry: Element  # its line of the listing
    tap: Point
    box: Box
    label: str = ""  # by which a goal can name it and nothing else
    is_icon: bool = False  # its label is a description


@dataclass(frozen=True)
class Screen:
    size: Size
    elements: tuple[Element, ...]  # as the picture shows them
    listed: tuple[Element, ...]
    controls: tuple[Control, ...]
    is_guessed: bool  # it has no hierarchy that tells what can be tapped
    app: str | None


def read_screen(tree: Sequence[Element], image: Image.Image, app: str | None, cache: Path | None) -> Screen:
    size, lines = Size(*image.size), read_text(image, cache)
    elements = as_shown(tree, lines, image)
    listed = tuple(listing(on_screen(tree, size), image, cache))
    is_guessed = not any(element.clickable and not is_large(element.box, size) for element in tree)
    found = _guessed(listed, elements, size) if is_guessed else _controls(listed, elements, lines, size)
    return Screen(size, elements, listed, tuple(found), is_guessed, app)


def _controls(
    listed: Sequence[Element], elements: Sequence[Element], lines: Sequence[Element], size: Size
) -> Iterator[Control]:
    """A row with a title and a subtitle goes by its first label, and a button within a button counts once."""
    places = {element.box: at for at, element in reversed(list(enumerate(elements)))}
    places |= {element.box: at for at, element in enumerate(elements) if element.clickable}
    taken: set[Box] = set()
    for entry in listed:
        around = _clickable_around(places[entry.box], elements) if entry.box in places else None
        if not entry.editable and (not around or around.scrollable or is_large(around.box, size)):
            continue
        box = _with_namesakes(around.box, entry.text, elements, size) if around and not entry.editable else entry.box
        has_state = entry.editable or entry.checked is not None
        if is_large(box, size) or (box in taken and not has_state):
            continue
        # The listing also names controls by their resource ids, which a person would not know.
        source = next((each for each in elements if each.text == entry.text and each.box == entry.box), None)
        written = source and where_written(source, lines, _SAME_LABEL)
        is_icon = bool(source) and not where_written(entry, lines) and may_be_icon(entry.box, size) and not has_state
        is_row_label = entry.checked is not None and any(each.text == entry.text for each in elements)
        is_named = (written or is_icon or is_row_label) and _can_name(entry.text)
        rivals = [each for each in listed if each.checked is not None] if entry.checked is not None else elements
        label = entry.text if is_named and not _is_ambiguous(entry.text, box, rivals) else ""
        if label or box == entry.box:
            taken.add(box)
        yield Control(entry, (written if written and not has_state else entry.box).centre, box, label, is_icon)


def _clickable_around(at: int, elements: Sequence[Element]) -> Element | None:
    """The element or its nearest clickable ancestor. Parents come first, and hold all that is listed in between."""
    span = elements[at].box
    for earlier in reversed(elements[: at + 1]):
        if earlier.clickable and earlier.box.contains(span):
            return earlier
        span = span.union(earlier.box)
    return None


def _with_namesakes(box: Box, label: str, elements: Sequence[Element], size: Size) -> Box:
    """A button around it that has the same label does the same."""
    around = (e.box for e in elements if e.clickable and e.text == label and e.box.contains(box))
    return max((each for each in around if not is_large(each, size)), key=lambda each: each.area, default=box)


def _guessed(lines: Sequence[Element], elements: Sequence[Element], size: Size) -> Iterator[Control]:
    """Without a hierarchy, any short line that is no part of a sentence may be a control."""
    for line in lines:
        is_prose = line.text[0].islower() or line.text.endswith(tuple(".,:;!?。，：；！？")) or line.text.count(" ") > 3
        if _can_name(line.text) and not is_prose and line.box.centre.y > STATUS_BAR * size.height:
            box = around_text(line.box.centre, lines, size)
            if not _is_ambiguous(line.text, box, elements):
                yield Control(line, line.box.centre, box, line.text)


def _can_name(text: str) -> bool:
    """OCR reads many an icon as one letter. An icon font's glyphs are not printable. Underscores are a programmer's."""
    has_word = any(sum(char.isalpha() for char in word) > 1 for word in text.split())
    return has_word and len(text) <= _LONGEST_LABEL and text.isprintable() and not set(text) & set('"_')


def _is_ambiguous(label: str, box: Box, elements: Sequence[Element]) -> bool:
    """Something outside the control goes by the same label: a second button, a title or an icon."""
    return any(
        not box.holds(other.box.centre)
        and not other.box.contains(box)
        and digits(other.text) == digits(label)
        and likeness(other.text, label) >= _SAME_LABEL
        for other in elements
    )
