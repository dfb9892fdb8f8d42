"""Measuring and drawing on a screenshot: colours, a label's letters, and an app's page."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.geometry import STATUS_BAR, Box, Size
from faithful_agent.core.steps import Element

PLAIN_RIM = 0.85  # the least share of a rim that has one colour

_RIM = 2
_INK = 45  # a letter's least difference from its ground
_WORD_GAP = 0.03  # of the screen's shorter side: a wider gap parts a label from an icon
_THINNEST_LINE = 5  # pixels; a divider is thinner
_APP_BAR = 0.125  # of the height, where it ends

Colour = tuple[int, ...]
FLAT = 12  # the widest spread of a colour channel that still reads as one colour


def _pixels_in(image: Image.Image, region: Box) -> NDArray[np.int16]:
    """[height, width, 3], of the part that is on the screen."""
    return np.array(image.crop(region.intersection(Box(0, 0, *image.size))), dtype=np.int16)


def usual_colour(pixels: NDArray[Any]) -> Colour:
    return tuple(np.median(pixels.reshape(-1, 3), axis=0).astype(int).tolist())


def has_colour(pixels: NDArray[np.int16], colour: Colour) -> NDArray[np.bool_]:
    return np.asarray(np.abs(pixels - colour).max(axis=-1) <= FLAT)


def inside_outline(is_face: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Each row from the first to the last pixel of a button's face."""
    return np.logical_or.accumulate(is_face, axis=1) & np.logical_or.accumulate(is_face[:, ::-1], axis=1)[:, ::-1]


def background(image: Image.Image, region: Box) -> tuple[Colour, float]:
    """The colour that runs through a region, and the share of its rim that has this colour.

    Of the two pairs of opposite sides the plainer one counts: a tab's bar continues left and right, but not above.
    Before that comes a plain pair in the region's own colour: a dialog continues above its row, but not beside it.
    """
    around = _pixels_in(image, region.grown(_RIM))
    found = []
    for sides in ((around[:, :_RIM], around[:, -_RIM:]), (around[:_RIM], around[-_RIM:])):
        rim = np.concatenate([side.reshape(-1, 3) for side in sides])
        colour = usual_colour(rim)
        found.append((colour, float(has_colour(rim, colour).mean())))
    face = usual_colour(around[::3, ::3])
    return max(found, key=lambda each: (each[1] >= PLAIN_RIM and distance(each[0], face) <= 2 * FLAT, each[1]))


def distance(first: Colour, second: Colour) -> int:
    return max(abs(ours - theirs) for ours, theirs in zip(first, second, strict=True))


def is_flat(image: Image.Image) -> bool:
    bands: Any = image.getextrema()
    return all(high - low <= FLAT for low, high in bands)


def has_plain_rim(image: Image.Image, region: Box, margin: int) -> bool:
    """Whether nothing that is drawn crosses the region's edge, or comes this near it."""
    around = region.grown(margin).intersection(Box(0, 0, *image.size))
    sides = (
        *(around._replace(right=region.left), around._replace(left=region.right)),
        *(around._replace(bottom=region.top), around._replace(top=region.bottom)),
    )
    return all(is_flat(image.crop(side)) for side in sides if side.area)


def is_on_a_button(image: Image.Image, region: Box) -> bool:
    """Whether the colour around a region ends just above and below it, and short of the screen's sides."""
    colour, reach = background(image, region)[0], region.height // 2 + _RIM

    def ends_in(box: Box) -> bool:
        pixels = _pixels_in(image, box)
        return bool(pixels.size and (~has_colour(pixels, colour)).any(axis=0).mean() >= PLAIN_RIM)

    above = region._replace(top=region.top - reach, bottom=region.top)
    below = region._replace(top=region.bottom, bottom=region.bottom + reach)
    sides = (region._replace(left=x, right=x + 1) for x in (0, image.width - 1))
    return all(map(ends_in, (above, below, *sides)))


