"""Step logs as people really save them, and what happens to bad records."""

import gzip
import json
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store.files import read_records
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.hierarchy import read_hierarchy
from tests.builders import click, ingest, log_line, picture, write_log
from tests.data.android_control import SHARD, TAP, record
from tests.data.dumps import DUMP

LINES = [log_line(goal="打开 Wi-Fi, שלום"), log_line(step=1, goal="打开 Wi-Fi, שלום", action=BACK.to_json())]
TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES)
quick = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log", *LINES)


def read(log, *lines, source=None, **changes):
    if lines:
        log.write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines))
    return ingest(log.parents[1] / "out", {"path": str(log.parent), **(source or {})}, **changes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", TEXT.encode("utf-16")),
        ("a.jsonl", TEXT.encode("utf-16-be")),
        ("a.JSONL", TEXT.replace("\n", "\r").encode()),
        ("a.jsonl", TEXT.replace("\n", "\n\ufeff").encode()),
        ("a.jsonl.gz", gzip.compress(TEXT.encode())),
        ("a.jsonl", gzip.compress(TEXT.encode("utf-16"))),
        ("a.jsonl", b"\n " + json.dumps(LINES, indent=2).encode()),
        ("a.json", json.dumps(LINES).encode("utf-8-sig")),
        ("a.json.gz", gzip.compress(json.dumps(LINES).encode())),
        ("a.json", TEXT.encode()),
        ("a.json", "\n".join(json.dumps(line, indent=2) for line in LINES).encode()),
        ("a.json", json.dumps([line | {"note": "], {" * 30_000} for line in LINES]).encode()),
        ("a.jsonl.1", TEXT.encode()),
        ("a.jsonl-20261220", TEXT.encode()),
        ("a.jsonl.2026-12-20.gz", gzip.compress(TEXT.encode())),
    ],
    ids=range(15),
)
def test_other_encodings_and_containers(log, name, content):
    clean = read(log)
    log.unlink()
    log.with_name(name).write_bytes(content)
    log.with_name("device.json").write_text('{"model": "Pixel"}')
    assert read(log) == clean


@pytest.mark.parametrize(
    "respell",
    [
        lambda line: {f" {key.upper()}": value for key, value in line.items()},
        lambda line: {
            {"episode": "episode_id", "goal": "task", "screenshot": "image"}.get(k, k): line[k] for k in line
        },
        lambda line: line | {"split": "Training", "outcome": "Succeeded", "task": "an id, which `goal` overrules"},
        lambda line: line | {"action": json.dumps({"name": "mobile_use", "arguments": line["action"]})},
        lambda line: (
            line | {"action": {"Action": "Tap", "coordinate": ["200", " 140.0"]}} if not line["step"] else line
        ),
        lambda line: line | {"action": {"action": "navigate-back"}} if line["step"] else line,
        lambda line: line | {"elements": [{k.title(): v for k, v in each.items()} for each in line["elements"]]},
    ],
)
def test_other_spellings(log, respell):
    assert read(log) == read(log, *map(respell, LINES))


def test_a_typed_number_and_an_accent_as_macos_spells_it(log):
    shutil.copy(log.with_name("s.png"), log.with_name(unicodedata.normalize("NFD", "écran 1.png")))
    (step,) = read(log, log_line(screenshot="écran 1.png", action={"action": "input_text", "text": 1234}))
    assert step.action == Action("type", text="1234")


