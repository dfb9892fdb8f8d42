from dataclasses import replace

import pytest
from hypothesis import given

from faithful_agent.core.actions import BACK, WAIT, Action, swipe
from faithful_agent.core.aims import aim_of
from faithful_agent.core.claims import citation, taught_action
from faithful_agent.core.dialects.compact import COMPACT
from faithful_agent.core.geometry import Box, Point
from faithful_agent.core.listing import controls
from faithful_agent.core.steps import Element
from faithful_agent.method.reward.consistency import consistency
from faithful_agent.method.thoughts.checks import fault
from faithful_agent.method.thoughts.listed import write_thought
from tests.builders import ROWS, SIZE, click, make_step
from tests.strategies import actions

FIELD = Element(Box(20, 600, 380, 660), "Name", clickable=True, editable=True, focused=True)
SWITCH = Element(Box(20, 700, 380, 760), "Dark theme", clickable=True, checked=True)
CLOSE = Element(Box(300, 100, 380, 160), "Not now", clickable=True)
SCREEN = (*ROWS, FIELD, SWITCH)
LIST = Element(Box(0, 100, 400, 480), scrollable=True)
GONE = {"kind": "trap", "family": "removal", "target": None, "target_gone": True, "action": BACK, "elements": ROWS[1:]}
LOADING = Element(Box(150, 400, 250, 430), "Loading...")
TWO_LINES = (Element(Box(20, 100, 200, 130), "Recipes"), Element(Box(20, 135, 380, 160), "Monday"))
HELD = {"action": Action("long_press", Point(300, 145)), "target_guessed": True, "elements": TWO_LINES}


def thought(step, origin):
    return write_thought(step, [origin], controls(step.elements, step.size))


@pytest.mark.parametrize(
    ("goal", "changes", "expected"),
    [
        ("Get me online", {}, "Wi-Fi @50 17 fits, so I tap it."),
        ("Tap Wi-Fi", GONE, '"Wi-Fi" is missing, so I go back.'),
        ("Get me online", GONE, "Nothing here fits, so I go back."),
        ("Share my display", GONE, "Display @50 42 is something else, so I go back."),
        (
            "Tap Wi-Fi",
            GONE | {"action": swipe("up", SIZE), "elements": (LIST, *ROWS[1:])},
            '"Wi-Fi" is missing and there is more below, so I swipe up.',
        ),
        (
            "Get me online",
            GONE | {"mark": "pop-up", "action": click(340, 130), "target": CLOSE.box, "elements": (CLOSE,)},
            "Nothing here fits, but Not now @85 16 closes the pop-up, so I tap it.",
        ),
        ("Share my display", GONE | {"mark": "dialog"}, "Nothing here fits and there is a dialog, so I go back."),
        (
            "Tap Wi-Fi",
            GONE | {"mark": "spinner", "action": WAIT},
            '"Wi-Fi" is missing and there is a spinner, so I wait.',
        ),
        ("Tap Wi-Fi", {"action": WAIT, "target": None, "elements": (LOADING,)}, "The page is loading, so I wait."),
        ("Delete my notes", HELD, "Monday @50 18 fits, so I hold it."),
        ("Go back", {"action": BACK, "target": None}, "Going back is called for, so I go back."),
        (
            "Enter Ada",
            {"action": Action("type", text="Ada"), "target": None},
            "Name (typing) @50 78 has the focus, so I type.",
        ),
        (
            "Use the dark theme",
            {"action": Action("terminate", status="success"), "target": None},
            "Dark theme (on) @50 91 is there and the goal is reached, so I finish.",
        ),
    ],
)
def test_a_thought_cites_a_line_of_the_prompt_and_passes_the_checks(goal, changes, expected):
    origin = make_step(goal=goal, elements=SCREEN)
    step = replace(origin, **changes)
    assert thought(step, origin) == expected
    assert fault(expected, step) is None
    if cited := citation(expected):
        lines = COMPACT.render_elements(controls(step.elements, SIZE), SIZE).splitlines()
        assert f" {cited.caption} @{cited.cell.x} {cited.cell.y}" in lines


@given(actions)
def test_any_action_gets_a_thought_that_passes_the_checks(action):
    target = next((row.box for row in ROWS if action.tap and row.box.holds(action.tap)), None)
    step = make_step(action=action, target=target)
    assert fault(thought(step, step), step) is None


def test_the_taught_tap_is_at_the_cited_place_only_where_that_is_right():
    step = make_step(action=click(30, 110))
    assert taught_action(step, "Wi-Fi @50 17 fits, so I tap it.") == click(202, 140)
    assert taught_action(step, "Display @50 42 fits, so I tap it.") == step.action
    assert taught_action(replace(step, target_guessed=True), "Wi-Fi @50 17 fits, so I tap it.") == step.action


@pytest.mark.parametrize(
    ("text", "action", "expected"),
    [
        ("Display is missing, so I go back.", BACK, 0),
        ('I cannot see the "Display" option, so I go back.', BACK, 0),
        ("There is no Display here, so I go back.", BACK, 0),
        ("没有看到Display，所以返回。", BACK, 0),
        ("Heart is missing, so I go back.", BACK, 1),
        ("I go back.", BACK, 0.5),
        ("Heart @50 42 fits, so I tap it.", click(200, 340), 0),
        ("Heart @50 65 fits, so I tap it.", click(200, 520), 0),
        ("Display @50 42 fits, so I tap it.", click(200, 140), 0),
        ("Dark theme (off) @50 91 fits, so I tap it.", click(200, 730), 0),
        ("Dark theme (on) @50 91 fits, so I tap it.", click(200, 730), 1),
    ],
)
def test_the_reward_checks_what_is_cited_and_what_is_missed(text, action, expected):
    assert consistency(text, action, SCREEN, SIZE) == expected


def test_words_in_a_picture_are_no_invention():
    banner = Element(Box(0, 480, 400, 590), clickable=True)
    assert consistency("Sale @30 65 fits, so I tap it.", click(120, 520), (*SCREEN, banner), SIZE) == 1


def test_the_guard_is_told_the_cited_label():
    assert aim_of("Dark theme (off) @50 91 fits, so I tap it.").names == ("Dark theme",)
