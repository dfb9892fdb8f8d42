"""Which steps go where: samples, splits and near-duplicates."""

import json

import pytest
from PIL import ImageDraw

from faithful_agent.core import parallel
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.dataset import DATASET, left_out
from faithful_agent.core.store.files import digest
from tests.builders import ROWS, annotate, ingest, log_line, perturb, picture, write_log


@pytest.fixture
def log(tmp_path):
    """Twelve episodes of three steps, each step on a screen of its own."""
    lines = [
        log_line(episode=f"e{n}", step=at, goal=f"Goal {n}", screenshot=f"{n}-{at}.png", split=("train", "test")[n % 2])
        for n in range(12)
        for at in range(3)
    ]
    log = write_log(tmp_path / "log", *lines)
    for number, line in enumerate(lines):
        image = picture()
        image.putpixel((number, 0), (0, 0, 0))
        image.save(log.with_name(line["screenshot"]), compress_level=1)
    return log


def test_a_sample_has_its_counts_and_stores_only_its_screenshots(log, tmp_path):
    def sample(seed=0, **counts):
        return ingest(tmp_path / "out", {"path": str(log), "sample": counts}, seed=seed)

    steps = sample(train=7, test=3)
    assert sorted(step.split for step in steps) == ["test"] * 3 + ["train"] * 7
    assert {file.name for file in (tmp_path / "out/screenshots").iterdir()} == {step.screenshot for step in steps}
    assert DATASET.read(tmp_path / "out")["counts"]["episodes_not_sampled"] == 8
    assert set(steps) < set(sample(train=12, test=3)) < set(sample())
    assert steps == sample(train=7, test=3) != sample(seed=1, train=7, test=3)


def test_training_on_one_source_and_testing_on_another(log, tmp_path):
    other = write_log(tmp_path / "other", log_line(split="train"))
    steps = ingest(
        tmp_path / "out", {"path": str(log), "sample": {"test": 0}}, {"path": str(other), "name": "b", "split": "test"}
    )
    assert {(step.source, step.split) for step in steps} == {("log", "train"), ("b", "test")}


def test_splits_by_app_keep_each_app_whole_however_it_is_spelt(tmp_path):
    apps = [f"acme{letter}" for letter in "abcdefghijkl"]
    spellings = (str.title, "com.{}.android".format, str.upper)
    lines = [
        log_line(episode=f"{app} {n}", goal=f"{app} {n}", app=spell(app), split=None)
        for app in apps
        for n, spell in enumerate(spellings)
    ]

    def splits(by):
        steps = ingest(tmp_path / "out", write_log(tmp_path / "log", *lines), split_by=by, test_share=0.5)
        return {(step.episode.split()[0], step.split) for step in steps}

    assert len(splits("app")) == len(apps) < len(splits("episode"))
    assert {"train", "test"} <= {split for _, split in splits("app")}


@pytest.mark.parametrize("split", ["validation", "test"])
def test_a_split_by_app_holds_out_no_app_that_training_has_passed_through(tmp_path, split):
    lines = [log_line(step=at, app=app) for at, app in enumerate(["Mail", "Maps"])]
    lines += [
        log_line(episode="t", goal="Go", split=split, step=at, app=app) for at, app in enumerate(["News", "maps"])
    ]
    ingest(tmp_path / "out", write_log(tmp_path / "log", *lines), split_by="app")
    assert left_out(tmp_path / "out") == {"log/t/1": "trained_app"}


LONG = "Open the clock and set an alarm for seven in the morning"


def other_clock():
    image = picture()
    ImageDraw.Draw(image).text((4, 4), "12:59", "black", font_size=24)
    return image


def other_rows():
    image = picture()
    ImageDraw.Draw(image).text(ROWS[1].box[:2], "Something else", "black", font_size=32)
    return image


@pytest.mark.parametrize(
    ("trained", "tested", "screen", "is_dropped"),
    [
        ("Turn on Wi-Fi", "turn on wi-fi.", other_clock, True),
        (LONG, LONG.replace("seven", "eight"), picture, True),
        (LONG, f"Please {LONG}", picture, True),
        ("Turn on Wi-Fi", "Turn on Wi-Fi", other_rows, False),
        ("Turn on Wi-Fi", "Turn off Wi-Fi", picture, False),
    ],
)
def test_near_duplicates_need_both_goal_and_screen(tmp_path, command, trained, tested, screen, is_dropped):
    test = {"episode": "t", "goal": tested, "split": "test"}
    log = write_log(
        tmp_path / "log",
        log_line(goal=trained),
        log_line(**test, screenshot="t.jpg"),
        log_line(**test, step=1, screenshot="u.png"),
    )
    screen().save(log.with_name("t.jpg"))
    other_rows().save(log.with_name("u.png"))
    steps = {step.id: step for step in ingest(tmp_path / "out", log)}
    assert left_out(tmp_path / "out") == ({"log/t/0": "near_duplicate"} if is_dropped else {})
    assert ("log/t/0" not in steps) == is_dropped == DATASET.read(tmp_path / "out")["counts"].get("near_duplicate", 0)
    assert len(steps["log/t/1"].history) == 1
    printed = [json.loads(line) for line in command("steps", "out")[1].splitlines()]
    assert ["left_out" in line for line in printed] == [False, is_dropped, False]


def test_validation_steps_are_checked_for_near_duplicates_too(tmp_path):
    ingest(tmp_path / "out", write_log(tmp_path / "log", log_line(), log_line(episode="v", split="validation")))
    assert left_out(tmp_path / "out") == {"log/v/0": "near_duplicate"}
    counts = DATASET.read(tmp_path / "out")["counts"]
    assert (counts["steps"], counts["validation_steps"], counts.get("test_steps", 0)) == (1, 0, 0)


def test_all_cores_give_the_bytes_that_one_does(tmp_path, monkeypatch):
    def run(workers):
        folder = tmp_path / str(workers)
        datasets, runtime = (folder / "recorded", folder / "traps"), {"workers": workers}
        demo = {"type": "demo", "train_phones": 2, "validation_phones": 0, "test_phones": 0}
        ingest(datasets[0], demo, write_log(tmp_path / "log", log_line()), runtime=Runtime(**runtime))
        perturb(*datasets, workers=workers)
        annotate(datasets, folder, runtime)
        return digest(folder)

    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    assert run(1) == run(2)
