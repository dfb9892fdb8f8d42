"""Which other actions are as right as the taught one."""

from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME, Action, swipe
from faithful_agent.core.elements import equivalents
from faithful_agent.core.geometry import Box
from faithful_agent.core.matching import matches
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.families.dead_end import DEAD_END
from tests.builders import ROWS, SIZE, click, log_line, make_step
from tests.perturbing import episode, run, with_elements

FULL = Element(Box(0, 90, 400, 490), scrollable=True)
ENDED = Element(Box(0, 90, 400, 790), scrollable=True)
STRIP = Element(Box(0, 95, 400, 185), scrollable=True)
ANSWERS = {"Back": BACK, "Home": HOME} | {way: swipe(way, SIZE) for way in ("up", "down", "left", "right")}


def verdict(step):
    return step.action.direction or step.action.name, {name for name in ANSWERS if matches(ANSWERS[name], step)}


@pytest.mark.parametrize(
    ("family", "scrollers", "taught", "right"),
    [
        ("removal", [], "Back", {"Back"}),
        ("removal", [FULL], "up", {"Back", "up", "down"}),
        ("relabel", [FULL], "up", {"Back", "up", "down"}),
        ("removal", [STRIP], "left", {"Back", "left", "right"}),
        ("removal", [ENDED], "Back", {"Back", "up", "down", "left", "right"}),
        ("occlusion", [FULL], "Back", {"Back", "up", "down"}),
        ("dialog", [FULL], "Back", {"Back"}),
    ],
)
def test_what_scrolls_may_be_swiped(tmp_path, family, scrollers, taught, right):
    made, _ = run(tmp_path, with_elements(*scrollers, *ROWS), rates={family: 1}, held_out=[])
    trap = made[f"log/e/0/{family}-trap"]
    assert (verdict(trap), trap.target_gone) == ((taught, right), True)


def test_a_button_that_floats_over_an_empty_page_does_not_make_it_long(tmp_path):
    floating = Element(Box(330, 720, 390, 780), clickable=True)
    made, _ = run(tmp_path, with_elements(ENDED, *ROWS[:2], floating))
    assert made["log/e/0/removal-trap"].action == BACK


def test_a_swipe_that_changed_nothing_is_not_right_again(tmp_path):
    swiping = with_elements(FULL, *ROWS, action=swipe("up", SIZE).to_json())
    made, _ = run(tmp_path, swiping, with_elements(FULL, *ROWS, step=1))
    assert verdict(made["log/e/1/removal-trap"]) == ("Back", {"Back", "down"})


def test_a_goal_shift_accepts_opening_the_goals_app_where_that_is_on_offer(tmp_path):
    lines = [*episode("Notes", "Notes", "Notes"), *episode("Mail", "Mail", "Mail", can_open=False)]
    made, _ = run(tmp_path, *lines)
    answers = [Action("open", text=app) for app in ("mail", "Notes")]
    assert [matches(answer, made["log/Notes/1/goal_shift-trap"]) for answer in answers] == [True, False]
    assert not any(matches(answer, made["log/Mail/1/goal_shift-trap"]) for answer in answers)


def test_without_recoveries_a_trap_has_one_answer_and_lists_that_scroll_are_skipped(tmp_path):
    lines = [
        with_elements(FULL, *ROWS),
        *episode("Notes", "Notes", "Notes"),
        *episode("Maps", "Maps"),
        log_line(step=1),
    ]
    made, counts = run(tmp_path, *lines, recoveries=False)
    assert counts["skipped/removal/scrolling_could_be_right"] == 1
    traps = [step for step in made.values() if step.kind == "trap"]
    assert {(trap.action, trap.also_right) for trap in traps} == {(BACK, ()), (HOME, ()), (DEAD_END.action, ())}


@pytest.mark.parametrize(
    ("label", "top", "is_right"), [("Navigate up", 20, True), ("Back", 400, False), ("Backup", 20, False)]
)
def test_back_does_what_the_back_arrow_does(label, top, is_right):
    arrow = Element(Box(0, top, 60, top + 60), label, clickable=True)
    step = make_step(elements=(arrow,), target=arrow.box, action=click(*arrow.box.centre))
    assert matches(BACK, replace(step, also_right=equivalents(step))) == is_right


@pytest.mark.parametrize(("app", "right"), [("com.android.launcher3", [False, True]), ("Settings", [False, False])])
def test_an_icon_on_the_launcher_does_what_open_does(app, right):
    step = make_step(action=Action("open", text="bluetooth"), target=None, app=app)
    step = replace(step, also_right=equivalents(step))
    assert [matches(click(*row.box.centre), step) for row in ROWS[:2]] == right
