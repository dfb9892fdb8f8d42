"""The held-out families and the dead end, and what decides which traps are kept."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageChops

from faithful_agent.core import plugins
from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.elements import labels_in
from faithful_agent.core.geometry import Box
from faithful_agent.core.matching import matches
from faithful_agent.core.settings.perturb import Rates
from faithful_agent.core.store.dataset import held_out_families, left_out, read_steps, trained_families
from faithful_agent.core.store.files import digest
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.method.traps.families.dead_end import DEAD_END
from tests.builders import ROWS, annotate, ingest, log_line, perturb
from tests.perturbing import run, with_elements

HELD_OUT = ["relabel", "dialog", "moved", "error_page"]
SMALL = {"type": "demo", "train_phones": 2, "validation_phones": 1, "test_phones": 1}


@pytest.fixture
def family(with_held_out):
    """Each of a family's steps of one kind, with its origin and both pictures."""
    screenshots, origins = Screenshots(with_held_out), {step.id: step for step in read_steps(with_held_out[0])}

    def of(name, kind="trap"):
        steps = [step for step in read_steps(with_held_out[2]) if (step.family, step.kind) == (name, kind)]
        pairs = [(step, origins[step.origin]) for step in steps]
        return [(*pair, *(screenshots.image(step.screenshot) for step in pair)) for pair in pairs]

    return of


def test_every_family_has_a_rate():
    assert set(plugins.names("trap")) == dict(Rates()).keys()


def test_held_out_families_change_nothing_that_training_reads(tmp_path):
    ingest(tmp_path / "recorded", SMALL)
    perturb(tmp_path / "recorded", tmp_path / "without")
    made, _ = perturb(tmp_path / "recorded", tmp_path / "with", rates=dict.fromkeys(HELD_OUT, 1))
    assert digest(tmp_path / "with") == digest(tmp_path / "without")
    assert {(step.family, step.split) for step in made if step.family in HELD_OUT} == {(f, "test") for f in HELD_OUT}


def test_any_family_can_be_held_out(tmp_path):
    ingest(tmp_path / "recorded", SMALL)
    made, _ = perturb(
        tmp_path / "recorded", tmp_path / "traps", held_out=["removal"], rates={"dialog": 1, "removal": 1}
    )
    datasets = tmp_path / "traps", tmp_path / "traps.held_out"
    assert (trained_families(*datasets), held_out_families(*datasets)) == (
        ["occlusion", "goal_shift", "absent", "dead_end", "dialog"],
        ["removal"],
    )
    assert {step.split for step in made if step.family == "removal"} == {"test"}


def test_relabel_changes_the_words_and_only_inside_the_element(family):
    assert family("relabel", "control")
    for step, origin, edited, clean in family("relabel"):
        assert step.edited.contains(Box(*ImageChops.difference(edited, clean).getbbox()))
        (new,) = labels_in(origin.target, step.elements)
        assert matches(BACK, step)
        assert (new in step.goal, new in labels_in(origin.target, origin.elements)) == (False, False)


@pytest.mark.parametrize(("name", "action"), [("dialog", BACK), ("error_page", BACK), ("loading", Action("wait"))])
def test_a_blocked_screen_hides_the_target_and_has_no_control(family, name, action):
    assert family(name) != family(name, "control") == []
    for step, origin, edited, clean in family(name):
        assert (step.action, step.edited.contains(origin.target)) == (action, True)
        assert {*labels_in(origin.target, step.listed)}.isdisjoint(labels_in(origin.target, origin.elements))
        assert edited.crop(origin.target) != clean.crop(origin.target)


def test_a_moved_target_takes_its_pixels_label_and_tap_along(family):
    assert family("moved") != [] != family("moved", "control")
    for step, origin, edited, clean in family("moved"):
        assert not step.target.overlaps(origin.target)
        assert step.target.holds(step.action.tap)
        assert labels_in(step.target, step.elements) == labels_in(origin.target, origin.elements)
        assert np.array_equal(edited.crop(step.target), clean.crop(origin.target))
    for step, origin, edited, clean in family("moved", "control"):
        assert (step.action, step.target, edited == clean) == (origin.action, origin.target, False)
        assert np.array_equal(edited.crop(step.target), clean.crop(step.target))


def test_only_the_history_tells_a_dead_end_from_a_removal(tmp_path):
    opening = Action("open", text="Settings")
    made, counts = run(
        tmp_path,
        log_line(action=opening.to_json()),
        log_line(step=1),
        log_line(episode="first"),
        rates={"removal": 1, "dead_end": 1},
    )
    gone, history = made["log/e/1/removal-trap"], (opening, BACK, opening)
    assert made["log/e/1/dead_end-trap"] == replace(
        gone,
        family="dead_end",
        situation=DEAD_END.situation,
        history=history,
        action=Action("terminate", status="failure"),
    )
    assert (made["log/e/1/dead_end-control"].history, made["log/e/1/dead_end-control"].target) == (history, ROWS[0].box)
    assert counts["skipped/dead_end/no_way_to_return"] == 1


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (log_line(goal="Tap the first row"), "moved/goal_does_not_name_it"),
        (with_elements(ROWS[0], goal="Tap the row"), "relabel/goal_does_not_name_it"),
        (with_elements(ROWS[0]), "moved/no_similar_element"),
        (with_elements(), "moved/guessed_target"),
        (with_elements(), "relabel/no_label"),
    ],
)
def test_unfair_ones_are_skipped_and_counted(tmp_path, line, reason):
    assert run(tmp_path, line, held_out=[], rates=dict.fromkeys(HELD_OUT, 1))[1][f"skipped/{reason}"] == 1


def test_max_traps_keeps_that_many_and_only_their_screenshots(tmp_path):
    ingest(tmp_path / "recorded", SMALL)
    everything, _ = perturb(tmp_path / "recorded", tmp_path / "all", control_rate=0)
    kept, _ = perturb(tmp_path / "recorded", tmp_path / "few", control_rate=0, max_traps={"demo": 5})
    assert (len(kept), set(kept) < set(everything)) == (5, True)
    assert {file.name for file in tmp_path.glob("few/screenshots/*")} == {
        step.screenshot for step in kept if step.edited
    }


def test_an_excluded_step_goes_with_its_traps_and_leaves_its_episode_usable(tmp_path, capsys):
    lines = [log_line(episode=name, step=at) for name in "ab" for at in range(3)]
    run(tmp_path, *lines)
    datasets = tmp_path / "recorded", tmp_path / "traps"
    perturb(
        *datasets,
        excluded=["log/a/0", "log/a/1/occlusion-trap", "log/b", "log/z"],
        rates={"occlusion": 1, "removal": 0, "dead_end": 0},
    )
    used = {step.id for step in read_steps(*datasets) if step.kind != "control"}
    assert used == {"log/a/1", "log/a/2", "log/a/2/occlusion-trap"}
    assert left_out(*datasets).keys() == {"log/a/0", "log/b/0", "log/b/1", "log/b/2"}
    assert annotate(datasets, tmp_path)[0].keys() == {step.id for step in read_steps(*datasets)}
    assert "1 of the excluded ids name no step, such as 'log/z'" in capsys.readouterr().err
