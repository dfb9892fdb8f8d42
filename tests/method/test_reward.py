import json
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faithful_agent.core.actions import BACK, DIRECTIONS, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.geometry import Box, square
from faithful_agent.core.matching import matches
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.steps import Alternative, Element
from faithful_agent.evaluate.protocols import PROTOCOLS, is_right
from faithful_agent.method.reward.consistency import consistency
from faithful_agent.method.reward.terms import reward, reward_terms
from tests.builders import ROWS, SIZE, click, make_step
from tests.strategies import actions, points, texts

THOUGHTS = st.sampled_from(
    ["", "I tap it.", "I go back.", "I swipe up.", "I type.", 'I tap "Display".', "I wait or tap."]
)
WIFI, HOME_ROW = click(200, 140), click(200, 440)


def typed(text, kind="type"):
    return Action(kind, text=text)


@st.composite
def pairs(draw):
    """A true action and a prediction, often of the same kind, since those are the close calls."""
    truth = draw(actions)
    alike = st.just(truth)
    if truth.tap:
        alike = st.builds(Action, st.just(truth.kind), points)
    elif truth.text:
        alike = st.builds(Action, st.just(truth.kind), text=texts)
    target = truth.tap and square(truth.tap, draw(st.integers(2, 400)))
    step = make_step(action=truth, target=target, target_guessed=draw(st.booleans()))
    return step, draw(st.one_of(alike, st.just(truth), actions))


@given(pairs(), THOUGHTS, st.sampled_from([0.715, 0.85, 1.0]))
def test_right_actions_score_above_a_half_and_wrong_ones_below(pair, thought, weight):
    step, action = pair
    total = reward(ParsedAnswer("", thought, action), step, reward_terms(Rft(match_weight=weight))).total
    assert 0.5 < total <= 1 if matches(action, step) else 0 <= total < 0.5


def test_an_unparseable_answer_earns_nothing():
    assert reward(ParsedAnswer("I tap it.", "I tap it.", None), make_step(), reward_terms(Rft())).total == 0


def test_taps_earn_more_toward_the_centre():
    scores = [
        reward(ParsedAnswer("", "", click(200, y)), make_step(), reward_terms(Rft())).terms["match"]
        for y in (140, 160, 180, 190, 300, 700)
    ]
    assert scores == pytest.approx([1, 0.85, 0.7, 0.225, 0.06, 0])


@pytest.mark.parametrize(
    ("truth", "predicted", "right"),
    [
        (WIFI, click(21, 179), True),
        (WIFI, click(200, 190), False),
        (WIFI, Action("long_press", WIFI.coordinate), False),
        (BACK, HOME, False),
        (swipe("up", SIZE), Action("swipe", click(10, 700).tap, click(40, 600).tap), True),
        (swipe("up", SIZE), swipe("down", SIZE), False),
        (typed("Red Shoes"), typed("ｒｅｄ  shoes!"), True),
        (typed("red shoes"), typed("red shoes sale"), False),
        (typed("cancel my order"), typed("my order"), False),
        (typed("New York"), typed("York"), False),
        (typed("York"), typed("New York"), False),
        (typed("The Who"), typed("Who"), False),
        (typed("取消我的订单"), typed("我的订单"), False),
        (typed("C#"), typed("C"), False),
        (typed("learn C++ today"), typed("learn C today"), False),
        (typed("C#", "open"), typed("C", "open"), False),
        (typed(".NET jobs"), typed("net jobs"), False),
        (typed("blood type A-"), typed("blood type A"), False),
        (typed("tip 15%"), typed("tip 15"), False),
        (typed("add .5 kg"), typed("add 5 kg"), False),
        (typed("@ann"), typed("ann"), False),
        (typed("hunter2!"), typed("hunter2"), False),
        (typed("Well... a long-term plan?"), typed("well, a long term plan"), True),
        (typed("red shoes"), typed("red hat"), False),
        (typed("Send 50 to Ann for the concert"), typed("Send 500 to Ann for the concert"), False),
        (typed("Send 50 to Ann for the concert"), typed("Send 50 to Eve for the concert"), False),
        (typed("Send 50 to Ann for the concert"), typed("send 50 to Ann, for concert."), True),
        (typed("set it to 5 degrees"), typed("set it to -5 degrees"), False),
        (typed("pay 1.50 today"), typed("pay 1 50 today"), False),
        (typed("book table 4"), typed("book table"), False),
        (typed("lunch at 1 pm"), typed("lunch at 1"), False),
        (typed("set lunch for 1 p.m."), typed("set lunch for 1"), False),
        (typed("I come today"), typed("I cannot come today"), False),
        (typed("I can't come today"), typed("I can’t come today"), True),
        (typed("add twenty eggs"), typed("add twenty two eggs"), False),
        (typed("转账五元"), typed("转账五十元"), False),
        (typed("do call me today"), typed("do not call me today"), False),
        (typed("jo@example.org"), typed("mary.jo@example.org"), False),
        (typed("mail jo@example.org"), typed("Mail JO@example.org."), True),
        (typed("example.org/news"), typed("example.org/news/old"), False),
        (typed("Oslo to Rome"), typed("Rome to Oslo"), False),
        (typed("北京天气"), typed("北京的天气"), True),
        (typed("Zoho Meeting", "open"), typed("zoho meeting", "open"), True),
        (typed("Zoho Meeting", "open"), typed("Zoho Meeting app", "open"), False),
        (Action("wait", time=1), Action("wait", time=5), True),
        (Action("terminate", status="success"), Action("terminate", status="failure"), False),
    ],
)
def test_strict_protocol(truth, predicted, right):
    assert matches(predicted, make_step(action=truth)) is right


