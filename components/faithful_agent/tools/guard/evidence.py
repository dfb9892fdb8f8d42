"""Whether a screen shows a name at a tap. The picture decides; elements only tell where controls and icons are."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np
from PIL import Image

from faithful_agent.core.elements import element_at
from faithful_agent.core.geometry import Box, Point, Size, square
from faithful_agent.core.ocr import NEAR_MATCH, can_read, likeness_within
from faithful_agent.core.steps import Element
from faithful_agent.core.text import words
from faithful_agent.tools.guard.names import Name

Finding = Literal["confirmed", "unchecked", "absent", "elsewhere"]

# Shares of the screen's shorter side.
_MARGIN = 0.015  # around a line, within which a tap is on it
_HALF_ROW = 0.06  # from a tap to a line of the same row
_HALF_FIELD = 0.15  # from a tap in one up to its heading
_HALF_ICON, _HALF_PICTURE = 0.11, 0.3  # from a tap on one down to its caption

_ICON_WORDS = {
    *words("search find menu more options settings back up home close add new create edit delete remove clear share"),
    *words("refresh play pause next previous send filter sort profile account favorite like cart call camera download"),
    *["搜索", "菜单", "更多", "设置", "返回", "关闭", "添加", "编辑", "删除", "分享", "播放"],
}


def look_for(
    name: Name, tap: Point, image: Image.Image, lines: Sequence[Element], elements: Sequence[Element]
) -> tuple[Finding, str]:
    """What the screen says of the name, and why. `lines` are OCR's."""
    size, label = Size(*image.size), f'"{name.text}"'
    lines = [line for line in lines if sum(map(str.isalnum, line.text)) > 1]  # OCR takes some icons for one letter
    under = [line for line in lines if line.box.grown(round(_MARGIN * min(size))).holds(tap)]
    drawing = None if under else drawing_at(tap, image)
    control = element_at(tap, elements, size)
    near = under or _in_row(tap, lines, size) + _caption(tap, lines, size, is_drawn=drawing != "nothing")
    blocks = [_block(line, lines) for line in near]
    blocks.append([line for line in lines if control and line.box.mostly_in(control)])

    if any(_says(block, name) for block in blocks):
        return "confirmed", f"{label} is at the tap"
    if not can_read(name.text):
        return "unchecked", f"OCR cannot read the script of {label}"
    if any(_is_part(line.text, name) for block in blocks for line in block):
        return "unchecked", f"a part of {label} is at the tap"
    if lines and _is_translated(name, under or lines):
        return "unchecked", f"{label} is in another script than the screen"
    if drawing == "nothing" and any(_says(_block(line, lines), name) for line in _heading(tap, lines, size)):
        return "unchecked", f"{label} may be the heading of an empty field at the tap"
    if drawing == "icon" or (drawing == "picture" and _may_name_a_picture(name, tap, elements)):
        return "unchecked", f"{label} may be the name of an icon or a picture"
    if other := next((block for line in lines if _says(block := _block(line, lines), name)), None):
        x, y = next((line for line in other if _says([line], name)), other[0]).box.centre
        return "elsewhere", f"{label} is at {x}, {y} and not at the tap"
    return "absent", f"{label} is not on the screen"


def _says(block: Sequence[Element], name: Name) -> bool:
    """Digits must agree, since they are all that tells "Alarm 1" from "Alarm 2"."""
    text = " ".join(line.text for line in block)
    has_digits = set(re.findall(r"\d+", name.text)) <= set(re.findall(r"\d+", text))
    return has_digits and likeness_within(name.text, text) >= NEAR_MATCH


def _is_part(text: str, name: Name) -> bool:
    """A screen cuts a long label short, and an unquoted name may run on, as in "the Nike brand"."""
    shown, named = "".join(words(text)), "".join(words(name.text))
    if len(shown) > 3 and named.startswith(shown):
        return True
    if name.is_exact or re.search(r"\d", name.text):
        return False
    return any(len(word) > 2 and likeness_within(word, text) >= NEAR_MATCH for word in words(name.text))


def _is_translated(name: Name, lines: Sequence[Element]) -> bool:
    """An agent that thinks in English may call 设置 "Settings"."""

    def is_cjk(text: str) -> bool:
        return any(char.isalpha() and char >= "\u3040" for char in text)

    return 2 * sum(is_cjk(line.text) != is_cjk(name.text) for line in lines) > len(lines)


