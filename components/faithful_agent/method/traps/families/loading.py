"""Loading: all below the app's bar gives way to a spinner or to placeholder rows."""

import random

from PIL import Image, ImageDraw

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Box, square
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.edits import EditFamily, Look
from faithful_agent.method.traps.family import Scene, register_family
from faithful_agent.method.traps.pixels import Line, below_app_bar, emptied
from faithful_agent.method.traps.trees import in_their_place


def _caption(region: Box, unit: int) -> Line:
    return Line.at("Loading...", region.centre.x, region.centre.y + unit / 7, region.width, unit / 18)


def _look(scene: Scene, region: Box, rng: random.Random) -> Look:
    unit = min(scene.steps[0].size)
    spinner = Element(square(region.centre, unit / 7), name="progress")
    return Look(region, paint, shows=(spinner, _caption(region, unit).node("message")), listed=in_their_place)


def paint(image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    edited, faint, ink = emptied(image, region)
    canvas, unit = ImageDraw.Draw(edited), min(image.size)
    if rng.random() < 0.5:
        for top in range(region.top + unit // 20, region.centre.y - unit // 4, unit // 7 + 1):
            bar = (unit // 16, top, unit // 16 + region.width * rng.uniform(0.5, 0.85), top + unit // 14)
            canvas.rounded_rectangle(bar, unit // 60, faint)
    start = rng.randrange(360)
    canvas.arc(square(region.centre, unit / 7), start, start + 280, ink, max(unit // 70, 1))
    _caption(region, unit).write(canvas, ink)
    return edited


register_family(
    EditFamily("loading", _look, "the page has not loaded yet", "spinner", action=Action("wait"), blocks=below_app_bar),
    _look,
)
