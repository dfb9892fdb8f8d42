"""Small measurements on a screenshot."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faithful_agent.domain.geometry import Box

_RIM = 2
_FLAT = 12  # the widest spread of a colour channel that still reads as one colour


def rim(image: Image.Image, region: Box) -> NDArray[np.int16]:
    """The pixels just outside a region, or just inside it at the screen's edge: [pixels, 3]."""
    around = np.asarray(image.crop(region.grown(_RIM).intersection(Box(0, 0, *image.size))), dtype=np.int16)
    sides = around[:_RIM], around[-_RIM:], around[:, :_RIM], around[:, -_RIM:]
    return np.concatenate([side.reshape(-1, 3) for side in sides])


def surrounding_colour(image: Image.Image, region: Box) -> tuple[int, ...]:
    return tuple(int(channel) for channel in np.median(rim(image, region), axis=0))


def distance(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    return max(abs(ours - theirs) for ours, theirs in zip(first, second, strict=True))


def is_flat(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image), axis=(0, 1)).max() <= _FLAT)


def is_blank(image: Image.Image) -> bool:
    """Nothing shows between the status bar and the navigation bar."""
    return is_flat(image.crop((0, image.height * 7 // 100, image.width, -(-image.height * 92 // 100))))