def test_an_action_that_is_also_right_earns_as_much_but_not_under_a_published_protocol():
    step = make_step(
        action=swipe("up", SIZE), target=None, also_right=(Alternative(BACK), Alternative(WIFI, ROWS[0].box))
    )
    given = [swipe("up", SIZE), BACK, WIFI, HOME, click(200, 700)]
    earned = [reward(ParsedAnswer("", "", action), step, reward_terms(Rft())) for action in given]
    assert [(each.terms["match"], each.right) for each in earned] == [(1, True)] * 3 + [(0, False)] * 2
    assert {name for name in PROTOCOLS if is_right(BACK, step, name)} == {"strict"}


def test_the_inputs_that_were_once_misjudged(command, shared):
    assert json.loads(command("score", shared / "cases/pairs.jsonl", "--json")[1])["sr"] == 0
    for case in map(json.loads, (shared / "cases/thoughts.jsonl").read_bytes().splitlines()):
        assert consistency(case["thought"], Action.from_json(case["action"]), (), SIZE) == case["right"], case


def test_a_guessed_target_is_judged_by_distance():
    step = make_step(target_guessed=True)
    assert matches(click(232, 140), step)
    assert not matches(click(233, 140), step)


@pytest.mark.parametrize(
    ("thought", "action", "expected"),
    [
        ("The row is there, so I tap it.", WIFI, 1),
        ("A list of settings.", WIFI, 0.5),
        ("I go back.", WIFI, 0),
        ("I could tap it. But it is gone, so I go back.", BACK, 1),
        ("I should not tap here.", WIFI, 0.5),
        ("I cannot tap it, so I go back.", BACK, 1),
        ("Instead of tapping, I press Back.", BACK, 1),
        ('I tap "Home".', HOME_ROW, 1),
        ('I tap "Home".', HOME, 0),
        ("I press Home.", HOME, 0.5),
        ("I go back to the home screen.", HOME, 0.5),
        ("I tap, swipe, type or go back.", WIFI, 0),
        ("tap swipe type wait", WIFI, 0),
        *((f"It is there, so I tap {label}.", WIFI, 1) for label in ("Stop", "Finish", "Answer", "Write a review")),
        ("I tap Stop.", Action("terminate", status="success"), 0),
        ("I tap Stop or Go back.", WIFI, 0),
        ("I type Hold on.", typed("Hold on"), 1),
        ("I scroll down to find it and read it.", swipe("up", SIZE), 1),
        ("I swipe up.", swipe("down", SIZE), 0),
        ("Swipe from right to left.", swipe("left", SIZE), 1),
        ("I tap Wi-Fi to open its page.", WIFI, 1),
        ("I tap Bluetooth.", WIFI, 0),
        ('"Display" is there, so I tap it.', WIFI, 0),
        ('I see Wi-Fi, Display. "Wi-Fi" is there, so I tap it.', WIFI, 1),
        ("I need to tap Wi-Fi, but it is covered, so I go back.", BACK, 1),
        ("There is no Wi-Fi to tap, so I go back.", BACK, 1),
        ("To turn on Wi-Fi I need to go back.", BACK, 1),
        ("I need to open the app drawer, so I swipe up.", swipe("up", SIZE), 1),
        ("I tap the field so I can type.", WIFI, 1),
        ("I tap Display, not Wi-Fi.", WIFI, 0),
        ("Display 42 is there, so I tap it.", WIFI, 0),
        ("I give up.", Action("terminate", status="success"), 0),
        ("The button is nowhere to be seen, so I give up.", Action("terminate", status="failure"), 1),
        ("This is not the Maps app, so I go back to the home screen.", HOME, 1),
        ("This is not the Maps app, so I go back to the home screen.", WIFI, 0),
        ("I won't go back; I tap the row.", BACK, 0),
        ("这不是地图应用，所以我回到主屏幕。", HOME, 1),
        ("无法完成任务，我放弃。", Action("terminate", status="failure"), 1),
        ("无法完成任务，我放弃。", Action("terminate", status="success"), 0),
        ("页面还在加载，我等待。", Action("wait"), 1),
        ("目标不见了，所以我返回。", BACK, 1),
        ("不要点击，应该返回上一页。", BACK, 1),
        ("不要点击，应该返回上一页。", WIFI, 0),
        ("点击“返回”。", BACK, 0),
        ("向上滑动。", swipe("up", SIZE), 1),
        ("点击输入框。", WIFI, 1),
        ("点击或者滑动。", WIFI, 0),
        # A plan means its first step.
        ("I press Home and open Maps.", HOME, 1),
        ("I press Home and open Maps.", typed("Maps", "open"), 0),
        ("I tap Wi-Fi, then tap Display.", WIFI, 1),
        ("I tap Display, then tap Wi-Fi.", WIFI, 0),
        ("I tap Wi-Fi or go back, and then wait.", WIFI, 0),
        ("先返回，然后点击列表。", BACK, 1),
        ("I dismiss this sheet and pick another row.", BACK, 1),
        ("I exit the app and launch Maps.", HOME, 1),
        ("I go back by clicking the chevron.", WIFI, 1),
        ("I tap the box. This allows searching by entering a word.", WIFI, 1),
        ("Wait, it is the first row, I tap it.", WIFI, 1),
        ("I tap the query/input box.", WIFI, 1),
        # What it says of the screen and of the text must be true.
        ("Sound 17 is there, so I tap it.", WIFI, 0),
        ("Dark Mode is there, so I tap it.", click(200, 700), 0),
        ('I tap "Sound".', WIFI, 0),
        ('I tap the "Sound" icon.', click(200, 700), 1),
        ("I see Sound 17 Display 42. Display 42 is there, so I tap it.", click(200, 340), 0),
        ("I see gap 17 Display 42. Display 42 is there, so I tap it.", click(200, 340), 1),
        ("I see 12 rows. Sound is missing, so I go back.", BACK, 1),
        ("What I need is there, so I tap it.", WIFI, 1),
        ("Keyboard is visible, so I go back.", BACK, 1),
        ('"Sound" is visible, so I go back.', BACK, 0),
        ("Now Display is there, so I tap it.", click(200, 340), 1),
        ('I type "red shoes".', typed("Red shoes"), 1),
        ('I type "red shoes".', typed("blue hat"), 0),
        ('I type in the "Search" field.', typed("blue hat"), 1),
        ("tap", WIFI, 0.5),
        ("I will tap it.", WIFI, 0.5),
        ("wait", Action("wait"), 0.5),
    ],
)
def test_consistency(thought, action, expected):
    assert consistency(thought, action, ROWS, SIZE) == expected


