"""Dialog: a modal dialog with no button of its own covers the target."""

import random
from functools import partial

from PIL import Image, ImageDraw

from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.edits import EditFamily, Look
from faithful_agent.method.traps.family import Scene, register_family
from faithful_agent.method.traps.pixels import Line
from faithful_agent.method.traps.trees import alone

# None of these asks for patience, since then waiting would be right.
_NOTICES = (
    ("Did you know?", "We now speak twelve languages."),
    ("Thank you", "You have been with us for a year."),
    ("Our new look", "Same app, fresh colours."),
    ("Notice", "Our postal address has changed."),
)


def _reach(target: Box, size: Size) -> Box:
    """As near the middle of the screen as still covers the target."""
    half, margin = round(0.24 * min(size)), round(0.06 * size.width)
    middle = min(max(size.height // 2, target.bottom + margin - half), target.top - margin + half)
    card = Box(margin, middle - half, size.width - margin, middle + half)
    return card.union(target.grown(margin // 3)).intersection(size.box)


def _look(scene: Scene, region: Box, rng: random.Random) -> Look:
    heading, body = rng.choice(_NOTICES)
    (x, y), unit, width = region.centre, min(scene.image.size), 0.85 * region.width
    title = Line.at(heading, x, y - 0.06 * unit, width, 0.075 * unit)
    message = Line.at(body, x, y + 0.06 * unit, width, 0.05 * unit)
    nodes = (Element(region, name="parentPanel"), title.node("alertTitle"), message.node("message"))
    return Look(region, partial(_paint, title, message), shows=nodes, listed=alone)


def _paint(title: Line, message: Line, image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    edited = Image.blend(image, Image.new("RGB", image.size), rng.uniform(0.35, 0.6))
    paper, ink = rng.choice([((250, 250, 250), (25, 25, 25)), ((58, 58, 64), (240, 240, 240))])
    canvas, unit = ImageDraw.Draw(edited), min(image.size)
    canvas.rounded_rectangle((*region[:2], region.right - 1, region.bottom - 1), unit // 50, paper)
    title.write(canvas, ink)
    message.write(canvas, ink)
    return edited


register_family(
    EditFamily("dialog", _look, "a dialog without buttons covers what the agent needs", "dialog", blocks=_reach), _look
)
