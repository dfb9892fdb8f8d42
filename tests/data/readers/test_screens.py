"""Screens without goals, and OCR at ingest. The pictures are drawn here and read by the real OCR."""

import json
import shutil
from statistics import mean
from xml.sax.saxutils import quoteattr

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box
from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.text import mentions
from faithful_agent.data.fingerprints import source_fingerprints
from faithful_agent.data.screen_text import as_shown
from faithful_agent.pipeline.preflight.estimates import measure
from tests import builders
from tests.builders import click, log_line, write_log
from tests.data.gcs import Bucket
from tests.servers import scripted

SIZE = 240, 480
DRAWN = ["Alarm", "Timer", "Share", "Share", "Inbox", "Painted"]
LISTED = ["Alarm", "Timer", "Share", "Share", "Covered"]  # the tree's rows; a drawer's "Inbox" lies over the last


def row(at):
    return Box(10, 40 + 60 * at, 230, 90 + 60 * at)


def picture(labels=DRAWN):
    image = Image.new("RGB", SIZE, "white")
    for at, label in enumerate(labels):
        ImageDraw.Draw(image).text((30, row(at).top + 12), label, "black", ImageFont.load_default(20))
    return image


def dump(labels=LISTED, package="com.example.clock"):
    def node(box, inside="", text="", clickable=False):
        bounds = "[{},{}][{},{}]".format(*box)
        flags = f'clickable="{str(clickable).lower()}" package="{package}"'
        return f'<node text={quoteattr(text)} bounds="{bounds}" {flags}>{inside}</node>'

    rows = (node(row(at), node(row(at).grown(-8), text=label), clickable=True) for at, label in enumerate(labels))
    return f"<hierarchy>{node((0, 0, *SIZE), ''.join(rows))}</hierarchy>"


def save(folder, name, tree=None, labels=DRAWN):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(encode(picture(labels)))
    if tree:
        (folder / name).with_suffix(".xml").write_text(tree)


def by_label(steps):
    steps = [step for step in steps if step.subsplits == ("label",)]
    return {next(label for label in {*DRAWN, *LISTED} if mentions(step.goal, label)): step for step in steps}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return Runtime(cache_dir=str(tmp_path_factory.mktemp("cache")), workers=1)


@pytest.fixture
def ingest(tmp_path, runtime):
    return lambda source, **settings: builders.ingest(tmp_path / "out", source, runtime=runtime, **settings)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "screens"


def test_tasks_are_for_controls_that_the_picture_shows_once(folder, ingest):
    save(folder, "a.png", dump())
    steps = ingest(folder)
    assert {label: step.target for label, step in by_label(steps).items()} == {"Alarm": row(0), "Timer": row(1)}
    for step in by_label(steps).values():
        assert (step.generated, step.history, step.target_guessed, step.app) == (True, (), False, "com.example.clock")
        assert step.action.tap.x < 90  # on the text, and not in the middle of its row
        assert [element.text for element in step.elements if element.text] == DRAWN
        assert [element.text for element in step.listed if element.text] == LISTED
        assert [element.box for element in step.elements if element.clickable] == [row(at) for at in range(4)]


def test_a_button_within_a_button_is_one_task(folder, ingest):
    outer = '"Alarm" bounds="[10,40][230,90]" clickable="true"'
    nested = dump().replace('"" bounds="[10,40][230,90]" clickable="true"', outer)
    save(folder, "a.png", nested.replace('[222,82]" clickable="false"', '[222,82]" clickable="true"'))
    assert sorted(step.target for step in ingest(folder) if step.subsplits == ("label",)) == [row(0), row(1)]


def test_without_a_hierarchy_targets_are_guessed_and_the_folder_names_the_app(folder, ingest):
    save(folder, "Clock/a.png")
    tasks = by_label(ingest(folder))
    assert tasks.keys() == {"Alarm", "Timer", "Inbox", "Painted"}
    assert all(row(DRAWN.index(label)).holds(step.action.tap) for label, step in tasks.items())
    assert {(step.app, step.target_guessed) for step in tasks.values()} == {("Clock", True)}
    assert len({step.goal.replace(label, "") for label, step in tasks.items()}) > 1


