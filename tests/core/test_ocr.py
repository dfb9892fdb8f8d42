import os
import socket

import pytest
from PIL import Image

from faithful_agent.core import ocr
from faithful_agent.core.geometry import Box, Point
from faithful_agent.core.ocr import NEAR_MATCH, likeness, likeness_within, read_text
from tests.lettered import picture


def test_lines_are_read_with_their_places_and_without_the_network(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it looked for a server"))
    ocr._engine.cache_clear()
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
