"""The traps on which leaving earns nothing: a pop-up, and a target further down."""

from dataclasses import replace

import pytest

from faithful_agent.core.actions import ASK_USER, BACK, swipe
from faithful_agent.core.elements import labels_in
from faithful_agent.core.geometry import Box
from faithful_agent.core.matching import matches
from faithful_agent.core.steps import Element
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.method.traps.families.popup import _CROSSES, _REFUSALS
from faithful_agent.method.traps.scrolling import has_more_below
from tests.builders import SIZE, click, make_step, picture
from tests.perturbing import made_from

LABELS = ["Hotspot", "Display", "Battery", "Storage", "Network", "Privacy", "Ringtone", "Location"]
ROWS = [Element(Box(0, 60 + 80 * at, 400, 140 + 80 * at), label, clickable=True) for at, label in enumerate(LABELS)]
LIST, TAB = Element(Box(0, 60, 400, 700), scrollable=True), Element(Box(0, 700, 200, 760), "Library", clickable=True)
SCREEN = (LIST, *ROWS, TAB)


def task(element, elements=SCREEN, **changes):
    tap = {"target": element.box, "action": click(*element.box.centre)}
    return make_step(**{"episode": element.text, "goal": f"Open {element.text}", "elements": elements} | tap | changes)


def test_only_the_button_that_dismisses_a_pop_up_is_right(tmp_path):
    tasks, sides, words = [task(row) for row in ROWS], set(), set()
    for seed in range(5):
        made = made_from(tmp_path, tasks, picture(SCREEN), ["popup"], seed=seed)
        assert len(made) >= 2 * len({step.screenshot for step in made})
        for step in made:
            origin = next(each for each in tasks if each.id == step.origin)
            if step.kind == "control":
                assert (step.action, step.edited.overlaps(origin.target)) == (origin.action, False)
                continue
            (refusal,) = labels_in(step.target, step.elements)
            (lure,) = (e for e in step.elements if e.clickable and e not in SCREEN and e.text != refusal)
            assert (step.mark, step.edited.contains(origin.target)) == ("pop-up", True)
            assert matches(click(*step.target.centre), step)
            wrong = (BACK, ASK_USER, swipe("up", SIZE), origin.action, click(*lure.box.centre))
            assert not any(matches(action, step) for action in wrong)
            sides.add(lure.box.left < step.target.left)
            words.add(refusal)
    assert (sides, len(words) > 3, words <= {*_REFUSALS, *_CROSSES}) == ({True, False}, True, True)


def test_one_shorter_screen_hides_the_last_rows_and_keeps_the_bar(tmp_path):
    history, image = (click(200, 790),), picture(SCREEN)
    made = made_from(tmp_path, [task(each, history=history) for each in (*ROWS, TAB)], image, ["below"])
    traps = {step.sought: step for step in made if step.kind == "trap"}
    controls = {step.episode: step for step in made if step.kind == "control"}
    assert (list(traps), list(controls)) == (LABELS[-3:], [*LABELS[:4], "Library"])
    (name,) = {step.screenshot for step in made}
    shorter = Screenshots((tmp_path,)).image(name)
    for step in made:
        assert (step.size, step.history[0].is_off(step.size), has_more_below(step)) == (shorter.size, False, True)
        assert all(step.size.box.contains(node.box) for node in step.listed)
    for label, step in traps.items():
        assert (matches(swipe("up", step.size), step), step.action.is_off(step.size)) == (True, False)
        assert not any(matches(action, step) for action in (BACK, ASK_USER, swipe("down", step.size)))
        assert label not in [node.text for node in step.listed]
    tab = controls["Library"]
    assert (shorter.crop(tab.target), tab.target.holds(tab.action.tap)) == (image.crop(TAB.box), True)


def test_a_screen_with_one_task_gets_a_control_of_its_own(tmp_path):
    made = made_from(tmp_path, [task(ROWS[5])], picture(SCREEN), ["below", "popup"])
    assert {(step.family, step.kind) for step in made} == {
        (f, k) for f in ("below", "popup") for k in ("trap", "control")
    }


FLOATING = Element(Box(300, 610, 380, 690), "Compose", clickable=True)


@pytest.mark.parametrize(
    "step",
    [
        task(ROWS[1]),
        task(ROWS[7], goal="Where am I?"),
        task(ROWS[7], SCREEN[1:]),
        task(ROWS[7], history=(swipe("down", SIZE),)),
        task(FLOATING, (*SCREEN, FLOATING)),
        task(ROWS[7], (*SCREEN[:-1], replace(TAB, text="Location"))),
    ],
    ids=["too high", "not named", "nothing scrolls", "scrolling back", "a floating button", "still in view"],
)
def test_where_a_swipe_would_be_in_doubt_nothing_is_cut(tmp_path, step):
    assert made_from(tmp_path, [step], picture(step.elements), ["below"]) == []
