"""What pixels alone tell: whether anything is drawn at a tap, and whether a screen has changed. Pictures are RGB."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faithful_agent.core.geometry import STATUS_BAR, Box, Point, Size, square

Drawing = Literal["nothing", "icon", "picture"]

STILL = 0.01  # the share of a screen that may change while it stays the same page, as by a countdown

_NOISE = 24  # of 255; shadows, gradients and JPEG's noise stay below it

# Lengths are shares of the screen's shorter side, which is about 400 dp.
_REACH = 0.04  # from a tap to the icon that it means
_GAP = 0.012  # between the strokes of one icon
_LARGEST_ICON = 0.2
_HALF_ROW = 0.06
_RIM = 0.02  # at the left and the right, where scroll bars come and go

# Screens are compared small: enough pixels to show one digit's change, and few enough to even out JPEG's noise.
_COMPARED_SIDE, _LONGEST_COMPARED = 270, 10_000
_CURSOR_WIDTH, _CURSOR_HEIGHT = 4, 10  # in those pixels, at most and at least
_SURROUNDINGS = (0.15, 0.05)  # from a tap, across and down
_CHANGED_INK = 0.35  # the share of what is drawn there from which it is something else


def drawing_at(tap: Point, image: Image.Image, ignored: Iterable[Box] = ()) -> Drawing:
    """What is within a finger's reach. A box grows until it has plain ground all round; an icon ends up small."""
    unit = min(image.size)
    window = square(tap, 2 * (_LARGEST_ICON + _REACH) * unit + 2).intersection(Size(*image.size).box)
    edges = _edges(np.asarray(image.crop(window), dtype=np.int16))
    for box in (box.intersection(window) for box in ignored if box.overlaps(window)):
        edges[box.top - window.top : box.bottom - window.top, box.left - window.left : box.right - window.left] = False

    def drawn_in(box: Box) -> Box | None:
        left, top = max(box.left, 0), max(box.top, 0)
        rows, columns = np.nonzero(edges[top : box.bottom, left : box.right])
        if not len(rows):
            return None
        return Box(left + columns.min(), top + rows.min(), left + columns.max() + 1, top + rows.max() + 1)

    found: Drawing = "nothing"
    for reach in (_REACH / 2, _REACH):  # the whole of it may touch a bar's outline, which leads away from the icon
        if drawn := drawn_in(square(Point(tap.x - window.left, tap.y - window.top), 2 * reach * unit)):
            while (grown := drawn_in(drawn.grown(max(round(_GAP * unit), 1)))) and grown != drawn:
                drawn = grown
            if max(drawn.width, drawn.height) <= _LARGEST_ICON * unit:
                return "icon"
            found = "picture"
    return found


def is_plain(image: Image.Image) -> bool:
    """Whether nothing is drawn in it. A gradient is plain too."""
    return not _edges(np.asarray(image, dtype=np.int16)).any()


def is_row_empty(tap: Point, image: Image.Image) -> bool:
    """Whether nothing is drawn at the tap's height. The middle of a list's row is often plain, yet it takes a tap."""
    rim, half = (round(share * min(image.size)) for share in (_RIM, _HALF_ROW))
    row = Box(min(rim, tap.x), tap.y - half - 1, max(image.width - rim, tap.x), tap.y + half + 1)
    return is_plain(image.crop(row.intersection(Size(*image.size).box)))


def has_changed(before: Image.Image, after: Image.Image, share: float = 0) -> bool:
    """Whether two screens differ in more than that share; by default, be it by one digit.

    The status bar, scroll bars and a cursor do not count.
    """
    ours, theirs = _levels(before), _levels(after)
    if ours.shape != theirs.shape:
        return True
    rim = round(_RIM * _COMPARED_SIDE)
    page = np.s_[int(STATUS_BAR * len(ours)) :, rim:-rim]
    return bool(_differences(ours[page], theirs[page]).mean() > share)


def has_changed_near(tap: Point, before: Image.Image, after: Image.Image) -> bool:
    """Whether something else is now at a tap on `before`. What moves elsewhere, such as a video, does not count.

    Where nothing is drawn near the tap, its whole row is compared.
    """
    ours, theirs = _levels(before), _levels(after)
    if ours.shape != theirs.shape:
        return True
    x, y = tap.x * ours.shape[1] // before.width, tap.y * len(ours) // before.height
    across, down = (round(share * _COMPARED_SIDE) for share in _SURROUNDINGS)
    rows, rim = slice(max(y - down, 0), y + down), round(_RIM * _COMPARED_SIDE)
    near = np.s_[rows, max(x - across, 0) : x + across]
    if not _edges(ours[near]).any():
        near = np.s_[rows, min(rim, x) : max(ours.shape[1] - rim, x)]
    ink = _edges(ours[near]) | _edges(theirs[near])
    return bool(_differences(ours[near], theirs[near]).sum() > _CHANGED_INK * ink.sum() / 2)


def reduced(image: Image.Image) -> Image.Image:
    """The picture as it is compared. Keep this of a screen that is compared many times."""
    width, height = (min(round(side * _COMPARED_SIDE / min(image.size)), _LONGEST_COMPARED) for side in image.size)
    return image.resize((width, height), Image.Resampling.BOX)


def _levels(image: Image.Image) -> NDArray[np.int16]:
    return np.asarray(reduced(image), dtype=np.int16)


def _edges(pixels: NDArray[np.int16]) -> NDArray[np.bool_]:
    edges = np.zeros(pixels.shape[:2], dtype=bool)
    edges[1:] = _differ(pixels[1:], pixels[:-1])
    edges[:, 1:] |= _differ(pixels[:, 1:], pixels[:, :-1])
    return edges


def _differ(ours: NDArray[np.int16], theirs: NDArray[np.int16]) -> NDArray[np.bool_]:
    red, green, blue = np.moveaxis(np.abs(ours - theirs) > _NOISE, 2, 0)
    return np.asarray(red | green | blue)


def _differences(ours: NDArray[np.int16], theirs: NDArray[np.int16]) -> NDArray[np.bool_]:
    """The pixels that differ; none if together they are as thin and tall as a cursor."""
    differing = _differ(ours, theirs)
    heights = differing.sum(axis=0)
    is_cursor = np.count_nonzero(heights) <= _CURSOR_WIDTH and heights.max(initial=0) >= _CURSOR_HEIGHT
    return np.zeros_like(differing) if is_cursor else differing
