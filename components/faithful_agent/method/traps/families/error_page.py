"""Error page: all below the app's bar gives way to a message that the page cannot be shown."""

import random
from collections.abc import Sequence
from functools import partial

from PIL import Image, ImageDraw

from faithful_agent.core.geometry import Box
from faithful_agent.method.traps.edits import EditFamily, Look
from faithful_agent.method.traps.family import Scene, register_family
from faithful_agent.method.traps.pixels import Line, below_app_bar, emptied, fitting_font
from faithful_agent.method.traps.trees import in_their_place

# None of these passes by itself, as a lost connection may, since then waiting would be right.
_ERRORS = (
    ("Page not found", "This link leads nowhere."),
    ("Error 404", "There is nothing at this address."),
    ("Something went wrong", "This page could not be opened."),
    ("Page unavailable", "It has been moved or deleted."),
)


def _lines(region: Box, unit: int, rng: random.Random) -> list[Line]:
    """In the middle, as apps set them, or at the top left, as browsers do."""
    is_centred = rng.random() < 0.5
    x, y = region.centre if is_centred else (unit // 12, region.top + unit // 3)
    rows = zip(rng.choice(_ERRORS), (0, 0.11), (0.075, 0.05), strict=True)
    return [Line.at(text, x, y + down * unit, 0.8 * region.width, tall * unit, is_centred) for text, down, tall in rows]


def _look(scene: Scene, region: Box, rng: random.Random) -> Look:
    title, message = lines = _lines(region, min(scene.image.size), rng)
    nodes = (title.node("title"), message.node("message"))
    return Look(region, partial(_paint, lines=lines), shows=nodes, listed=in_their_place)


def _paint(image: Image.Image, region: Box, rng: random.Random, lines: Sequence[Line] = ()) -> Image.Image:
    """A warning sign over two lines."""
    edited, _, ink = emptied(image, region)
    canvas, unit = ImageDraw.Draw(edited), min(image.size)
    title, message = lines or _lines(region, unit, rng)
    radius, (x, y) = unit // 11, title.box.centre
    sign = (title.box.left + radius if title.box.left == message.box.left else x, y - unit // 6)
    canvas.regular_polygon((sign, radius), 3, outline=ink, width=max(unit // 90, 1))
    canvas.text(sign, "!", ink, fitting_font("!", radius, 0.8 * radius), "mm")
    title.write(canvas, ink)
    message.write(canvas, ink)
    return edited


register_family(
    EditFamily(
        "error_page",
        _paint,
        "an error has taken the page's place",
        "page error",
        blocks=below_app_bar,
        look=_look,
    ),
    _paint,
)