def sixteen_bits(image):
    return Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257)


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        *((f"a.{suffix}", lambda image: image.convert("RGBA")) for suffix in ("png", "webp")),
        *((f"a.{suffix}", lambda image: image.convert("L")) for suffix in ("png", "JPG", "webp")),
        ("a.png", lambda image: image.quantize()),
        ("a.png", sixteen_bits),
        ("a.jpeg", lambda image: image.convert("CMYK")),
    ],
)
def test_other_kinds_of_image(log, tmp_path, name, convert):
    (clean,) = read(log, log_line())
    convert(picture()).save(log.with_name(name), quality=100, lossless=True)
    (step,) = read(log, log_line(screenshot=name))
    assert replace(step, screenshot=clean.screenshot) == clean
    assert np.abs(np.asarray(Screenshots((tmp_path / "out",)).image(step.screenshot), int) - picture()).max() <= 2


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_coordinates_are_those_of_the_upright_picture(log, name):
    (clean,), exif = read(log, log_line()), Image.Exif()
    exif[0x0112] = 6
    picture().rotate(90, expand=True).save(log.with_name(name), exif=exif)
    assert replace(read(log, log_line(screenshot=name))[0], screenshot=clean.screenshot) == clean


def test_a_turn_to_landscape_carries_the_history_along(log):
    picture(size=Size(800, 400)).save(log.with_name("wide.png"))
    wide = log_line(step=1, screenshot="wide.png", action=click(700, 100).to_json(), elements=None)
    _, step = read(log, log_line(), wide)
    assert (step.size, step.history, step.target) == ((800, 400), (click(400, 70),), (668, 68, 732, 132))


def test_empty_and_off_screen_bounds_are_left_out_or_clipped(log):
    bounds = ["", "[0,0][0,0]", "[90,90][10,10]", "[-50,900][0,950]", "[-10,100][900,180]"]
    log.with_name("d.xml").write_text("<hierarchy>" + "".join(f'<node bounds="{b}"/>' for b in bounds) + "</hierarchy>")
    (step,) = read(log, log_line(elements=None, hierarchy="d.xml"))
    assert [element.box for element in step.elements] == [(0, 100, 400, 180)]


@pytest.mark.parametrize("goal", ["打开 Wi-Fi", "افتح الإعدادات", "वाई-फ़ाई चालू करें", "เปิดไวไฟ", "📶 on\u2028now"])
def test_a_goal_in_any_script_is_kept_as_it_is(log, goal):
    log.write_text(json.dumps(log_line(goal=goal), ensure_ascii=False), "utf-8")
    assert read(log)[0].goal == goal


@pytest.mark.parametrize(("frame", "point"), [("fractions", [0.5, 0.175]), ("grid_1000", [500, 175])])
def test_a_declared_frame_becomes_pixels(log, frame, point):
    line = log_line(action={"action": "click", "coordinate": point})
    with pytest.raises(InputError, match="`coordinates"):
        read(log, line)
    assert read(log, line, source={"coordinates": frame})[0].action == click(200, 140)
    with pytest.raises(InputError, match="not within 0 and 1"):
        read(log, log_line(action=click(200, 1400).to_json()), source={"coordinates": frame})


def test_points_that_could_be_on_a_grid_are_not_guessed(tmp_path):
    lines = [log_line(step=at, action=click(500, 50 * at).to_json()) for at in range(20)]
    log = write_log(tmp_path / "log", *lines, image=picture(size=Size(1080, 2400)))
    with pytest.raises(InputError, match="`coordinates` to grid_1000 or pixels"):
        read(log)
    frames = ("pixels", "grid_1000")
    assert [read(log, source={"coordinates": f})[10].action for f in frames] == [click(500, 500), click(540, 1200)]


def test_normalised_boxes_are_refused(log):
    with pytest.raises(InputError, match="give boxes in pixels"):
        read(log, log_line(elements=[{"box": [0.05, 0.1, 0.9, 0.2]}]))


@pytest.mark.parametrize("written", ["../shots/s.png", "..\\shots\\s.png", "{}/shots/s.png", "../log-2/../shots/s.png"])
def test_a_path_leaves_its_source_only_where_the_user_allows_it(log, tmp_path, written):
    for folder in ("shots", "log-2"):
        shutil.copytree(log.parent, tmp_path / folder)
    with pytest.raises(InputError, match=r"lies outside the source.*also_read"):
        read(log, log_line(screenshot=written.format(tmp_path)))
    assert len(read(log, source={"also_read": [str(tmp_path / "shots")]})) == 1


