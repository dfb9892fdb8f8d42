"""Which steps a training validates on, and what its score makes of them."""

from collections import Counter
from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, Action
from faithful_agent.engine.validation import beats_start, stratified, success_rates
from tests.builders import make_step

TAPS = [make_step(episode=str(n), goal=str(n), screenshot=f"{n // 10}.png") for n in range(2000)]
TYPING = [replace(step, source="typing", goal=f"Type {step.goal}", action=Action("type", text="tea")) for step in TAPS]


def edited(count, family, kind="trap"):
    return [replace(s, kind=kind, family=family, action=BACK, screenshot=f"{s.id} {family}") for s in TAPS[:count]]


def test_every_family_and_kind_of_action_is_drawn_however_rare():
    steps = [*TAPS, *TYPING[:4], *edited(400, "absent"), *edited(1, "dead_end"), *edited(100, "removal", "control")]
    drawn = Counter(step.family or step.action.name for step in stratified(steps, 64))
    assert (drawn.total(), drawn["type"], drawn["dead_end"]) == (64, 2, 1)
    assert drawn["click"] > drawn["absent"] > drawn["removal"] > 4


def test_the_smallest_sample_has_a_trap():
    steps = [*TAPS, *TYPING, *edited(1, "absent")]
    assert {step.kind for step in stratified(steps, 2)} == {"trap", "general"}


def test_a_question_that_was_logged_again_is_asked_once():
    again = [replace(TAPS[0], episode=f"again {n}") for n in range(50)]
    assert sorted(step.goal for step in stratified([*again, *TAPS[:3]], 256)) == ["0", "1", "2"]


def test_the_groups_share_their_screens():
    assert len({step.screenshot for step in stratified([*TAPS, *TYPING], 100)}) == 5


def rates(**counts):
    """From how many of each kind are right, and how many there are."""
    steps = {kind: replace(TAPS[0], kind=kind) for kind in counts}
    return success_rates([(steps[kind], n < right) for kind, (right, count) in counts.items() for n in range(count)])


def test_a_handful_of_steps_does_not_carry_the_score():
    assert rates(trap=(50, 50), general=(97, 97), control=(0, 3)) == pytest.approx(
        {"trap_sr": 1, "general_sr": 1, "control_sr": 0, "score": 0.985}
    )
    assert rates(trap=(0, 2), general=(100, 100))["score"] > 0.9
    assert rates() == {}


def test_without_a_trap_no_gain_replaces_the_start():
    assert not beats_start(rates(general=(50, 50)), rates(general=(10, 50)), 0.02)
    assert beats_start(rates(general=(50, 50), trap=(1, 1)), rates(general=(10, 50), trap=(1, 1)), 0.02)
