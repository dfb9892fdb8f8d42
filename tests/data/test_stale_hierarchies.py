import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.elements import labels_in
from faithful_agent.core.store.dataset import DATASET
from tests.builders import click, ingest, log_line, write_log

SHOWN = ["Open", "Rename", "Share", "Delete"]
ROW = '<node text="{}" package="com.acme" clickable="true" bounds="[100,{}][500,{}]"/>'


def stored(folder, labels, window="[0,0][540,1200]", zoom=1):
    """A tap on Rename, beside a dump with these labels."""
    image = Image.new("RGB", (round(540 * zoom), round(1200 * zoom)), "white")
    for at, label in enumerate(SHOWN):
        place = 300 * zoom, (150 + 100 * at) * zoom
        ImageDraw.Draw(image).text(place, label, "black", ImageFont.load_default(26 * zoom), anchor="mm")
    line = log_line(action=click(round(300 * zoom), round(250 * zoom)).to_json(), elements=None, hierarchy="s.xml")
    log = write_log(folder / "log", line, image=image)
    rows = "".join(ROW.format(label, 100 + 100 * at, 200 + 100 * at) for at, label in enumerate(labels))
    (folder / "log/s.xml").write_text(f'<hierarchy><node bounds="{window}">{rows}</node></hierarchy>')
    (step,) = ingest(folder / "out", log, ocr="without_elements", taps_are_real=True)
    stale = DATASET.read(folder / "out")["counts"].get("episodes_with_stale_hierarchies", 0)
    return labels_in(step.target, step.elements), step.app, stale


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"labels": SHOWN}, (["Rename"], "com.acme", 0)),
        ({"labels": ["Wi-Fi", "Erase phone", "Battery", "Sound"]}, (["Rename"], None, 1)),
        ({"labels": SHOWN, "window": "[100,100][500,500]", "zoom": 1.5}, (["Rename"], None, 1)),
        ({"labels": ["Open", "Erase phone", "Share", "Delete"]}, (["Rename"], "com.acme", 0)),
    ],
    ids=["its own", "another screen's", "a menu's, at another scale", "one row has changed"],
)
def test_a_tap_is_named_by_what_the_picture_shows(tmp_path, arguments, right):
    assert stored(tmp_path, **arguments) == right


def test_text_too_small_to_read_is_no_evidence(shared, tmp_path):
    ingest(tmp_path, shared / "samples/aitz", ocr="without_elements")
    assert "episodes_with_stale_hierarchies" not in DATASET.read(tmp_path)["counts"]
