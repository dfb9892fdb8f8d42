"""Removal: the region is painted out with what surrounds it."""

import random

import numpy as np
from PIL import Image

from faithful_agent.domain.geometry import Box
from faithful_agent.stages.perturb.fairness import UnfairError
from faithful_agent.stages.perturb.pixels import is_flat, rim, surrounding_colour

_TOLERANCE = 20
_LEAST_PLAIN_RIM = 0.6


def paint(image: Image.Image, region: Box, chance: random.Random) -> Image.Image:
    background = surrounding_colour(image, region)
    if (np.abs(rim(image, region) - background).max(axis=1) <= _TOLERANCE).mean() < _LEAST_PLAIN_RIM:
        raise UnfairError("busy_background")  # the fill would read as a patch, not as an absence
    if is_flat(image.crop(region)):
        raise UnfairError("nothing_to_remove")
    edited = image.copy()
    edited.paste(background, region)
    return edited
