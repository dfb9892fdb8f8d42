"""The list of a screen that a prompt holds: a tree's controls that the picture bears out, and the text that it lacks.

A tree keeps what a drawer or a toast covers, so a model that read it unchecked would tap blind. Checkpoints learn
what is listed, and in which order.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, dropwhile
from pathlib import Path

from PIL import Image

from faithful_agent.core.drawing import drawing_at, is_plain
from faithful_agent.core.elements import has_hierarchy, is_large, may_be_icon
from faithful_agent.core.geometry import STATUS_BAR, Box, Size
from faithful_agent.core.ocr import NEAR_MATCH, can_read, lies_on, likeness_within, read_text
from faithful_agent.core.steps import Element
from faithful_agent.core.text import fold, one_line

MAX_ENTRIES, MAX_LABEL, MAX_CHARACTERS = 56, 40, 900
UNNAMED = "icon"

_MOST_READ = 400  # elements, each of which is compared with all others
_LONGEST_COMPARED = 200  # characters
_WIDEST_PICTURE = 2.5  # in heights. A wider element in which no word can be read has lost its words
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
# What programmers put into a resource id besides its meaning.
_WIDGETS = {
    *("action", "button", "container", "icon", "image", "item", "layout", "text", "view", "widget"),
    *("btn", "et", "ib", "ic", "id", "img", "iv", "ll", "rl", "tv"),
}


def listing(elements: Sequence[Element], image: Image.Image, cache: Path | None = None) -> list[Element]:
    """In reading order, each with its label as `text`. Without a tree, the lines that OCR reads."""
    size, lines = Size(*image.size), read_text(image, cache)
    entries = _entries(elements, size) if has_hierarchy(elements) else []
    shown = [entry for entry in entries if _is_borne_out(entry, elements, lines, image)]
    unlisted = [line for line in lines if _is_words(line) and not any(_accounts_for(each, line) for each in shown)]
    return _bounded([*(entry for entry, _ in shown), *unlisted], size)


def controls(elements: Sequence[Element], size: Size) -> list[Element]:
    """The same list, with no look at the picture."""
    return _bounded([entry for entry, _ in _entries(elements, size)], size)


def scroller(elements: Sequence[Element], size: Size) -> list[Element]:
    """The entry with which a prompt ends its list if the page scrolls. It is no control, so `listing` lacks it."""
    pages = [each.box.intersection(size.box) for each in elements if each.scrollable]
    largest = max(pages, key=lambda box: box.area, default=None)
    return [Element(largest, "page", scrollable=True)] if largest and is_large(largest, size) else []


_Entry = tuple[Element, bool]  # and whether the label is the element's own text, which the picture may show


def _entries(elements: Sequence[Element], size: Size) -> list[_Entry]:
    clipped = (replace(each, box=each.box.intersection(size.box), text=one_line(each.text)) for each in elements)
    tree = [each for each in clipped if each.box.area and (each.text or _is_control(each) or each.selected)]
    tree = [each for each in tree[:_MOST_READ] if each.editable or not (each.scrollable or is_large(each.box, size))]
    labels = list(filter(_has_label, tree))
    entries = {label: _with_state(label, tree) for label in labels if not _is_repeated(label, labels)}
    bare = list(_bare_controls(tree, labels))
    for at, control in enumerate(bare):
        if control.checked is not None and (label := _label_beside(control, list(entries))):
            bare[at] = replace(control, text=label.text)
            if not control.clickable:  # its row is the control, and one line says it all
                del entries[label]
    return [*((entry, True) for entry in entries.values()), *((control, False) for control in bare)]


def _is_control(element: Element) -> bool:
    return element.clickable or element.editable or element.checked is not None


def _has_label(element: Element) -> bool:
    """A calculator's "+" is one. An icon font's glyph is not, nor a switch's word for its state."""
    if element.checked is not None and fold(element.text) in ("on", "off"):
        return False
    is_sign = _is_control(element) and bool(element.text) and element.text.isprintable()
    return is_sign or any(map(str.isalnum, element.text))


def _is_repeated(label: Element, labels: Sequence[Element]) -> bool:
    """A button's description is often the text inside it."""
    inner = (each for each in labels if each.box != label.box and label.box.contains(each.box))
    return not label.editable and any(fold(each.text) == fold(label.text) for each in inner)


def _with_state(label: Element, tree: Sequence[Element]) -> Element:
    """A tab or a chip may hold the state, and its child the words."""
    holders = [each for each in tree if each.box.contains(label.box)]
    checked = label.checked if label.checked is not None else next((e.checked for e in holders if e.checked), None)
    return replace(
        label,
        clickable=any(each.clickable for each in holders),
        checked=checked,
        selected=any(each.selected for each in holders),
    )