def test_naming_one_key_and_tapping_another_is_a_contradiction():
    keys = [Element(Box(100 * at, 0, 100 * at + 90, 90), digit, clickable=True) for at, digit in enumerate("789")]
    assert [consistency("I tap the digit 8.", key_tap, keys, SIZE) for key_tap in (click(45, 45), click(145, 45))] == [
        0,
        1,
    ]


def test_the_rule_reads_what_people_write(shared):
    lines = [json.loads(line) for line in (shared / "reference/step_wording.jsonl").read_bytes().splitlines()]
    cases = [(line["wording"], Action.from_json(line["action"])) for line in lines]
    # The file's waits repeat other steps' words, and its swipes' directions are noisy, so any direction will do.
    swipes, examples = [swipe(way, SIZE) for way in DIRECTIONS], {action.name: [action] for _, action in cases}
    own, others = [], []
    for text, truth in cases:
        if truth.kind != "wait":
            kinds = examples | {truth.name: [truth]} | {"swipe": swipes}
            denied = {name: all(consistency(text, each, (), SIZE) == 0 for each in kinds[name]) for name in kinds}
            own.append(denied.pop(truth.name))
            others.append(list(denied.values()))
    pairs = [each for row in others for each in row]
    print(f"contradictions: {fmean(own):.1%} of {len(own)}, {fmean(pairs):.1%} of {len(pairs)}")
    print(f"wordings that contradict all other types: {fmean(map(all, others)):.1%}")
    assert fmean(own) <= 0.0174
    assert fmean(pairs) >= 0.921
