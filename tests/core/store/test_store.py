import io

import pytest
from PIL import Image, ImageColor, ImageDraw

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.dataset import DATASET, check_replaceable, left_out, read_steps, write_steps
from faithful_agent.core.store.files import new_folder
from tests.builders import ROOT, ROWS, click, ingest, make_step, picture


def test_steps_come_back_as_they_were_stored(tmp_path):
    steps = [
        make_step(history=(Action("type", text="é\n你"), click(1, 2)), subsplits=("IDD",), app="Réglages"),
        make_step(kind="trap", family="removal", edited=ROWS[0].box, action=BACK, target=None, split="test"),
    ]
    write_steps(tmp_path, steps)
    DATASET.write(tmp_path)
    assert list(read_steps(tmp_path)) == steps
    assert list(read_steps(tmp_path, split="test")) == steps[1:]


def test_a_newer_format_is_refused_by_name(tmp_path):
    DATASET.path(tmp_path).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="dataset format version 99"):
        list(read_steps(tmp_path))


def test_a_failed_write_leaves_the_old_folder(tmp_path):
    def write(text, then=lambda: None):
        with new_folder(tmp_path / "out") as scratch:
            (scratch / "file").write_text(text)
            then()

    write("old")
    with pytest.raises(ZeroDivisionError):
        write("new", then=lambda: 1 / 0)
    assert [path.read_text() for path in tmp_path.glob("*/file")] == ["old"]


def test_a_folder_with_the_users_files_is_never_replaced(tmp_path):
    DATASET.write(tmp_path)
    check_replaceable(tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="no part of a stored dataset"):
        check_replaceable(tmp_path)


@pytest.mark.parametrize(
    ("mode", "form"), [("RGBA", "PNG"), ("L", "PNG"), ("LA", "PNG"), ("RGB", "WEBP"), ("RGBA", "WEBP")]
)
def test_image_forms_give_the_same_pixels(mode, form):
    buffer = io.BytesIO()
    picture().convert(mode).save(buffer, form, lossless=True)
    assert screenshots.decode(buffer.getvalue()).tobytes() == picture().tobytes()


def test_a_rotated_jpeg_is_set_upright():
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (80, 40)).save(buffer, "JPEG", exif=exif)
    assert screenshots.decode(buffer.getvalue()).size == (40, 80)


@pytest.mark.parametrize(("ink", "ground"), [("black", "white"), ("white", "black")])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_text_on_a_transparent_ground_stays_readable(ink, ground, mode):
    images = [Image.new("RGBA", (80, 40), (*ImageColor.getrgb(ink), 0)), Image.new("RGB", (80, 40), ground)]
    for image in images:
        ImageDraw.Draw(image).text((4, 4), "Save", ink)
    assert screenshots.decode(screenshots.encode(images[0].convert(mode))).tobytes() == images[1].tobytes()


def test_an_unused_alpha_channel_hides_nothing():
    (image := picture().convert("RGBA")).putalpha(0)
    assert screenshots.decode(screenshots.encode(image)).tobytes() == picture().tobytes()


def test_a_released_dataset_with_a_password_a_day_and_a_blind_tap(tmp_path):
    folder = ROOT / "tests/released/dataset-5"
    for steps in (
        read_steps(folder / "recorded"),
        ingest(tmp_path, ROOT / "tests/released/recorder-2", taps_are_real=True),
    ):
        tap, typing = steps
        assert (tap.history, typing.secrets, typing.split) == ((BACK, click(200, 650)), ("hunter2",), "test")
        assert typing.day == "2027-01-02"
    assert sorted(left_out(folder / "recorded").values()) == ["history_only", "hit_nothing"]
    assert {step.secrets for step in read_steps(folder / "traps")} == {("hunter2",)}