def _may_name_a_picture(name: Name, tap: Point, elements: Sequence[Element]) -> bool:
    """An icon may lie on a photograph. A wide element's text is lettering, which OCR would read if it were in view."""
    described = (each for each in elements if each.box.holds(tap) and _says([each], name))
    if any(max(each.box.width, each.box.height) <= 2 * min(each.box.width, each.box.height) for each in described):
        return True
    return not _ICON_WORDS.isdisjoint([name.text, *words(name.text)])


def _in_row(tap: Point, lines: Sequence[Element], size: Size) -> list[Element]:
    """The lines that a tap beside them may mean: those at its height with no other in between."""
    reach = _HALF_ROW * min(size)
    row = [line for line in lines if line.box.top - reach <= tap.y <= line.box.bottom + reach]

    def is_screened(line: Element) -> bool:
        way = line.box.union(Box(tap.x, line.box.top, tap.x, line.box.bottom))
        return any(other.box.mostly_in(way) for other in row if other != line)

    return [line for line in row if not is_screened(line)]


def _caption(tap: Point, lines: Sequence[Element], size: Size, is_drawn: bool) -> list[Element]:
    """The first line below the tap. The middle of an icon may be plain."""
    reach = round(_HALF_ROW * min(size))
    below = Box(
        tap.x - reach, tap.y, tap.x + reach, tap.y + round((_HALF_PICTURE if is_drawn else _HALF_ICON) * min(size))
    )
    return sorted((line for line in lines if line.box.overlaps(below)), key=lambda line: line.box.top)[:1]


def _heading(tap: Point, lines: Sequence[Element], size: Size) -> list[Element]:
    """The last line above a tap that has none at its own height."""
    if any(line.box.top <= tap.y <= line.box.bottom for line in lines):
        return []
    above = (line for line in lines if 0 < tap.y - line.box.bottom <= _HALF_FIELD * min(size))
    return sorted(above, key=lambda line: line.box.bottom)[-1:]


def _block(line: Element, lines: Sequence[Element]) -> list[Element]:
    """A line with those that touch it: a wrapped label, a title with its subtitle, or words that OCR has parted."""
    block = [line]
    for _ in range(2):
        span = reduce(Box.union, (each.box for each in block)).grown(line.box.height // 2)
        block = [each for each in lines if each.box.overlaps(span)]
    return block


# What is drawn at a tap where OCR reads nothing. An icon may go by any name, and an empty place by none.

Drawing = Literal["nothing", "icon", "picture"]

# Lengths are shares of the screen's shorter side, which is about 400 dp.
_REACH = 0.04  # from a tap to the icon that it means
_GAP = 0.012  # between the strokes of one icon
_LARGEST_ICON = 0.2
_EDGE = 24  # of 255, between neighbouring pixels; shadows, gradients and JPEG's noise stay below it


def drawing_at(tap: Point, image: Image.Image) -> Drawing:
    """A box grows from the tap until it has plain ground all round. An icon is what ends up small."""
    unit = min(image.size)
    window = square(tap, 2 * (_LARGEST_ICON + _REACH) * unit).intersection(Size(*image.size).box)
    pixels = np.asarray(image.crop(window), dtype=np.int16)
    steps = (np.diff(pixels, axis=axis, prepend=pixels.take([0], axis)) for axis in (0, 1))
    edges = np.any([np.abs(step).max(axis=2) > _EDGE for step in steps], axis=0)

    def drawn_in(box: Box) -> Box | None:
        left, top = max(box.left, 0), max(box.top, 0)
        rows, columns = np.nonzero(edges[top : box.bottom, left : box.right])
        if not len(rows):
            return None
        return Box(left + columns.min(), top + rows.min(), left + columns.max() + 1, top + rows.max() + 1)

    drawn = drawn_in(square(Point(tap.x - window.left, tap.y - window.top), 2 * _REACH * unit))
    if drawn is None:
        return "nothing"
    while (grown := drawn_in(drawn.grown(max(round(_GAP * unit), 1)))) and grown != drawn:
        drawn = grown
    return "icon" if max(drawn.width, drawn.height) <= _LARGEST_ICON * unit else "picture"
