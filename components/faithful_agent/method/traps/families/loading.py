"""Loading: all below the app's bar gives way to a spinner or to placeholder rows."""

import random

from PIL import Image, ImageDraw

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Box, Size, square
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.edits import EditFamily
from faithful_agent.method.traps.family import register_family
from faithful_agent.method.traps.pixels import below_app_bar, emptied, fitting_font


def caption(region: Box, size: Size) -> Element:
    """The word under the spinner."""
    unit, (x, y) = min(size), region.centre
    return Element(Box(x - unit // 8, y + unit // 9, x + unit // 8, y + unit // 6), "Loading")


def _paint(image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    edited, faint, ink = emptied(image, region)
    canvas, unit = ImageDraw.Draw(edited), min(image.size)
    if rng.random() < 0.5:
        for top in range(region.top + unit // 20, region.centre.y - unit // 4, unit // 7 + 1):
            bar = (unit // 16, top, unit // 16 + region.width * rng.uniform(0.5, 0.85), top + unit // 14)
            canvas.rounded_rectangle(bar, unit // 60, faint)
    start = rng.randrange(360)
    canvas.arc(square(region.centre, unit / 7), start, start + 280, ink, max(unit // 70, 1))
    under = (region.centre.x, region.centre.y + unit / 7)
    canvas.text(under, "Loading...", ink, fitting_font("Loading...", region.width, unit / 18), "mm")
    return edited


LOADING = register_family(
    EditFamily(
        "loading", _paint, "the page has not loaded yet", "spinner", action=Action("wait"), blocks=below_app_bar
    ),
    _paint,
)
