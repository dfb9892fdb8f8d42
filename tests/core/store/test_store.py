import io

import pytest
from PIL import Image

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.dataset import DATASET, check_replaceable, read_steps, write_steps
from faithful_agent.core.store.files import new_folder
from tests.builders import ROWS, click, make_step, picture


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
