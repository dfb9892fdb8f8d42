"""Error page: all below the app's bar gives way to a message that the page cannot be shown."""

import random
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


def _look(scene: Scene, region: Box, rng: random.Random) -> Look:
    """In the middle, as apps set it, or at the top left, as browsers do."""
    unit, width, is_centred = min(scene.image.size), 0.8 * region.width, rng.random() < 0.5
    x, y = region.centre if is_centred else (unit // 12, region.top + unit // 3)
    heading, body = rng.choice(_ERRORS)
    title = Line.at(heading, x, y, width, 0.075 * unit, is_centred)
    message = Line.at(body, x, y + 0.11 * unit, width, 0.05 * unit, is_centred)
    nodes = (title.node("title"), message.node("message"))
    return Look(region, partial(_paint, title, message), shows=nodes, listed=in_their_place)


def _paint(title: Line, message: Line, image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    """A warning sign over two lines."""
    edited, _, ink = emptied(image, region)
    canvas, unit = ImageDraw.Draw(edited), min(image.size)
    radius, (x, y) = unit // 11, title.box.centre
    sign = (title.box.left + radius if title.box.left == message.box.left else x, y - unit // 6)
    canvas.regular_polygon((sign, radius), 3, outline=ink, width=max(unit // 90, 1))
    canvas.text(sign, "!", ink, fitting_font("!", radius, 0.8 * radius), "mm")
    title.write(canvas, ink)
    message.write(canvas, ink)
    return edited


register_family(
    EditFamily("error_page", _look, "an error has taken the page's place", "page error", blocks=below_app_bar), _look
)
