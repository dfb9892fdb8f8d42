import io

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.drawing import drawing_at, has_changed, has_changed_near, is_row_empty
from faithful_agent.core.geometry import Point

SAVE = Point(540, 1200)


def screen(clock="10:41", count="8", button="Save", at=SAVE, cursor=False, quality=None):
    image = Image.new("RGB", (1080, 2400), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(40)
    for text, place in ((clock, (120, 50)), (count, (540, 500)), (button, at), ("Wi-Fi", (120, 1600))):
        draw.text(place, text, "black", font, anchor="mm")
    if cursor:
        draw.rectangle((600, 1175, 604, 1225), "blue")
    if quality:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file).convert("RGB")
    return image


def test_the_plain_middle_of_a_row_is_told_from_an_empty_place():
    image = screen(quality=60)
    assert drawing_at(SAVE, image) != "nothing"
    assert drawing_at(Point(540, 1600), image) == "nothing"
    assert not is_row_empty(Point(540, 1600), image)
    assert is_row_empty(Point(540, 2000), image)
    assert is_row_empty(Point(1080, 2400), image)


@pytest.mark.parametrize("same", [{"clock": "10:42"}, {"cursor": True}, {"quality": 60}])
def test_clocks_cursors_and_noise_are_no_change(same):
    assert not has_changed(screen(), screen(**same))
    assert not has_changed_near(SAVE, screen(), screen(**same))


def test_one_digit_changes_the_screen_but_not_a_tap_elsewhere():
    assert has_changed(screen(), screen(count="9"))
    assert not has_changed_near(SAVE, screen(), screen(count="9"))


@pytest.mark.parametrize("other", [{"button": "Send"}, {"button": ""}, {"at": (540, 1290)}])
def test_another_control_at_the_tap_is_a_change(other):
    assert has_changed_near(SAVE, screen(), screen(**other))


def test_a_tap_on_the_plain_middle_of_a_row_notices_that_the_row_has_gone():
    assert has_changed_near(Point(900, 1200), screen(), screen(button="Send"))


def test_a_turned_screen_has_changed():
    assert has_changed(screen(), screen().rotate(90, expand=True))
    assert has_changed_near(SAVE, screen(), screen().rotate(90, expand=True))
