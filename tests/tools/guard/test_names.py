"""Which label a thought or a goal names for a tap."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faithful_agent.core.actions import BACK
from faithful_agent.core.agent import Question
from faithful_agent.tools.guard.names import target_name
from tests.builders import SIZE, click, picture


def named(thought="", goal="Turn on Wi-Fi in Settings", history=(), instruction=None):
    name = target_name(thought, Question("s.png", picture, SIZE, goal, history, instruction))
    return name and name.text


@pytest.mark.parametrize(
    ("thought", "label"),
    [
        ('I tap "Save".', "Save"),
        ("I will click on the 'Add to cart' button at the bottom.", "Add to cart"),
        ("I tap the button labeled “Got it”, then type the name.", "Got it"),
        ("Tap Add to Cart.", "Add to Cart"),
        ("Tap Not now", "Not now"),
        ("I press Sign in.", "Sign in"),
        ("Click on Newsstand to view categories", "Newsstand"),
        ("I long press the Drafts row under Inbox.", "Drafts"),
        ("I see Jazz 30 Rock 43. Jazz 30 is there, so I tap it.", "Jazz"),
        ('The "Save" button is at the bottom. I will tap it.', "Save"),
        ('"Save" is missing, so I tap "Done" instead.', "Done"),
        ("我需要点击“蓝牙”按钮。", "蓝牙"),
        ("I tap the first result.", None),
        ('I tap the "Share" icon.', None),
        ('I tap "Acme logo".', None),
        ("I tap the Search bar.", None),
        ('I tap the switch next to "Wi-Fi".', None),
        ('I need "Privacy" and there is a menu, so I tap it.', None),
        ('I tap "+".', None),
        ("I need to open Settings.", None),
        ('I will not tap "Delete".', None),
        ('I scroll down and then tap "About".', None),
    ],
)
def test_a_thought_names_a_label_only_as_the_object_of_its_tap(thought, label):
    assert named(thought) == label


@pytest.mark.parametrize(
    ("goal", "label"),
    [
        ("Tap Timer", "Timer"),
        ('Click on "Timer".', "Timer"),
        ('Find "Timer" and tap it', "Timer"),
        ("Open Timer", None),
        ("Select Dark theme in Settings", None),
        ('In Clock, tap "Timer"', None),
        ('Open Clock. Tap "Timer".', None),
        ('Tap "Timer" and set it to five minutes', None),
    ],
)
def test_only_a_goal_of_one_step_names_this_steps_target(goal, label):
    assert named(goal=goal) == label


def test_the_goal_yields_to_the_thought_the_instruction_and_an_earlier_tap():
    goal = 'Tap "Timer"'
    assert named('I tap "Tools".', goal) == named(goal=goal, instruction="Click on Tools") == "Tools"
    assert named("I tap the three dots.", goal) is named(goal=goal, history=(click(5, 5),)) is None
    assert named("What I need is there, so I tap it.", goal, history=(BACK,)) == "Timer"


def test_thoughts_that_describe_their_target_name_no_label(shared):
    cases = map(json.loads, (shared / "cases" / "thoughts.jsonl").read_text().splitlines())
    assert {named(case["thought"]) for case in cases} == {None}


@given(st.lists(st.sampled_from(["tap ", "it", '"', "Save", " ", ". ", "the ", "not ", "点击", "\n", "button", " in"])))
def test_a_name_is_always_a_part_of_what_was_said(parts):
    assert (named("".join(parts)) or "") in "".join(parts)
