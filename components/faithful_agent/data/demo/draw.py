"""Drawing the demo phone's widgets, with the font that ships inside Pillow."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.geometry import Box
from faithful_agent.data.demo.phone import SIZE, Colour, Theme, Widget

_WHITE = (255, 255, 255)
_GREY = (140, 140, 140)
_font = cache(ImageFont.load_default)


def draw_screen(widgets: list[Widget], theme: Theme) -> Image.Image:
    image = Image.new("RGB", SIZE, theme.background)
    canvas = ImageDraw.Draw(image)
    for widget in widgets:
        _draw(canvas, widget, theme)
    return image


def _draw(canvas: ImageDraw.ImageDraw, widget: Widget, theme: Theme) -> None:
    box, (x, y) = widget.box, widget.box.centre

    def write(at: tuple[int, int], colour: Colour, size: int = 32, anchor: str = "lm") -> None:
        canvas.text(at, widget.label, colour, _font(size), anchor)

    def card(area: Box, colour: Colour = theme.card) -> None:
        canvas.rounded_rectangle((area.left, area.top, area.right - 1, area.bottom - 1), theme.radius, colour)

    start = (box.left + theme.indent, y)
    match widget.role:
        case "title":
            canvas.rectangle(box, theme.accent)
            write(start, _WHITE, size=40)
        case "heading":
            write(start, theme.ink)
        case "field":
            card(box)
            if widget.active:
                canvas.rounded_rectangle(box, theme.radius, outline=theme.accent, width=4)
            canvas.ellipse((box.right - 46, y - 13, box.right - 26, y + 7), outline=_GREY, width=3)
            canvas.line((box.right - 29, y + 4, box.right - 20, y + 13), _GREY, width=3)
            write(start, theme.ink, size=28)
        case "row":
            card(box)
            canvas.line([(box.right - 32, y - 9), (box.right - 23, y), (box.right - 32, y + 9)], _GREY, width=3)
            write(start, theme.ink)
        case "switch":
            card(box)
            track = (box.right - 74, y - 15, box.right - 16, y + 15)
            canvas.rounded_rectangle(track, 15, theme.accent if widget.active else _GREY)
            canvas.circle((box.right - (31 if widget.active else 59), y), 11, _WHITE)
            write(start, theme.ink)
        case "tab":
            card(box, theme.accent if widget.active else theme.card)
            write((x, y), _WHITE if widget.active else theme.ink, size=30, anchor="mm")
        case "icon":
            card(Box(x - 38, box.top, x + 38, box.top + 76), theme.accent)
            canvas.text((x, box.top + 38), widget.label[0], _WHITE, _font(44), "mm")
            write((x, box.bottom - 22), theme.ink, size=28, anchor="mm")
        case "scroller":
            top = y if widget.active else box.top + 6
            canvas.rounded_rectangle((box.right - 14, top, box.right - 6, top + box.height // 2 - 6), 4, _GREY)
        case "keyboard":
            _keyboard(canvas, box, theme)


def _keyboard(canvas: ImageDraw.ImageDraw, box: Box, theme: Theme) -> None:
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm")):
        for column, key in enumerate(keys):
            left, top = 36 * column + 18 * (10 - len(keys)), box.top + 50 * row
            canvas.rounded_rectangle((left + 2, top + 2, left + 33, top + 46), 4, theme.card)
            canvas.text((left + 18, top + 24), key, theme.ink, _font(20), "mm")