def test_folders_give_the_splits_and_a_trained_screen_is_not_tested_under_another_name(folder, ingest):
    save(folder, "train/a.png", dump())
    save(folder, "Val/clock/b.png", labels=["Painted"])
    save(folder, "test/copy.png", dump())
    save(folder, "test/in-other-words.png")
    save(folder, "test/other.PNG", labels=["Inbox"])
    assert {step.episode: step.split for step in ingest(folder)} == {
        "train/a.png": "train",
        "Val/clock/b.png": "validation",
        "test/other.PNG": "test",
    }
    assert {step.split for step in ingest(folder / "test", test_share=0)} == {"test"}


@pytest.mark.parametrize(("split_by", "count"), [("episode", 12), ("app", 6)])
def test_otherwise_a_screens_tasks_or_an_apps_share_a_split(folder, ingest, split_by, count):
    for n in range(12):
        save(folder, f"{n}.png", dump(package=f"com.maker.name{n % 6}"))
    steps = ingest(folder, split_by=split_by, validation_share=0.5, test_share=0, drop_near_duplicates=False)
    assert len({(getattr(step, split_by), step.split) for step in steps}) == count
    assert {step.split for step in steps} == {"train", "validation"}


def test_a_stored_dataset_gives_the_same_tasks_again(folder, ingest, tmp_path):
    save(folder, "a.png", dump())
    steps = ingest(folder)
    assert ingest(shutil.copytree(tmp_path / "out", tmp_path / "stored"), ocr="always") == steps


def test_the_pictures_of_a_log_are_no_screens(folder, ingest):
    write_log(folder, log_line())
    save(folder, "extra.png", dump())
    assert [step.generated for step in ingest(folder)] == [False]


@pytest.mark.parametrize("name", ["steps.txt", "steps", "steps.jsonl.bak", "steps.csv"])
def test_nor_are_those_of_a_misnamed_log(folder, ingest, runtime, name):
    write_log(folder, log_line()).rename(folder / name)
    with pytest.raises(InputError, match=f"{name} may be a log"):
        ingest(folder)
    with pytest.raises(InputError, match=f"{name} may be a log"):
        measure(PathSource(path=str(folder)), runtime)


def test_a_bad_screen_is_named_and_spoils_no_other(folder, ingest):
    save(folder, "good.png", dump())
    save(folder, "cut.png", dump()[:90])
    (folder / "empty.png").touch()
    (folder / "README.md").write_text("[Screens](x) of our app")
    with pytest.raises(InputError, match=r"(?s)cut\.xml: .*not valid XML.*empty\.png: .*not a PNG"):
        ingest(folder)
    assert {step.episode for step in ingest(folder, max_bad_records=2)} == {"good.png"}


def test_check_and_the_fingerprint_know_a_folder_of_screens(folder, runtime, tmp_path):
    save(folder, "a.png", dump())
    source = PathSource(path=str(folder))
    assert measure(source, runtime).steps > 1
    assert source_fingerprints(Ingest(sources=[source]), runtime, tmp_path / "memo")[0].keys() == {"a.png", "a.xml"}


def test_a_bucket_gives_the_tasks_that_its_folder_does(folder, ingest, runtime, tmp_path):
    save(folder, "test/a.png", dump())
    bucket = Bucket()
    bucket.objects = {f"shots/test/{file.name}": file.read_bytes() for file in (folder / "test").iterdir()}
    with scripted(bucket) as address:
        remote = runtime.model_copy(update={"gcs_endpoint": address})
        assert measure(PathSource(path="gs://public/shots"), remote).has_test_folder
        assert builders.ingest(tmp_path / "fetched", "gs://public/shots", runtime=remote) == ingest(folder)


