import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.dialects.compact import parse_answer, render_answer, render_prompt
from tests.builders import SIZE, click
from tests.strategies import actions


@given(actions)
def test_an_answer_parses_back_to_its_action(action):
    answer = parse_answer(render_answer("I see it.\nSo I act.", action, SIZE), SIZE)
    assert answer.thought == "I see it. So I act."
    if action.tap:
        assert answer.action.kind == action.kind
        assert math.dist(answer.action.tap, action.tap) <= math.hypot(*SIZE) / 200
    else:
        assert answer.action == action


@given(actions)
def test_an_action_survives_json(action):
    assert Action.from_json(action.to_json()) == action


@pytest.mark.parametrize(
    "text",
    [
        "",
        "tap 100 5",
        "tap 5",
        "tap ٣ ٤",
        "swipe around",
        'type ""',
        "type hi",
        'type "a" b',
        'type "\\ud800"',
        "back\nok",
    ],
)
def test_malformed_answers_have_no_action(text):
    assert parse_answer(text, SIZE).action is None


@given(st.text())
def test_any_text_parses_or_has_no_action(text):
    action = parse_answer(text, SIZE).action
    assert action is None or Action.from_json(action.to_json()) == action


def test_the_prompt_is_the_one_that_stored_checkpoints_were_trained_on():
    assert render_prompt("Call\nAda", [click(200, 40), BACK], SIZE, "Tap her name", can_open=True) == (
        "Actions: tap X Y hold X Y swipe type open answer back home menu enter wait done fail\n"
        "Goal: Call Ada\nDid: tap 50 05; back\nNow: Tap her name"
    )


def test_open_is_offered_only_where_the_source_has_it():
    assert "open" not in render_prompt("Call", [], SIZE, None, can_open=False)
