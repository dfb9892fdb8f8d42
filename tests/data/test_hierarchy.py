"""Hierarchies as phones and tools write them, against screenshots of any size."""

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element
from faithful_agent.data.hierarchy import read_hierarchy
from tests.builders import SIZE, click, ingest, log_line, write_log


def node(box, *children, text="", package="com.acme.notes"):
    bounds = "[{},{}][{},{}]".format(*box)
    return f'<node text="{text}" package="{package}" clickable="true" bounds="{bounds}">{"".join(children)}</node>'


def dump(*windows):
    return f"<?xml version='1.0' encoding='UTF-8' standalone='yes' ?><hierarchy>{''.join(windows)}</hierarchy>"


def read(text, size=SIZE, encoding="utf-8"):
    return read_hierarchy(text.encode(encoding), Size(*size), Limits())


APP = node(SIZE.box, node((20, 100, 380, 180), text="Wi-Fi"))
BAR = node((0, 0, 400, 30), text="9:41", package="com.android.systemui")


@pytest.mark.parametrize(
    ("window", "size", "factor"),
    [
        pytest.param((0, 0, 400, 800), (200, 400), 0.5, id="a smaller screenshot"),
        pytest.param((0, 0, 400, 800), (600, 1200), 1.5, id="a larger one"),
        pytest.param((0, 0, 400, 740), (200, 400), 0.5, id="without the navigation bar"),
        pytest.param((0, 0, 740, 400), (400, 200), 0.5, id="the same in landscape"),
        pytest.param((0, 200, 400, 800), (200, 400), 0.5, id="a bottom sheet"),
        pytest.param((20, 240, 380, 540), (200, 400), 0.5, id="a dialog"),
        pytest.param((20, 240, 380, 540), (400, 800), 1, id="a dialog at full size"),
        pytest.param((0, -1, 400, 799), (200, 400), 0.5, id="sliding in"),
        pytest.param((0, 30, 250, 490), (400, 800), 1, id="a menu"),
        pytest.param((0, 0, 400, 390), (400, 800), 1, id="half of a split screen"),
    ],
)
def test_boxes_are_scaled_where_window_and_screenshot_plainly_agree(window, size, factor):
    row = (40, 260, 200, 300)
    assert read(dump(node(window, node(row))), size).elements[1].box == tuple(factor * edge for edge in row)


@pytest.mark.parametrize(
    ("window", "size", "cause"),
    [
        ((0, 0, 800, 400), (400, 800), "rotated"),
        ((0, 0, 400, 800), (800, 400), "rotated"),
        ((0, 0, 400, 200), (600, 1200), "rotated"),
        ((0, 0, 400, 800), (400, 700), "unclear"),
        ((0, 0, 400, 800), (300, 300), "unclear"),
        ((0, 48, 720, 1600), (1080, 2400), "unclear"),
        ((0, 800, 720, 1600), (1080, 2400), "unclear"),
        ((200, 30, 390, 300), (200, 400), "unclear"),
        ((20, 240, 380, 540), (600, 1200), "unclear"),
    ],
)
def test_any_other_misfit_is_refused(window, size, cause):
    with pytest.raises(InputError, match=f"does not fit the {size[0]}x{size[1]} screenshot.*{cause}"):
        read(dump(node(window)), size)


def test_a_doubtful_window_is_taken_as_it_is_once_the_source_says_pixels(tmp_path):
    log = write_log(tmp_path / "log", log_line(elements=None, hierarchy="0.xml"))
    log.with_name("0.xml").write_text(dump(node((15, 120, 335, 550), node((20, 125, 330, 180)))))
    with pytest.raises(InputError, match="say that with `coordinates: pixels`"):
        ingest(tmp_path / "out", log)
    assert ingest(tmp_path / "out", {"path": str(log), "coordinates": "pixels"})[0].target == (20, 125, 330, 180)


