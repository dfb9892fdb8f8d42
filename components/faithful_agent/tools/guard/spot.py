"""A tap's surroundings: the words under it, in its row and around it, and what is drawn there."""

from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path

from PIL import Image

from faithful_agent.core.drawing import Drawing, drawing_at
from faithful_agent.core.elements import element_at, labels_in
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.ocr import Page, lies_on
from faithful_agent.core.steps import Element
from faithful_agent.tools.guard import labels

# Shares of the screen's shorter side.
_MARGIN = 0.015  # around a line, within which a tap is on it
_REACH = 0.04  # of a finger
_HALF_ROW = 0.06  # from a tap to a line of the same row
_HALF_FIELD = 0.15  # from a tap in one up to its heading
_HALF_ICON, _HALF_PICTURE = 0.13, 0.3  # from a tap on one down to its caption
_HALF_CARD = 0.5  # from a tap on its picture down to its title

_LARGER = 1.15  # a title, than the lines under it
_MOST_SEARCHED = 90  # the length of the lines that are read in search of a name, in their heights; it bounds the time


class Spot:
    """A tap's surroundings. Each part is read when it is first needed."""

    def __init__(self, tap: Point, image: Image.Image, elements: Sequence[Element], cache: Path | None) -> None:
        self.tap, self.image, self.elements, self._cache = tap, image, elements, cache
        self.size, self.unit = Size(*image.size), min(image.size)

    @cached_property
    def page(self) -> Page:
        return Page(self.image, self._cache)

    @cached_property
    def drawing(self) -> Drawing:
        """But for the words beside the tap."""
        near = [box for box in self.page.boxes if box.grown(round(_REACH * self.unit)).holds(self.tap)]
        return drawing_at(self.tap, self.image, [line.box for line in self._lettering(near)])

    @cached_property
    def _touched(self) -> list[Box]:
        """Of two lines within reach, one that holds the tap itself."""
        near = [box for box in self.page.boxes if box.grown(round(_MARGIN * self.unit)).holds(self.tap)]
        return [box for box in near if box.holds(self.tap)] or near

    def under(self, names: Sequence[str]) -> list[Element]:
        """OCR takes some icons for one letter or digit."""
        wants_a_number = any(name.isdigit() for name in names)
        return [
            line
            for line in self.page.read(self._touched)
            if is_lettering(line)
            or (wants_a_number and line.text.isdigit())
            or any(labels.is_part(line.text, name, is_quoted=True) for name in names)
        ]

    @property
    def is_illegible(self) -> bool:
        return any(box.width > 2 * box.height and not self.page.read([box]) for box in self._touched)

    @cached_property
    def row(self) -> list[Element]:
        """The lines that a tap beside them may mean: those at its height with no other in between."""
        reach, x = _HALF_ROW * self.unit, self.tap.x
        row = self._lettering([box for box in self.page.boxes if box.top - reach <= self.tap.y <= box.bottom + reach])

        def is_screened(line: Element) -> bool:
            way = line.box.union(Box(x, line.box.top, x, line.box.bottom))
            return any(other.box.mostly_in(way) for other in row if other != line)

        return [line for line in row if not is_screened(line)]

    @cached_property
    def caption(self) -> list[Element]:
        """The first line below the tap. The middle of an icon may be plain, but then its caption is centred."""
        (x, y), reach = self.tap, round(_HALF_ROW * self.unit)
        depth = _HALF_ICON if self.drawing == "nothing" else _HALF_PICTURE
        below = [
            box for box in self.page.boxes if box.overlaps(Box(x - reach, y, x + reach, y + int(depth * self.unit)))
        ]
        first = sorted((box for box in below if box not in self._touched), key=lambda box: box.top)
        first = first[: 2 if self.drawing == "picture" else 1]  # a tag may lie on the picture
        return self._lettering([box for box in first if self.drawing != "nothing" or self.is_caption(box)])

    def is_caption(self, box: Box) -> bool:
        return (
            abs(box.centre.x - self.tap.x) < 2 * _MARGIN * self.unit and box.top - self.tap.y < _HALF_ICON * self.unit
        )

    @cached_property
    def heading(self) -> list[Element]:
        """The last line above the tap, as a field has."""
        above = (box for box in self.page.boxes if 0 < self.tap.y - box.bottom <= _HALF_FIELD * self.unit)
        return self._lettering(sorted(above, key=lambda box: box.bottom)[-1:])

    def block(self, line: Element) -> list[Element]:
        """A line with those that touch it: a wrapped label, a title with its subtitle, or words that OCR has parted."""
        boxes = [line.box]
        for _ in range(2):
            span = reduce(Box.union, boxes).grown(line.box.height // 2)
            boxes = [box for box in self.page.boxes if box.overlaps(span)]
        return self.page.read(boxes)

    def control(self, under: Sequence[Element]) -> list[Element]:
        """The lines of the tapped element. One beside the tapped line may be another button in a merged node."""
        control = element_at(self.tap, self.elements, self.size)
        inside = (box for box in self.page.boxes if control and box.mostly_in(control))
        return self.page.read(box for box in inside if not any(are_level(box, line.box) for line in under))

    def title_of(self, value: Element) -> list[Element]:
        """A setting's row may show its value at the right, as in "Wi-Fi ... On"."""
        if value.box.right < 0.8 * self.size.width or labels.command(value.text) is not None:
            return []
        level = self._lettering([box for box in self.page.boxes if box != value.box and are_level(box, value.box)])
        is_title = len(level) == 1 and level[0].box.left < 0.2 * self.size.width
        return level if is_title and labels.command(level[0].text) is None else []

    def titles_over(self, line: Element) -> list[Element]:
        """The larger lines not far above a line and its block, as on a card."""
        height, top = max(each.box.height for each in self.block(line) or [line]), line.box.top
        above = (box for box in self.page.boxes if 0 < top - box.bottom < _HALF_PICTURE * self.unit)
        return self._lettering([box for box in above if box.height > _LARGER * height])

    def may_be_the_pictures_title(self, line: Element) -> bool:
        """Whether it is the first line below the tap, and a picture reaches most of the way down to it."""
        (x, y), top = self.tap, line.box.top
        between = [box for box in self.page.boxes if y < box.centre.y < top]
        if not 0 < top - y < _HALF_CARD * self.unit or any(box.width > 4 * box.height for box in between):
            return False
        return drawing_at(Point(x, (y + top) // 2), self.image) == "picture"

    def find(self, name: str) -> list[Element]:
        """The lines that say it, wherever they are, best first. Those that are shaped most like it are read."""
        length = sum(1 if char >= "\u3040" else 0.42 for char in name) + 0.5  # in heights
        shapes = {box: box.width / box.height for box in self.page.boxes}
        chosen, left = [], float(_MOST_SEARCHED)
        for box in sorted(shapes, key=lambda box: max(shapes[box] / length, length / shapes[box])):
            if (left := left - shapes[box] - 1) >= 0:
                chosen.append(box)
        found = [line for line in self.page.read(chosen) if labels.says(line.text, name)]
        return sorted(found, key=lambda line: not labels.is_just(line.text, name))

    @property
    def is_in_a_field(self) -> bool:
        """Whether an element says that this plain place takes taps: it has no label, or is large and has one."""
        holding = [each for each in self.elements if each.box.holds(self.tap)]
        field = min(holding, key=lambda each: each.box.area, default=None)
        if not field or not field.clickable:
            return False
        return len(labels_in(field.box, self.elements)) <= int(field.box.height > 2 * _HALF_FIELD * self.unit)

    @property
    def is_in_an_empty_field(self) -> bool:
        """Whether an element says so, and no words cover it. A field need have no outline."""
        fields = (each.box for each in self.elements if each.editable and each.box.holds(self.tap))
        return any(not self._lettering([box for box in self.page.boxes if lies_on(box, field)]) for field in fields)

    def _lettering(self, boxes: Sequence[Box]) -> list[Element]:
        return list(filter(is_lettering, self.page.read(boxes)))


def is_lettering(line: Element) -> bool:
    return sum(map(str.isalnum, line.text)) > 1


def are_level(first: Box, second: Box) -> bool:
    return first.top <= second.centre.y <= first.bottom
