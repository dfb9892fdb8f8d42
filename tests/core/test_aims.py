"""What a thought, a target or a goal says that a tap is aimed at."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faithful_agent.core.aims import aim_of, aim_of_goal, aim_of_target


def read(aim):
    return aim and aim.names and (*aim.names, aim.kind, aim.certainty)


@pytest.mark.parametrize(
    ("thought", "name"),
    [
        ('I tap "Save".', "Save"),
        ("I will click on the 'Add to cart' button at the bottom.", "Add to cart"),
        ("Tap 'Don't allow' to refuse.", "Don't allow"),
        ("I tap the button labeled “Got it”, then type the name.", "Got it"),
        ("Tap Add to Cart.", "Add to Cart"),
        ("Tap Not now", "Not now"),
        ("I press **Sign in** to go on.", "Sign in"),
        ("Click on Newsstand to view categories", "Newsstand"),
        ("I long press the Drafts row under Inbox.", "Drafts"),
        ("Click the ImageButton with text 'Done' (index 4).", "Done"),
        ('Click "OK" in the "Rename" dialog.', "OK"),
        ("I see Jazz 30 Rock 43. Jazz 30 is there, so I tap it.", "Jazz"),
        ('"Save" is missing, so I tap "Done" instead.', "Done"),
        ('I tap "12". Then I tap "OK".', "12"),
        ('I will tap Skip. Once the dialog is gone, I tap "Bill".', "Skip"),
        ('Action: Click "Skip". Next step: click "Bill".', "Skip"),
        ('I need to open a note. Next, I tap "Edit".', "Edit"),
        ("点击屏幕中间的“确定”按钮", "确定"),
        ('My plan:\n1. Tap "Edit".\n2. Tap "Crop".', "Edit"),
        ('"AM" is at index 7.\nClicking on the "AM" radio button.', "AM"),
        ('I need to tap "Next".\nAction: tap(3)\nSummary: I tapped Mail to open the Mail app.', "Next"),
        ("我需要点击“蓝牙”按钮。", "蓝牙"),
    ],
)
def test_the_object_of_a_tap_is_a_sure_name(thought, name):
    assert read(aim_of(thought)) == (name, "label", "sure")


@pytest.mark.parametrize(
    ("thought", "expected"),
    [
        ('I tap the "Share" icon.', ("Share", "icon", "sure")),
        ('I tap "Acme logo".', ("Acme logo", "icon", "sure")),
        ("I tap the Company field.", ("Company", "field", "sure")),
        ("I need to open Settings.", ("Settings", "label", "likely")),
        ('The "Save" button is at the bottom. I will tap it.', ("Save", "label", "likely")),
        ('I need to find the element with the text "Save" and click on it.', ("Save", "label", "likely")),
        ("Let me click the message with Sam.", ("Sam", "label", "likely")),
        ('Skip the ad first. Next, I tap "Bill".', ("Bill", "label", "guess")),
        ('Tapping "Connect" would leave the app.', ("Connect", "label", "guess")),
        ('Should I tap "Connect"? No.', ("Connect", "label", "guess")),
        ('I am to click "Help", but there is only a form.', ("Help", "label", "guess")),
        ("I tap the compose button.", ("compose", "label", "guess")),
        ('The day is shown. After picking it, I tap "OK".', ("OK", "label", "guess")),
    ],
)
def test_other_names_are_held_against_a_tap_only_in_part(thought, expected):
    assert read(aim_of(thought)) == expected


@pytest.mark.parametrize(
    "thought",
    [
        "I tap the first result.",
        'I tap the first result for "pizza".',
        'I tap the switch next to "Wi-Fi".',
        "点击“蓝牙”右侧的开关",
        "I open the story about Rome.",
        "I tap the PDF file.",
        "I tap the blue button.",
        'I need "Privacy" and there is a menu, so I tap it.',
        'I tap "+".',
        "1. **Action:** `click` 2. **Target:** the element.",
        'I will not tap "Delete".',
        'I scroll down and then tap "About".',
    ],
)
def test_a_description_names_nothing(thought):
    assert not read(aim_of(thought))


def test_a_target_is_a_label_unless_it_reads_as_a_description():
    assert read(aim_of_target("sign in to continue")) == ("sign in to continue", "label", "sure")
    assert read(aim_of_target("the Save button at the top")) == ("Save", "label", "sure")
    assert not read(aim_of_target("first result"))
    assert aim_of_target("gear icon").kind == "icon"


@pytest.mark.parametrize(
    ("goal", "certainty"),
    [
        ("Tap Timer", "sure"),
        ('Click on "Timer".', "sure"),
        ('Find "Timer" and tap it', "sure"),
        ('Select "Timer"', "sure"),
        ("I want to hit Timer", "sure"),
        ("Could you please pick Timer?", "sure"),
        ("Can you tap Timer in Clock?", "guess"),
        ("Open Timer", "guess"),
        ("In Clock, show Timer", "guess"),
        ("Go to Timer in Clock", "guess"),
        ('In Clock, tap "Timer"', "guess"),
        ('Open Clock. Tap "Timer".', None),
        ('Tap "Timer" and set it to five minutes', None),
    ],
)
def test_only_a_goal_of_one_tap_is_sure_to_name_this_steps_target(goal, certainty):
    aim = aim_of_goal(goal)
    assert (aim and (aim.names, aim.certainty)) == (certainty and (("Timer",), certainty))


def test_thoughts_that_describe_their_target_are_sure_of_no_name(shared):
    cases = map(json.loads, (shared / "cases" / "thoughts.jsonl").read_text().splitlines())
    assert not any((aim := aim_of(case["thought"])) and aim.names and aim.certainty == "sure" for case in cases)


@given(st.lists(st.sampled_from(["tap ", "it", '"', "Save", " ", ". ", "the ", "not ", "点击", "\n", "button", " in"])))
def test_a_name_is_always_a_part_of_what_was_said(parts):
    said = "".join(parts)
    for aim in filter(None, (aim_of(said), aim_of_goal(said), aim_of_target(said))):
        assert all(name and name in said for name in aim.names)
