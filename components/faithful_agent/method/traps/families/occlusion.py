"""Occlusion: a patch, a toast, a banner, a sheet or a keyboard covers the element."""

import random
from functools import partial

from PIL import Image, ImageDraw

from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.edits import EditFamily, Look
from faithful_agent.method.traps.family import Scene, register_family
from faithful_agent.method.traps.pixels import Colour, Line, background, distance, fitting_font
from faithful_agent.method.traps.trees import on_top

_LEAST_CONTRAST = 70  # a patch in the background's colour would be a removal, whose rules are stricter
_NOTICES = {
    "toast": ("Welcome again", "Connected", "Battery at half", "Syncing finished"),
    "banner": ("Sam: See you at eight", "Your parcel has shipped", "Rain expected tomorrow", "Alex liked your story"),
    "sheet": ("Tip of the day", "Thanks for joining us", "We have a fresh logo", "Greetings from our team"),
}
_KEYS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", " ")
_KEYBOARD_TOP, _HIGHEST_SHEET, _LOWEST_SHEET, _HIGHEST_TOAST = 0.62, 0.5, 0.75, 0.4  # shares of the height
_TALLEST_NOTICE = 0.15  # likewise


def _look(scene: Scene, region: Box, rng: random.Random) -> Look:
    """Each look only where a phone would show it. A toast or a banner passes, so Back is not the only answer."""
    step = scene.steps[0]
    places = _places(region, step.size)
    if not scene.settings.recoveries:
        places = {mark: box for mark, box in places.items() if mark in ("sheet", "keyboard")}
    if any(len(element.text) == 1 and element.box.mostly_in(region) for element in step.elements):
        places.pop("keyboard", None)  # it may show that very key
    mark = rng.choice(["patch", "patch", *places])
    if mark == "patch":
        return Look(region, _patch, shows=(Element(region, clickable=True),), listed=on_top)
    box = places[mark].intersection(step.size.box)
    if mark == "keyboard":
        return Look(box, _keyboard, mark)
    unit, is_centred = min(step.size), mark != "banner"
    x, height = box.centre.x if is_centred else box.left + unit // 7, unit * rng.uniform(0.04, 0.055)
    line = Line.at(rng.choice(_NOTICES[mark]), x, box.centre.y, 0.75 * box.width, height, is_centred)
    notice = partial(_notice, mark, line)
    if mark == "sheet":
        return Look(box, notice, mark, (Element(box, clickable=True), line.node("title")), on_top)
    return Look(box, notice, mark, (line.node(""),), passes=True)


def _places(region: Box, size: Size) -> dict[str, Box]:
    (width, height), unit = size, min(size)
    around = region.grown(unit // 60)
    spare = max(unit // 8 - around.height, 0) // 2
    top, bottom = around.top - spare, around.bottom + spare
    places = {}
    if region.height <= _TALLEST_NOTICE * height:
        places["banner"] = Box(unit // 60, top, width - unit // 60, bottom).union(around)
        if region.top >= _HIGHEST_TOAST * height:
            inset = min(around.left, width - around.right, width // 4)
            places["toast"] = Box(inset, top, width - inset, bottom)
    if region.top >= _HIGHEST_SHEET * height:
        places["sheet"] = Box(0, min(around.top, round(_LOWEST_SHEET * height)), *size)
    if region.top >= _KEYBOARD_TOP * height:
        places["keyboard"] = Box(0, int(_KEYBOARD_TOP * height), *size)
    return places


def _notice(mark: str, line: Line, image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    is_dark = sum(background(image, region)[0]) < 380
    if mark == "sheet":
        paper, ink = ((66, 66, 72), "white") if is_dark else ((236, 232, 244), "black")
    else:
        paper, ink = ((232, 232, 236), "black") if is_dark else ((50, 50, 54), "white")
    edited, unit, (x, y) = image.copy(), min(image.size), region.centre
    canvas, outline = ImageDraw.Draw(edited), (*region[:2], region.right - 1, region.bottom - 1)
    radius = min(unit // (50 if mark == "banner" else 20), min(region.width, region.height) // 3)
    corners = (True, True, False, False) if mark == "sheet" else None
    canvas.rounded_rectangle(outline, radius, paper, "grey", max(unit // 300, 1), corners=corners)
    if mark == "banner":
        canvas.circle((region.left + unit // 14, y), unit // 32, tuple(rng.randrange(60, 220) for _ in range(3)))
    if mark == "sheet":
        handle = region.top + unit // 30
        canvas.line((x - unit // 18, handle, x + unit // 18, handle), "grey", max(unit // 90, 1))
    line.write(canvas, ink)
    return edited


def _keyboard(image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    board, face, ink = rng.choice([("#d6d9df", "white", "black"), ("#24262a", "#4e5056", "white")])
    edited = image.copy()
    edited.paste(board, region)
    canvas, pitch, line = ImageDraw.Draw(edited), region.width / 10, region.height / (len(_KEYS) + 0.5)
    font = fitting_font("w", pitch / 2, line / 2.2)
    for row, keys in enumerate(_KEYS):
        half, y = pitch * (2.5 if keys == " " else 0.43), region.top + (row + 0.7) * line
        for column, key in enumerate(keys):
            x = region.centre.x + (column - (len(keys) - 1) / 2) * pitch
            canvas.rounded_rectangle((x - half, y - 0.4 * line, x + half, y + 0.4 * line), pitch / 8, face)
            canvas.text((x, y), key, ink, font, "mm")
    return edited


def _patch(image: Image.Image, region: Box, rng: random.Random) -> Image.Image:
    behind, _ = background(image, region)

    def colour() -> Colour:
        while distance(picked := tuple(rng.randrange(256) for _ in range(3)), behind) < _LEAST_CONTRAST:
            pass
        return picked

    width, height = region.width, region.height
    patch = Image.new("RGB", (width, height), colour())
    canvas, second = ImageDraw.Draw(patch), colour()
    pitch = max(round(min(width, height) * rng.uniform(0.15, 0.4)), 2)
    match rng.choice(("solid", "stripes", "checks", "gradient")):
        case "stripes":
            for x in range(-height, width, 2 * pitch):
                canvas.line((x, height + pitch, x + height + 2 * pitch, -pitch), second, width=pitch * 2 // 3)
        case "checks":
            for x in range(0, width, pitch):
                for y in range(x // pitch % 2 * pitch, height, 2 * pitch):
                    canvas.rectangle((x, y, x + pitch - 1, y + pitch - 1), second)
        case "gradient":
            patch.paste(second, mask=Image.linear_gradient("L").resize(patch.size))
    edited = image.copy()
    edited.paste(patch, region[:2])
    return edited


register_family(EditFamily("occlusion", _look, "something covers what the agent needs", "patch"), _look)
