"""Error page: all below the app's bar gives way to a message that the page cannot be shown."""

import random

from PIL import Image, ImageDraw

from faithful_agent.core.geometry import Box
from faithful_agent.method.traps.edits import EditFamily
from faithful_agent.method.traps.family import register_family
from faithful_agent.method.traps.pixels import below_app_bar, emptied, fitting_font

# None of these passes by itself, as a lost connection may, since then waiting would be right.
_ERRORS = (
    ("Page not found", "This link leads nowhere."),
    ("Error 404", "There is nothing at this address."),
    ("Something went wrong", "This page could not be opened."),
    ("Page unavailable", "It has been moved or deleted."),
)


def _paint(image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    """A warning sign over two lines: in the middle, as apps set them, or at the top left, as browsers do."""
    edited, _, ink = emptied(image, region)
    canvas, unit = ImageDraw.Draw(edited), min(image.size)
    radius, is_centred = unit // 11, rng.random() < 0.5
    x, y = region.centre if is_centred else (unit // 12, region.top + unit // 3)
    sign = (x if is_centred else x + radius, y - unit // 6)
    canvas.regular_polygon((sign, radius), 3, outline=ink, width=max(unit // 90, 1))
    canvas.text(sign, "!", ink, fitting_font("!", radius, 0.8 * radius), "mm")
    for text, offset, height in zip(rng.choice(_ERRORS), (0, 0.11), (0.075, 0.05), strict=True):
        font = fitting_font(text, 0.8 * region.width, height * unit)
        canvas.text((x, y + offset * unit), text, ink, font, "mm" if is_centred else "lm")
    return edited


register_family(
    EditFamily("error_page", _paint, "an error has taken the page's place", "page error", blocks=below_app_bar), _paint
)
