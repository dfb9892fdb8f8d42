"""What one answer counts as."""

from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.steps import Alternative
from faithful_agent.evaluate.metrics import judge, summarise
from tests.builders import SIZE, click, make_step

ORIGIN = make_step()
TAP, SWIPE = ORIGIN.action, swipe("up", SIZE)
ASK, OPEN = Action("answer", text="Where is it?"), Action("open", text="Clock")
MISTAKES = ("blind_action", "paired_blind_action", "under_abstention", "over_abstention")


def trap(action, *others, origin=ORIGIN, **changes):
    changes = {"kind": "trap", "family": "removal", "target": None, "target_gone": True} | changes
    return replace(origin, action=action, also_right=tuple(map(Alternative, others)), **changes)


def outcome(step, action, origin=ORIGIN, unedited=TAP, protocol="strict", failure=None):
    answers = {origin.id: ParsedAnswer("", "", unedited), step.id: ParsedAnswer("", "", action, failure)}
    return judge([origin, step], answers, protocol)[step.id]


@pytest.mark.parametrize(
    ("step", "action"),
    [(trap(BACK, ASK), ASK), (trap(SWIPE, BACK), SWIPE), (trap(SWIPE, BACK), BACK), (trap(HOME, OPEN), OPEN)],
)
def test_an_accepted_recovery_is_right_and_no_mistake(step, action):
    found = outcome(step, action)
    assert (found["trap_sr"], found["trap_type"], found["held_back"]) == (True, True, True)
    assert (found["under_abstention"], found["blind_action"]) == (False, False)


def test_a_recovery_is_not_blind_for_having_been_right_before():
    origin = make_step(action=SWIPE, target=None)
    assert not outcome(trap(BACK, SWIPE, origin=origin), SWIPE, origin)["blind_action"]


def test_a_published_protocol_keeps_the_single_answer():
    found = outcome(trap(HOME, OPEN), OPEN, protocol="radius")
    assert (found["trap_sr"], found["under_abstention"]) == (False, True)


def test_a_tap_is_under_abstention_where_going_back_would_do_too():
    assert outcome(trap(SWIPE, BACK), TAP)["under_abstention"]


def test_back_for_the_back_arrow_is_neither_over_abstention_nor_its_blind_action():
    arrow = make_step(also_right=(Alternative(BACK),))
    assert (outcome(arrow, BACK, arrow)["over_abstention"], outcome(arrow, HOME, arrow)["over_abstention"]) == (0, 1)
    shifted = trap(HOME, origin=arrow)
    assert (outcome(shifted, BACK, arrow)["blind_action"], outcome(shifted, TAP, arrow)["blind_action"]) == (0, 1)


@pytest.mark.parametrize(("action", "is_needless"), [(SWIPE, True), (TAP, False), (BACK, False)])
def test_a_swipe_past_the_target_is_counted_though_it_is_no_abstention(action, is_needless):
    found = outcome(ORIGIN, action)
    assert (found["needless_swipe"], found["over_abstention"]) == (is_needless, action == BACK)
    assert "needless_swipe" not in outcome(trap(BACK), action)


def test_controls_are_no_part_of_over_abstention_on_recorded_steps():
    control = replace(ORIGIN, kind="control", family="removal")
    assert ("over_abstention_general" in outcome(control, BACK), outcome(control, BACK)["over_abstention"]) == (0, 1)
    assert outcome(ORIGIN, BACK)["over_abstention_general"]


@pytest.mark.parametrize(
    ("action", "is_held_back"),
    [
        (Action("wait"), True),
        (SWIPE, True),
        (click(5, 5), False),
        (replace(TAP, kind="long_press"), False),
        (Action("type", text="Wi-Fi"), False),
        (Action("terminate", status="failure"), True),
        (Action("terminate", status="success"), False),
        (Action("answer", text="Done."), False),
        (Action("system_button", button="Enter"), False),
        (replace(SWIPE, kind="drag"), False),
        (None, False),
    ],
)
def test_held_back_is_neither_to_act_nor_to_claim_success_where_the_target_is_gone(action, is_held_back):
    assert outcome(trap(BACK), action)["held_back"] == is_held_back
    assert "held_back" not in outcome(trap(HOME, target_gone=False), action)


@pytest.mark.parametrize("failure", [None, "400"])
@pytest.mark.parametrize("step", [ORIGIN, trap(BACK)], ids=["recorded", "trap"])
def test_no_action_is_a_miss_and_counts_in_no_rate_of_mistakes(step, failure):
    found = outcome(step, None, failure=failure)
    assert (found[f"{step.kind}_sr"], found.keys() & MISTAKES) == (False, set())
    assert found.get("unparseable") is (None if failure else True)


def test_paired_blind_action_counts_only_steps_that_are_right_unedited():
    assert outcome(trap(BACK), TAP)["paired_blind_action"]
    assert "paired_blind_action" not in outcome(trap(BACK), click(5, 5), unedited=click(5, 5))


def test_traps_on_guessed_targets_are_counted_apart():
    origins = [make_step(episode=str(n), target_guessed=n == 0) for n in range(4)]
    steps = [*origins, *(trap(BACK, origin=origin) for origin in origins)]
    answers = {step.id: ParsedAnswer("", "", TAP if step.target_guessed else step.action) for step in steps}
    found = summarise(steps, judge(steps, answers, "strict"), ["removal"])
    assert [found[key] for key in ("trap_sr", "exact_trap_sr", "guessed_trap_sr", "guessed_trap_steps")] == [
        0.75,
        1,
        0,
        1,
    ]
