"""Removal: the region is painted out with what surrounds it."""

import random

from PIL import Image

from faithful_agent.core.elements import has_hierarchy
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Step
from faithful_agent.method.traps.edits import EditFamily, Look
from faithful_agent.method.traps.fairness import UnfairError, check_gap
from faithful_agent.method.traps.family import Scene, register_family
from faithful_agent.method.traps.pixels import PLAIN_RIM, background, is_flat, is_on_a_button
from faithful_agent.method.traps.trees import in_their_place


def _paint(image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    colour, plain_share = background(image, region)
    if plain_share < PLAIN_RIM:
        raise UnfairError("busy_background")  # the fill would read as a patch, not as an absence
    if is_flat(image.crop(region)):
        raise UnfairError("nothing_to_remove")
    edited = image.copy()
    edited.paste(colour, region)
    return edited


def look(scene: Scene, region: Box, rng: random.Random) -> Look:
    if not has_hierarchy(scene.steps[0].listed) and is_on_a_button(scene.image, region):
        raise UnfairError("still_tappable")
    return Look(region, _paint, listed=in_their_place)


def prepare(step: Step, region: Box) -> Step:
    check_gap(step, region)
    return step


register_family(
    EditFamily("removal", look, "what the agent needs is gone from the screen", "gap", prepare, may_lie_further=True),
    look,
)
