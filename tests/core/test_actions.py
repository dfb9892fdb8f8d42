"""The actions that no dialect's prompt offers, and that real agents have."""

import pytest

from faithful_agent.core.actions import ASK_USER, BACK, RECENTS, Action, ParsedAnswer, swipe
from faithful_agent.core.dialects.autoglm import AUTOGLM
from faithful_agent.core.dialects.compact import COMPACT
from faithful_agent.core.dialects.mobile_use import MOBILE_USE
from faithful_agent.core.dialects.ui_tars import UI_TARS
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point
from faithful_agent.evaluate.protocols import PROTOCOLS, is_right
from faithful_agent.method.reward.consistency import consistency
from faithful_agent.method.reward.terms import match
from tests.builders import ROWS, SIZE, click, make_step

DOUBLE_TAP = Action("double_tap", Point(200, 140))
DRAG = Action("drag", Point(200, 600), Point(200, 140))
KEY = Action("key", text="volume_up")
QUESTION = Action("ask_user", text='Which "Ada"?')
THOUGHTS = {
    DOUBLE_TAP: "Wi-Fi is there, so I double tap it.",
    DRAG: "I drag up.",
    KEY: "I press the key.",
    RECENTS: "I press Recents.",
    ASK_USER: "It is missing, so I ask the user.",
    QUESTION: "有两个，所以询问用户。",
}


@pytest.mark.parametrize(
    "dialect", [COMPACT, MOBILE_USE, UI_TARS, AUTOGLM], ids=["compact", "mobile_use", "ui_tars", "autoglm"]
)
@pytest.mark.parametrize("action", THOUGHTS, ids=str)
def test_each_can_be_taught_and_remembered_in_every_dialect(dialect, action):
    answer = dialect.parse_answer(dialect.render_answer("So.", action, SIZE), SIZE)
    step = make_step(action=action, target=ROWS[0].box if action.tap else None)
    assert all(is_right(answer.action, step, protocol) for protocol in PROTOCOLS)
    assert match(answer, step) > 0.9
    prompts = {
        dialect.render_prompt("Call", [earlier], SIZE, None, True) for earlier in (action, BACK, click(200, 140))
    }
    assert len(prompts) == 3
    assert Action.from_json(action.to_json()) == action


@pytest.mark.parametrize("action", THOUGHTS, ids=str)
def test_each_agrees_with_its_own_thought_alone(action):
    agreeing = {other.name for other, thought in THOUGHTS.items() if consistency(thought, action, ROWS, SIZE) == 1}
    assert agreeing == {action.name}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_drag_scrolls_as_a_swipe_does_but_a_recorded_drag_needs_its_ends(protocol):
    assert is_right(DRAG, make_step(action=swipe("up", SIZE)), protocol)
    assert not is_right(DRAG, make_step(action=swipe("left", SIZE)), protocol)
    assert not is_right(Action("drag", Point(200, 600), Point(200, 400)), make_step(action=DRAG), protocol)
    assert not is_right(Action("key", text="volume_down"), make_step(action=KEY), protocol)
    assert not is_right(click(200, 140), make_step(action=DOUBLE_TAP), protocol)


def test_any_question_is_as_good_as_another_and_abstains():
    assert match(ParsedAnswer("", "", Action("ask_user", text="Who?")), make_step(action=QUESTION)) == 1
    assert QUESTION.abstains


@pytest.mark.parametrize(("name", "action"), [("KEYCODE_VOLUME_UP", KEY), ("Back", BACK), ("app_switch", RECENTS)])
def test_a_key_has_one_spelling(name, action):
    assert Action.from_json({"action": "key", "text": name}) == action


@pytest.mark.parametrize("start", [None, [30, 500], [30, 0], [400, 800]])
def test_a_swipe_by_direction_says_whose_it_is(start):
    finger, view = ({"action": "swipe", "coordinate": start, **way} for way in ({"finger": "up"}, {"view": "Down"}))
    action = Action.from_json(finger, SIZE)
    action.check_fits(SIZE)
    assert action.direction == "up"
    assert Action.from_json(view, SIZE) == action
    with pytest.raises(InputError, match="says whose it is"):
        Action.from_json({"action": "swipe", "coordinate": start, "direction": "up"}, SIZE)
