"""A picture with text that OCR can read."""

from PIL import Image, ImageDraw, ImageFont


def picture(labels, size=(240, 320)):
    image = Image.new("RGB", size, "white")
    for text, centre in labels.items():
        ImageDraw.Draw(image).text(centre, text, "black", ImageFont.load_default(size[0] // 12), anchor="mm")
    return image