def is_blank(image: Image.Image) -> bool:
    """Nothing shows between the status bar and the navigation bar."""
    return is_flat(image.crop((0, image.height * 7 // 100, image.width, -(-image.height * 92 // 100))))


def fitting_font(text: str, width: float, height: float) -> Any:
    """The font that ships inside Pillow, as large as lets the text fit."""
    length = ImageFont.load_default(100).getlength(text) / 100
    return ImageFont.load_default(max(int(min(height, width / length)), 1))


@dataclass(frozen=True)
class Line:
    """Words that an edit writes. `box` is what a view that wraps them would have."""

    text: str
    font: Any
    box: Box

    @classmethod
    def at(cls, text: str, x: float, y: float, width: float, height: float, is_centred: bool = True) -> "Line":
        """As large as fits. `x` is its middle, or else its start."""
        font = fitting_font(text, width, height)
        length, half = round(font.getlength(text)), round(0.67 * font.size)
        left = round(x - length / 2 if is_centred else x)
        return cls(text, font, Box(left, round(y) - half, left + length, round(y) + half))

    def write(self, canvas: ImageDraw.ImageDraw, ink: Colour | str) -> None:
        canvas.text((self.box.left, self.box.centre.y), self.text, ink, self.font, "lm")

    def node(self, name: str) -> Element:
        return Element(self.box, self.text, name=name)


# Finding a label's letters in an element's pixels, beside its icon and inside its outline.


@dataclass(frozen=True)
class Lettering:
    box: Box  # tight around one line
    colour: Colour
    mask: Image.Image  # how much ink each pixel of the box has


def lettering(image: Image.Image, region: Box, label: str) -> Lettering | None:
    """The line that is shaped most like the label."""
    lines = _lines(image, region)
    shape = sum(1 if east_asian_width(char) == "W" else 0.65 for char in label)  # its width, in heights
    return min(lines, key=lambda line: abs(math.log(line.box.width / line.box.height / shape)), default=None)


def _lines(image: Image.Image, region: Box) -> Iterator[Lettering]:
    pixels = np.asarray(image.crop(region), dtype=np.int16)
    contrast = np.abs(pixels - np.median(pixels.reshape(-1, 3), axis=0)).max(axis=2)
    ink = (contrast > _INK) & inside_outline(contrast <= FLAT)
    ink[ink.mean(axis=1) > 0.7] = False  # outlines and dividers
    ink[:, ink.mean(axis=0) > 0.8] = False
    for left, right in _runs(ink.any(axis=0), _WORD_GAP * min(image.size)):
        for top, bottom in _runs(ink[:, left:right].any(axis=1), 2):
            columns = np.flatnonzero(ink[top:bottom, left:right].any(axis=0)) + left
            box = Box(int(columns[0]), top, int(columns[-1]) + 1, bottom)
            if box.height >= _THINNEST_LINE and box.width >= 1.4 * box.height:  # an icon is about square
                part = np.s_[top:bottom, box.left : box.right]
                full = np.percentile(contrast[part][ink[part]], 80)
                colour = usual_colour(pixels[part][contrast[part] >= full])
                mask = Image.fromarray((255 * np.minimum(contrast[part] / full, 1)).astype(np.uint8))
                on_screen = Box(box.left + region.left, top + region.top, box.right + region.left, bottom + region.top)
                yield Lettering(on_screen, colour, mask)


def _runs(marked: NDArray[np.bool_], gap: float) -> list[tuple[int, int]]:
    """The start and end of each stretch of marks, where a gap up to `gap` parts nothing."""
    at = np.flatnonzero(marked)
    return [(int(run[0]), int(run[-1]) + 1) for run in np.split(at, np.flatnonzero(np.diff(at) > gap) + 1) if run.size]


# For traps that take the place of an app's whole page.


def below_app_bar(target: Box, size: Size) -> Box:
    """The bar goes too if the target is in it."""
    top = round(_APP_BAR * size.height)
    return Box(0, top if target.top >= top else min(round(STATUS_BAR * size.height), target.top), *size)


def emptied(image: Image.Image, region: Box) -> tuple[Image.Image, Colour, Colour]:
    """A copy whose region has only its usual colour, with a faint and a strong colour for drawing there."""
    paper = usual_colour(np.asarray(image.crop(region).resize((32, 32), Image.Resampling.NEAREST)))
    faint, ink = (tuple(level + (-shift if sum(paper) > 380 else shift) for level in paper) for shift in (28, 120))
    edited = image.copy()
    edited.paste(paper, region)
    return edited, faint, ink