BAD = [
    log_line(episode="good"),
    log_line(episode="no goal"),
    log_line(episode="no goal", step=1, goal=None),
    log_line(episode="no image", screenshot="other.png"),
    log_line(episode="no image", step=1, screenshot="gone.png"),
    log_line(episode="off", screenshot="other.png"),
    log_line(episode="off", step=1, action=click(900, 900).to_json()),
]


def test_all_bad_records_are_listed_or_else_set_aside_with_their_episodes(log, tmp_path):
    picture(elements=()).save(log.with_name("other.png"))
    with pytest.raises(InputError, match=r"(?s)line 3: goal.*line 5: cannot read.*line 7: the point.*3 bad records"):
        read(log, *BAD, max_bad_records=2)
    assert not (tmp_path / "out").exists()
    assert [step.episode for step in read(log, max_bad_records=3)] == ["good"]
    assert [record["cause"] for record in read_records(tmp_path / "out/set_aside.jsonl")] == [
        "goal: Field required",
        "cannot read _: No such file or directory",
        "the point _, _ is off the _x_ screenshot",
    ]
    assert len(list((tmp_path / "out/screenshots").iterdir())) == 1


def test_an_unreadable_line_takes_along_the_episodes_that_it_may_belong_to(log):
    lines = [log_line(episode=name) for name in ("first", "before")] + ['{"episode": "headless", "st']
    lines += [log_line(episode="after"), log_line(episode="headless", step=1), log_line(episode="last")]
    assert [step.episode for step in read(log, *lines, max_bad_records=9)] == ["first", "last"]


def test_a_cut_off_gzip_is_named(log):
    log.write_bytes(gzip.compress(TEXT.encode())[:-9])
    with pytest.raises(InputError, match="the file is cut off"):
        read(log)


def test_a_shard_goes_on_past_a_bad_episode(tmp_path):
    (tmp_path / "renamed").write_bytes(record(1, TAP) + record(2, {"action_type": "shake"}) + record(3, TAP))
    steps = ingest(tmp_path / "out", tmp_path / "renamed", max_bad_records=1, drop_near_duplicates=False)
    assert [step.episode for step in steps] == ["1", "3"]


def damaged(content):
    """The content with some of its bytes replaced, or any bytes at all."""
    spliced = st.builds(
        lambda at, length, other: content[:at] + other + content[at + length :],
        st.integers(0, len(content)),
        st.integers(0, 20),
        st.binary(max_size=8),
    )
    return spliced | st.binary()


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["action", "box", "coordinate"]), inner)
    ),
    max_leaves=6,
)


def gives_steps_or_a_clean_refusal(call):
    try:
        return call() is not None
    except InputError as error:
        return bool(str(error))


@quick
@given(damaged(TEXT.encode()))
def test_any_bytes_in_a_log(log, content):
    log.write_bytes(content)
    assert gives_steps_or_a_clean_refusal(lambda: read(log))


@settings(quick, max_examples=200)
@given(st.sampled_from([*LINES[0], "target", "hierarchy", "outcome"]), json_values)
def test_any_value_in_a_log(log, key, value):
    assert gives_steps_or_a_clean_refusal(lambda: read(log, log_line(**{key: value})))


@quick
@given(damaged(record(1, TAP)) | damaged(gzip.compress(record(1, TAP))))
def test_any_bytes_in_a_shard(tmp_path, content):
    (tmp_path / SHARD).write_bytes(content)
    assert gives_steps_or_a_clean_refusal(lambda: ingest(tmp_path / "out", tmp_path / SHARD))


@given(damaged(DUMP.encode()))
def test_any_bytes_in_a_hierarchy(content):
    assert gives_steps_or_a_clean_refusal(lambda: read_hierarchy(content, Size(400, 800), Limits()))
