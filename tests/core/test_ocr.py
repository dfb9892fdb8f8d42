import os
import socket
from importlib.resources import files

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core import ocr
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.ocr import NEAR_MATCH, Page, likeness, likeness_within, read_text
from tests.lettered import picture

MODELS = {"Det": ocr._FINDER, "Rec": ocr._READER}


def test_lines_are_read_with_their_places_and_without_the_network(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it looked for a server"))
    ocr._session.cache_clear()
    labels = {"Alarm": (200, 150), "Night mode": (600, 1000)}
    lines = read_text(picture(labels, (900, 1200)))
    assert [line.text for line in lines] == list(labels)
    assert all(line.box.holds(Point(*labels[line.text])) and line.box.height < 150 for line in lines)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_region_gives_only_its_lines_in_pixels_of_the_screen():
    image = picture({"Alarm": (60, 40), "Timer": (160, 250)})
    (line,) = read_text(image, region=Box(100, 230, 400, 270))
    assert line.text == "Timer"
    assert line.box.holds(Point(160, 250))
    assert read_text(image, region=Box(0, 100, 240, 200)) == read_text(image, region=Box(300, 0, 400, 50)) == ()


@pytest.mark.parametrize("size", [(9, 5000), (5000, 9), (9, 9), (1, 1)])
def test_a_sliver_of_a_picture_has_no_text(size):
    image = Image.new("RGB", size, "white")
    image.putpixel((0, 0), (0, 0, 0))
    assert read_text(image) == ()


def test_a_reading_is_kept_for_those_pixels_and_that_version(tmp_path, monkeypatch):
    first = read_text(picture({"Alarm": (60, 40)}), tmp_path)
    monkeypatch.setattr(ocr, "_find_lines", lambda *_: [])
    assert read_text(picture({"Alarm": (60, 40)}), tmp_path) == first != ()
    assert read_text(picture({"Alarm": (61, 40)}), tmp_path) == ()
    monkeypatch.setattr(ocr, "_recipe", lambda: ["a later version"])
    assert read_text(picture({"Alarm": (60, 40)}), tmp_path) == ()


def test_a_misread_label_is_a_near_match_and_a_part_of_a_word_is_not():
    assert likeness("Sign in", "SIGNIN") == 1
    assert likeness("Settings", "Setings") >= NEAR_MATCH > likeness("Search", "Q Search for a city")
    assert likeness_within("Search", "Q Search for a city") == likeness_within("设置", "打开设置页") == 1
    assert likeness_within("On", "Monday") < NEAR_MATCH
    assert likeness("", "") == 0


def test_vietnamese_is_alike_without_the_letters_and_accents_that_are_not_read():
    assert likeness("Thư", "Thu") == likeness("Gửi", "Gi") == likeness("Cài đặt", "Cài đt") == 1
    assert likeness("Gửi", "Sa") < NEAR_MATCH


@pytest.mark.parametrize(("size", "type_size"), [((3840, 2160), 16), ((1080, 12000), 28)])
def test_a_very_large_screenshot_keeps_its_small_labels(size, type_size):
    image, labels = Image.new("RGB", size, "white"), [f"Label number {at}" for at in range(12)]
    seam = round(ocr._STRIP_PIXELS // (size[0] * ocr._scale(Size(*size))) / ocr._scale(Size(*size)))
    for at, label in enumerate(labels):  # the sixth lies where two strips meet
        place = (100 + 50 * at, seam + (at - 5) * size[1] // 16)
        ImageDraw.Draw(image).text(place, label, "black", ImageFont.load_default(type_size), "lm")
    assert [line.text for line in read_text(image)] == labels


def test_a_page_reads_only_what_is_asked_for_and_a_later_one_the_rest(tmp_path, monkeypatch):
    image = picture({"Alarm": (60, 40), "Timer": (160, 250)})
    page = Page(image, tmp_path)
    assert [line.text for line in page.read(page.boxes[1:])] == ["Timer"]
    monkeypatch.setattr(ocr, "_read_line", lambda *_: "read later")
    assert [line.text for line in read_text(image, tmp_path)] == ["read later", "Timer"]


def test_the_lines_are_those_of_rapidocrs_own_loop():
    image = picture({"Alarm": (60, 40), "Night mode": (120, 150), "7": (160, 250)})
    lines = read_text(image)
    from rapidocr import RapidOCR

    models = {f"{task}.model_path": str(files("rapidocr") / "models" / name) for task, name in MODELS.items()}
    options = {"Global.use_cls": False, "Global.use_preprocess_img": False, "Det.limit_type": "max"}
    theirs = RapidOCR(params={**options, **models, "Global.log_level": "error"})(image)
    boxes = [Box(*map(int, (*corners.min(axis=0), *corners.max(axis=0)))) for corners in theirs.boxes]
    assert [(line.box, line.text) for line in lines] == list(zip(boxes, theirs.txts, strict=True))