def test_an_agent_is_audited_on_a_folder_of_screens(folder, command, ingest, tmp_path):
    save(folder, "a.png", dump())
    are_right = [step.target == row(0) for step in ingest(folder)]
    with scripted(lambda exchange: exchange.say("I tap the first row.\ntap 50 13")) as address:
        code, *_ = command("audit", folder, "--endpoint", f"{address}/v1", "--model", "ours", "--dialect", "compact")
    metrics = json.loads((tmp_path / "audit/metrics.json").read_text())["agent"]
    assert (code, metrics["general_steps"], metrics["general_sr"]) == (0, len(are_right), mean(are_right))
    assert 0 < mean(are_right) < 1


def test_droidbot_states_are_screens_and_its_other_pictures_are_not(folder, ingest):
    def view(at, label, **changes):
        corners = [[2 * edge for edge in corner] for corner in (row(at)[:2], row(at)[2:])]
        return {"bounds": corners, "text": label, "clickable": True, "visible": True} | changes

    save(folder, "states/screen_1.png")
    save(folder, "views/view_1.png", labels=["Inbox"])
    views = [view(0, "Alarm"), view(1, "Timer", visible=False), view(4, None, content_description="Inbox")]
    state = {"foreground_activity": "com.example.clock/.Main", "width": 480, "height": 960, "views": views}
    (folder / "states/state_1.json").write_text(json.dumps(state))
    found = {label: (step.target, step.app) for label, step in by_label(ingest(folder)).items()}
    assert found == {"Alarm": (row(0), "com.example.clock"), "Inbox": (row(4), "com.example.clock")}
    (folder / "states/screen_1.png").unlink()
    with pytest.raises(InputError, match=r"state_1\.json: the state has no screen"):
        ingest(folder)


def test_a_real_droidbot_state(shared, folder, ingest):
    shutil.copytree(shared / "samples/droidbot", folder, ignore=shutil.ignore_patterns("s*_0040??.*", "s*_004130.*"))
    (deny,) = (step for step in ingest(folder) if "ask again" in step.goal and "relative" not in step.subsplits)
    assert deny.target.height == 154
    assert deny.app == "com.google.android.permissioncontroller"


def test_a_log_without_elements_gets_them_by_ocr_and_its_target_stays_a_guess(folder, ingest):
    line = log_line(elements=None, action=click(40, row(1).centre.y).to_json())
    log = write_log(folder, line, image=picture())
    (step,) = ingest(log, ocr="without_elements")
    assert [element.text for element in step.elements] == DRAWN
    assert step.target_guessed
    assert step.target.contains(step.elements[1].box)
    assert ingest(log, ocr="never")[0].elements == ()


def test_a_log_with_a_hierarchy_is_read_by_ocr_only_on_request(folder, ingest):
    log = write_log(folder, log_line(elements=None, hierarchy="s.xml", action=click(40, 60).to_json()), image=picture())
    (folder / "s.xml").write_text(dump())
    for ocr, labels in [(Ingest().ocr, LISTED), ("always", DRAWN)]:
        (step,) = ingest(log, ocr=ocr)
        assert [element.text for element in step.elements if element.text] == labels
        assert [element.text for element in step.listed if element.text] == LISTED
        assert (step.target, step.target_guessed) == (row(0), False)


def test_an_icon_keeps_its_description_and_a_label_with_other_digits_does_not():
    image = picture([])
    image.paste("black", (20, 20, 30, 30))
    tree = [Element(Box(10, 10, 50, 50), "Search"), Element(Box(60, 10, 100, 50), "Gone"), Element(row(2), "Alarm 1")]
    lines = [Element(Box(15, 15, 40, 40), "Q"), Element(row(2), "Alarm 2")]
    assert [element.text for element in as_shown(tree, lines, image)] == ["Search", "", "", "Q", "Alarm 2"]


def test_printed_steps_keep_the_tree_that_the_picture_does_not_bear_out(tmp_path, command):
    save(tmp_path / "screens", "train/a.png", dump())
    steps = builders.ingest(tmp_path / "out", tmp_path / "screens")
    assert all("Covered" in {e.text for e in step.listed} - {e.text for e in step.elements} for step in steps)
    (tmp_path / "printed.jsonl").write_text(command("steps", "out")[1])
    assert builders.ingest(tmp_path / "again", tmp_path / "printed.jsonl") == steps != []