def _bare_controls(tree: Sequence[Element], labels: Sequence[Element]) -> Iterator[Element]:
    """Those with no words in them, named by their resource ids. Of several that nest, the innermost."""
    bare = [each for each in tree if _is_control(each) and each not in labels]
    for control in bare:
        inner = (each for each in (*labels, *bare) if each is not control and control.box.contains(each.box))
        if control.editable or not any(each.box != control.box or each in labels for each in inner):
            words = [word for word in map(str.lower, _NAME_PARTS.findall(control.name)) if word not in _WIDGETS]
            yield replace(control, text=" ".join(words[:4]) or UNNAMED)


def _label_beside(switch: Element, labels: Sequence[Element]) -> Element | None:
    """The first line of the text at its height."""
    reach = switch.box.grown(switch.box.height // 4)
    beside = [each for each in labels if reach.top <= each.box.centre.y <= reach.bottom and each.checked is None]
    return min(beside, key=lambda each: (each.box.top, abs(each.box.centre.x - switch.box.centre.x)), default=None)


def _is_borne_out(entry: _Entry, tree: Sequence[Element], lines: Sequence[Element], image: Image.Image) -> bool:
    """Its words stand in its place; or else a drawing does, and no other words. An empty field may be blank."""
    (element, is_own), size = entry, Size(*image.size)
    there = [line for line in lines if lies_on(line.box, element.box)]
    if is_own and _says(element, there):
        return True
    if _lies_under_another(element.box, tree, size):
        return False
    if element.editable and (element.focused or not is_own):
        return True
    if is_plain(image.crop(element.box)):
        return False
    if is_own and not can_read(element.text):
        return True
    words = [line for line in there if _is_words(line)]
    if element.checked is not None or may_be_icon(element.box, size):
        is_drawn = element.checked is not None or drawing_at(element.box.centre, image) != "nothing"
        return is_drawn and all(element.box.grown(element.box.height // 4).contains(line.box) for line in words)
    return not words and (not is_own or element.described or element.box.width <= _WIDEST_PICTURE * element.box.height)


def _lies_under_another(box: Box, tree: Sequence[Element], size: Size) -> bool:
    """A later node is drawn over an earlier one. Those that follow it at once and lie within it are its children."""
    at = next((at for at, each in enumerate(tree) if each.box == box and (each.text or _is_control(each))), len(tree))
    later = dropwhile(lambda each: box.contains(each.box), tree[at + 1 :])
    return any(each.clickable and box.mostly_in(each.box) and 2 * each.box.area < size.box.area for each in later)


def _says(label: Element, lines: Sequence[Element]) -> bool:
    """OCR may join a label with its neighbours, and the screen may cut it short."""
    text, read = label.text[:_LONGEST_COMPARED], " ".join(line.text for line in lines)[:_LONGEST_COMPARED]
    pairs = [(text, read), *((line.text, text) for line in lines if _is_words(line))]
    return bool(lines) and any(likeness_within(*pair) >= NEAR_MATCH for pair in pairs)


def _is_words(line: Element) -> bool:
    """OCR reads many an icon as a letter or two."""
    return sum(map(str.isalnum, line.text)) > (2 if line.text.isascii() and not line.text.isupper() else 1)


def _accounts_for(entry: _Entry, line: Element) -> bool:
    element, is_own = entry
    return is_own and lies_on(line.box, element.box) and (not can_read(element.text) or _says(element, [line]))


def _bounded(entries: Sequence[Element], size: Size) -> list[Element]:
    """On a crowded screen the longest labels go, which are prose, and of those first what cannot be tapped."""
    in_app = {(each.text, each.box): each for each in entries if each.box.bottom > STATUS_BAR * size.height}.values()
    ranked = sorted(in_app, key=lambda each: len(each.text) * (1 if _is_control(each) else 2))[:MAX_ENTRIES]
    cut = [replace(each, text=_shortened(each.text)) for each in ranked]
    totals = accumulate(len(each.text) for each in cut)
    return _in_reading_order([each for each, total in zip(cut, totals, strict=True) if total <= MAX_CHARACTERS])


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_LABEL else text[: MAX_LABEL + 1].rsplit(" ", 1)[0][:MAX_LABEL]


def _in_reading_order(entries: Sequence[Element]) -> list[Element]:
    """Entries whose centres lie within the half height of a row's first one make a row."""
    rows: list[list[Element]] = []
    for entry in sorted(entries, key=lambda each: (each.box.centre.y, each.box.left)):
        if rows and _is_level(rows[-1][0].box, entry.box):
            rows[-1].append(entry)
        else:
            rows.append([entry])
    return [entry for row in rows for entry in sorted(row, key=lambda each: each.box.centre.x)]


def _is_level(first: Box, second: Box) -> bool:
    return 2 * abs(first.centre.y - second.centre.y) <= min(first.height, second.height)