@pytest.mark.parametrize(("tap", "reading"), [((400, 280), "in the hierarchy's units"), ((140, 200), "y before x")])
def test_taps_in_another_frame_are_named(tmp_path, capsys, tap, reading):
    line = {"elements": None, "hierarchy": "0.xml", "action": click(*tap).to_json()}
    log = write_log(tmp_path / "log", *(log_line(episode=str(n), **line) for n in range(5)))
    log.with_name("0.xml").write_text(dump(node((0, 0, 800, 1600), node((40, 200, 760, 360)))))
    ingest(tmp_path / "out", log)
    assert f"the taps seem to be {reading}" in capsys.readouterr().err


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_menu_takes_the_scale_of_a_whole_screen_of_its_episode(tmp_path, factor):
    lines = [log_line(step=at, elements=None, hierarchy=f"{at}.xml") for at in range(2)]
    log = write_log(tmp_path / "log", *lines)
    for at, window in enumerate([(20, 40, 380, 300), SIZE.box]):
        outer, inner = ([round(edge * factor) for edge in box] for box in (window, (20, 100, 380, 180)))
        log.with_name(f"{at}.xml").write_text(dump(node(outer, node(inner))))
    assert [step.target for step in ingest(tmp_path / "out", log)] == [(20, 100, 380, 180)] * 2


@pytest.mark.parametrize(
    ("windows", "app"),
    [
        ((BAR, APP), "com.acme.notes"),
        ((node(SIZE.box, package="com.android.inputmethod.latin"), BAR, node((20, 300, 380, 500))), "com.acme.notes"),
        ((node((300, 300, 360, 360), package="com.chat.bubble"), APP), "com.acme.notes"),
        ((BAR,), "com.android.systemui"),
    ],
)
def test_the_app_is_not_that_of_a_window_that_only_comes_first(windows, app):
    assert read(dump(*windows)).app == app


@pytest.mark.parametrize("before", ["", "java.io.IOException: no theme\n\tat miui.Theme.<init>(Theme.java:1)\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dump_as_a_shell_saves_it_reads_the_same(before, encoding):
    assert read(before + dump(APP), encoding=encoding) == read(dump(APP))


@pytest.mark.parametrize(
    ("written", "text"),
    [("&#55357;&#56832;", "😀"), ("&#xD83D;&#xde00;&#60;", "😀<"), ("a&#55357;", "a\ufffd"), ("a&#0;b\x1bc", "a b c")],
)
def test_characters_that_xml_forbids(written, text):
    assert read(dump(node(SIZE.box, text=written))).elements[0].text == text


def test_an_ios_page_source_goes_from_points_to_pixels():
    source = """<AppiumAUT><XCUIElementTypeApplication name="Clock" label="Clock" x="0" y="0" width="200" height="400">
    <XCUIElementTypeTable visible="true" x="0" y="40" width="200" height="300">
    <XCUIElementTypeCell name="row_7" label="Alarms" visible="true" x="10" y="50" width="180" height="40"/>
    <XCUIElementTypeSwitch value="1" visible="true" x="150" y="55" width="30" height="30"/>
    <XCUIElementTypeCell label="Gone" visible="false" x="10" y="-50" width="180" height="40"/>
    </XCUIElementTypeTable></XCUIElementTypeApplication></AppiumAUT>"""
    screen = read(source)
    assert screen.app == "Clock"
    assert screen.elements[1:] == (
        Element(Box(0, 80, 400, 680), scrollable=True),
        Element(Box(20, 100, 380, 180), "Alarms", clickable=True, name="row_7", described=True),
        Element(Box(300, 110, 360, 170), clickable=True, checked=True),
    )


def test_xml_of_another_kind_is_not_taken_for_an_empty_screen():
    assert read(dump()).elements == ()
    with pytest.raises(InputError, match="no node has `bounds`"):
        read('<page><view rect="0 0 10 10"/></page>')
