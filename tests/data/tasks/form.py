"""A drawn screen with one of each sort of control, for the real OCR to read."""

from dataclasses import replace
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element

ARROW = Element(Box(4, 44, 44, 84), "Navigate up", clickable=True)
NAMELESS = Element(Box(316, 44, 356, 84), clickable=True, name="fab_x")
FIELD = Element(Box(10, 100, 200, 140), "Email", clickable=True, editable=True)
SWITCH = Element(Box(10, 160, 200, 200), "Vibrate", clickable=True, checked=False)
ROWS = [
    Element(Box(0, 240 + 60 * at, 360, 300 + 60 * at), label, clickable=True)
    for at, label in enumerate(["Weekly report", "Sales report", "Timer"])
]
TABS = [
    Element(Box(120 * at, 660, 120 * at + 120, 720), label, clickable=True, selected=not at)
    for at, label in enumerate(["Inbox", "Drafts", "Trash"])
]
COVERED = Element(Box(0, 500, 360, 560), "Hidden offer", clickable=True)
TREE = [ARROW, NAMELESS, FIELD, SWITCH, *ROWS, COVERED, *TABS]


def changed(element, **changes):
    return [replace(each, **changes) if each == element else each for each in TREE]


@cache
def picture(keys=""):
    image = Image.new("RGB", (360, 720), "white")
    canvas = ImageDraw.Draw(image)
    for icon in ARROW, NAMELESS:
        canvas.rectangle(icon.box.grown(-10), "black")
    for element in FIELD, SWITCH, *ROWS, *TABS:
        canvas.text((element.box.left + 20, element.box.top + 10), element.text, "black", ImageFont.load_default(20))
    canvas.text((20, 600), keys, "black", ImageFont.load_default(30))
    return image


def save(folder):
    nodes = (
        '<node text="{}" bounds="[{},{}][{},{}]" clickable="true" selected="{}" class="{}" />'.format(
            e.text, *e.box, str(e.selected).lower(), "EditText" if e.editable else "Switch" if e == SWITCH else "View"
        )
        for e in TREE
    )
    folder.mkdir(parents=True)
    picture().save(folder / "form.png")
    (folder / "form.xml").write_text(f'<hierarchy><node bounds="[0,0][360,720]">{"".join(nodes)}</node></hierarchy>')
    return folder
