"""`Guard` around scripted agents, on drawn screens and with real OCR."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.agent import Answer, Observation
from faithful_agent.core.errors import InputError
from faithful_agent.core.store.screenshots import encode
from faithful_agent.tools.guard.verdict import Guard
from tests.builders import click

SIZE = (360, 640)
GIVE_UP = {"action": "terminate", "status": "failure"}
SWIPE = {"action": "swipe", "coordinate": [180, 500], "coordinate2": [180, 200]}
WAIT = {"action": "wait"}


def drawn(*texts, size=SIZE, type_size=16):
    image = Image.new("RGB", size, "white")
    for x, y, text in texts:
        ImageDraw.Draw(image).text((x, y), text, "black", ImageFont.load_default(type_size), "lm")
    return image


@cache
def settings():
    """Rows, a switch, an icon with a caption and one without, a patch, and a dialog's two buttons."""
    rows = [(20, 100, "Bluetooth"), (20, 120, "Two devices"), (20, 180, "Alarm 1"), (20, 240, "Backup and res...")]
    image = drawn(*rows, (38, 372, "Maps"), (170, 600, "CANCEL"), (290, 600, "SAVE"))
    canvas = ImageDraw.Draw(image)
    canvas.rounded_rectangle((300, 170, 340, 190), 10, "green")
    canvas.rectangle((32, 306, 80, 354), "blue")
    canvas.polygon([(300, 320), (324, 332), (300, 344)], "black")
    for x in range(20, 340, 8):
        canvas.rectangle((x, 430, x + 3, 480), "purple")
    return encode(image)


@pytest.fixture(scope="module")
def ocr_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("ocr")


@pytest.fixture
def tap(ocr_cache):
    def guarded(thought, x, y, elements=(), **options):
        answer = Answer(action=click(x, y).to_json(), thought=thought, text="raw")
        guard = Guard(lambda seen: answer, cache_dir=ocr_cache, **options)
        given = guard(Observation(settings(), "Set the phone up", elements=elements))
        (outcome,) = (name for name, count in guard.counts.items() if count)
        assert (given == answer) == (outcome in ("confirmed", "unchecked"))
        return outcome, given

    return guarded


@pytest.mark.parametrize(
    ("thought", "x", "y", "outcome"),
    [
        ('I tap "Bluetooth".', 50, 100, "confirmed"),
        ('I tap "Bluetooth".', 50, 122, "confirmed"),  # on its subtitle
        ('I tap "Bluetooth".', 200, 110, "confirmed"),  # in the middle of its row
        ('I tap "Alarm 1".', 320, 180, "confirmed"),  # on its switch
        ('I tap "Maps".', 56, 330, "confirmed"),  # on the icon over it
        ("I tap Save.", 310, 600, "confirmed"),
        ("I tap Save.", 200, 600, "elsewhere"),
        ('I tap "Bluetooth".', 50, 180, "elsewhere"),
        ('I tap "Alarm 2".', 50, 180, "absent"),
        ('I tap "Privacy".', 180, 540, "absent"),  # on nothing
        ('I tap "Share".', 180, 540, "absent"),
        ('I tap "Privacy".', 180, 455, "absent"),  # on the patch
        ('I tap "Backup".', 200, 285, "unchecked"),  # where a field under it would be
        ('I tap "Resume".', 308, 332, "unchecked"),  # on the bare icon
        ('I tap "Backup and restore all data".', 60, 240, "unchecked"),
        ('I tap "Настройки".', 180, 455, "unchecked"),
        ("点击“蓝牙”", 50, 100, "unchecked"),
        ("I tap the second row.", 50, 180, "unchecked"),
        ("I tap the second row.", 180, 540, "blank"),
        ("", 180, 540, "blank"),
        ("I tap outside the sheet.", 180, 540, "unchecked"),
        ("I tap the gear icon.", 200, 180, "blank"),  # in the plain middle of a row
        ("Bluetooth is what the user wants.", 50, 100, "confirmed"),
        ("I need to open the Photos app.", 56, 330, "absent"),
        ("I tap the Bluetooth icon.", 56, 330, "elsewhere"),
        ('Both "Save" and "Cancel" are there. I tap "Save".', 200, 600, "elsewhere"),
        ("I tap the save button.", 200, 600, "elsewhere"),
        ("I tap the save button, not Cancel.", 200, 600, "elsewhere"),
        ('I must not tap "Cancel".', 200, 600, "unchecked"),
        ("点击屏幕中间的“确定”按钮", 180, 540, "absent"),
        ('I tap "Confirm".', 310, 600, "unchecked"),
    ],
)
def test_a_tap_is_withheld_only_on_evidence(tap, thought, x, y, outcome):
    assert tap(thought, x, y)[0] == outcome


def test_elements_widen_a_control_but_do_not_vouch_for_hidden_text(tap):
    card = {"box": [0, 80, 360, 200], "clickable": True}
    hidden = {"box": [20, 430, 340, 480], "text": "Privacy", "clickable": True}
    described = {"box": [140, 420, 220, 490], "text": "Privacy"}
    assert tap('I tap "Bluetooth".', 50, 180, [card])[0] == "confirmed"
    assert tap('I tap "Privacy".', 180, 455, [hidden])[0] == "absent"
    assert tap('I tap "Privacy".', 180, 455, [described])[0] == "unchecked"


def verdict(labels, said, at=None, goal="Do the task", **observed):
    """The outcome on a screen with these labels, each at its left end."""
    answer = said if isinstance(said, str | Answer) and said else Answer(action=click(*at).to_json())
    guard = Guard(lambda seen: answer)
    guard(Observation(encode(drawn(*labels)), goal, **observed))
    return max(guard.counts, key=guard.counts.get)


def saying(thought, at=(40, 300), **more):
    return Answer(action=click(*at).to_json(), thought=thought, **more)


@pytest.mark.parametrize(
    ("named", "shown"),
    [
        ("Allow", "Don't allow"),
        ("Don't allow", "Allow"),
        ("Install", "Uninstall"),
        ("Activate account", "Deactivate account"),
        ("Enable notifications", "Disable notifications"),
        ("Sign in now", "Sign up now"),
        ("Turn sharing on", "Turn sharing off"),
        ("Allow all the time", "Deny all the time"),
        ("Accept all cookies", "Reject all cookies"),
        ("Sort ascending", "Sort descending"),
        ("Mark as read", "Mark as unread"),
        ("We agree", "We do not agree"),
        ("Continue with ads", "Continue without ads"),
        ("Follow", "Following"),
        ("Sharing", "Stop sharing"),
        ("Zulassen", "Nicht zulassen"),
    ],
)
@pytest.mark.parametrize("wording", ['I tap "{}".', "I select the {} option."])
def test_an_opposite_is_never_a_match(named, shown, wording):
    assert verdict([(20, 300, shown)], saying(wording.format(named))) == "absent"
    assert verdict([(20, 300, named)], saying(wording.format(named))) == "confirmed"


def test_a_wrapped_negation_is_not_its_own_opposite():
    assert verdict([(20, 280, "Do not"), (20, 300, "disturb")], saying('I tap "Do not disturb".')) == "confirmed"


def test_a_cards_picture_belongs_to_the_title_below_it():
    image = drawn((20, 400, "Morning news"), (20, 500, "Weather"))
    for x in range(20, 340, 8):
        ImageDraw.Draw(image).rectangle((x, 150, x + 3, 380), "purple")
    for title, action in (("Morning news", click(180, 240)), ("Weather", BACK)):
        guard = Guard(lambda seen, title=title: saying(f'I tap "{title}".', (180, 240)))
        assert guard(Observation(encode(image), "Read")).action == action.to_json()


def test_a_better_match_elsewhere_wins_unless_it_is_a_title_or_a_query():
    draft, said = (20, 300, "Save as draft"), saying('I tap "Save".')
    assert verdict([draft, (20, 400, "Save")], said) == "elsewhere"
    assert verdict([draft, (20, 50, "Save")], said) == verdict([draft], said) == "confirmed"
    results = [(20, 150, "Paris"), (20, 300, "Paris, France"), (20, 400, "Paris, Texas")]
    assert verdict(results, saying('I tap "Paris".')) == "confirmed"


def test_a_rows_value_belongs_to_its_title_but_a_second_button_does_not():
    assert verdict([(20, 300, "Language"), (280, 300, "English")], saying('I tap "Language".', (300, 300))) == (
        "confirmed"
    )
    assert verdict([(20, 300, "Previous"), (280, 300, "Continue")], saying('I tap "Previous".', (300, 300))) == (
        "elsewhere"
    )


def test_the_target_the_action_line_the_instruction_and_the_goal_are_read():
    rows, at = [(20, 200, "Timers"), (20, 300, "Alarms")], (40, 300)
    call = json.dumps({"name": "mobile_use", "arguments": {"action": "click", "coordinate": [111, 469]}})
    raw = f'Thought: It is in the list.\nAction: Tap "Timers".\n<tool_call>\n{call}\n</tool_call>'
    assert verdict(rows, saying('I tap "Alarms".', target="timers"), at) == "elsewhere"
    assert verdict(rows, saying('I tap "Timers".', target="alarms"), at) == "confirmed"
    assert verdict(rows, raw, at) == verdict(rows, "", at, instruction="Click on Timers") == "elsewhere"
    assert verdict(rows, "", at, "In Clock, show Timers") == "elsewhere"
    assert verdict(rows, saying("I tap Alarms."), at, "In Clock, show Timers") == "confirmed"
    # The goal may lie several steps ahead, or behind a dialog.
    assert verdict(rows, "", at, "In Clock, show Bedtime") == "unchecked"
    assert verdict([rows[0], (20, 300, "Not now")], "", at, "In Clock, show Timers") == "unchecked"
    assert verdict(rows, "", at, "Tap Timers", history=[{"action": click(9, 9).to_json()}]) == "unchecked"


def test_an_element_may_say_that_an_empty_place_is_a_field():
    field, erased = {"box": [0, 100, 360, 500], "clickable": True}, {"box": [0, 280, 360, 320], "clickable": True}
    assert verdict([], "", (180, 300), elements=[field]) == "unchecked"
    assert verdict([], "", (180, 300), elements=[erased | {"text": "Save"}]) == "blank"


@pytest.mark.parametrize(
    ("thought", "shown", "outcome"),
    [
        ("forward sender (field) @60 47 fits, so I tap it.", "field", "unchecked"),
        ('I tap the "recipient" field.', "field", "unchecked"),
        ("I tap the Recipient field.", "field", "unchecked"),
        ('I tap the "Subject" field.', "field", "elsewhere"),
        ('I tap "Send".', "field", "absent"),
        ("forward sender (field) @60 47 fits, so I tap it.", "nothing", "absent"),
        ("forward sender (field) @60 47 fits, so I tap it.", "banner", "absent"),
    ],
)
def test_an_empty_field_may_go_by_a_name_that_is_written_nowhere(thought, shown, outcome):
    banner = [(100, 300, "Battery low")] if shown == "banner" else []
    labels = [(20, 300, "to:"), (20, 500, "Subject"), *banner]
    field = {"box": [80, 275, 340, 325], "clickable": True, "editable": True}
    assert verdict(labels, saying(thought, (280, 300)), elements=[] if shown == "nothing" else [field]) == outcome


@pytest.mark.slow
def test_the_shared_cases(shared, ocr_cache):
    try:
        font = ImageFont.truetype("DejaVuSans.ttf", 26)
    except OSError:
        pytest.skip("DejaVu Sans is not installed")
    for case in map(json.loads, (shared / "cases/guard.jsonl").read_bytes().splitlines()):
        image = Image.new("RGB", (540, 1200), "white")
        for text, *place in case["labels"]:
            ImageDraw.Draw(image).text(place, text, "black", font, "mm")
        said = case.get("text") or saying(case["thought"], case["tap"])
        seen = Observation(encode(image), "Do the task", elements=case.get("elements", ()))
        given = Guard(lambda _, said=said: said, cache_dir=ocr_cache)(seen)
        assert (given.action["action"] == "click") == (case["right"] == "passes"), case


def test_a_retry_tells_the_agent_why_and_is_checked_too():
    blind, right, seen = saying('I tap "Privacy".', (180, 540)), saying('I tap "Bluetooth".', (50, 100)), []
    for second, expected in ((right, right.action), (blind, BACK.to_json())):
        answers = iter([blind, second])
        guard = Guard(lambda each, answers=answers: seen.append(each) or next(answers), on_stop="retry")
        assert guard(Observation(settings(), "Pair it")).action == expected
        assert sum(guard.counts.values()) == 2
    assert seen[0].goal == "Pair it"
    assert seen[1].goal.startswith("Pair it")
    assert '"Privacy" is not on the screen' in seen[1].goal


def test_log_only_counts_and_logs(caplog):
    blind = saying('I tap "Privacy".', (180, 540), text="raw", target="Privacy")
    guard = Guard(lambda seen: blind, on_stop="log")
    assert (guard(Observation(settings(), "Pair it")), guard.counts["absent"]) == (blind, 1)
    assert '"Privacy" is not on the screen' in caplog.text


@pytest.mark.parametrize(
    "said",
    [
        click(400, 300).to_json(),
        '<tool_call>{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [500, 1700]}}</tool_call>',
    ],
)
def test_a_tap_off_the_screen_is_counted_and_becomes_a_wait_but_not_for_ever(said):
    guard, waited = Guard(lambda seen: said), [{"action": WAIT, "screenshot": settings()}]
    given = [guard(Observation(settings(), "Pair it", history=waited * count)).action for count in range(3)]
    assert (given, guard.counts["off_screen"]) == ([WAIT, WAIT, GIVE_UP], 3)


def test_a_tap_waits_if_its_surroundings_have_changed_since_the_agent_saw_them():
    def given(now, history=()):
        guard = Guard(lambda seen: click(40, 300).to_json(), look_again=lambda: shown(*now), on_stop="ask")
        waits = [{"action": WAIT, "screenshot": shown(*each)} for each in history]
        return guard(Observation(shown("Inbox", "1"), "Read", history=waits)).action, guard.counts["stale"]

    def shown(at_the_tap, elsewhere):
        return encode(drawn((20, 300, at_the_tap), (20, 500, elsewhere)))

    assert given(("Inbox", "A video plays")) == (click(40, 300).to_json(), 0)
    assert given(("Buy now", "1")) == given(("Buy now", "1"), [("Inbox", "1")] * 2) == (WAIT, 1)
    assert given(("Buy now", "1"), [("Always", "1"), ("Moving", "1")])[1] == 0


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ({"action": "scroll", "view": "down"}, "swipe"),
        ({"Action": "navigate_back"}, "system_button"),
        ({"action": "input_text", "text": 7}, "type"),
    ],
)
def test_an_answer_and_a_history_may_say_whatever_a_step_log_may(said, kind):
    given = Guard(lambda seen: said)(Observation(settings(), "Read", history=[{"action": said}]))
    assert given.action["action"] == kind


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 2)])
def test_a_sliver_of_a_screenshot_has_nothing_at_the_tap(size):
    screen = encode(Image.new("RGB", size))
    guard = Guard(lambda seen: saying('I tap "Timer".', (0, 0)), look_again=lambda: screen)
    given = guard(Observation(screen, "Time it", history=[{"action": click(0, 0).to_json(), "screenshot": screen}]))
    assert given.action == BACK.to_json()


def test_it_goes_back_or_asks_with_its_reason(tap):
    _, back = tap('I tap "Privacy".', 180, 540)
    _, asked = tap('I tap "Privacy".', 180, 540, on_stop="ask")
    assert (back.action, back.text, asked.action["action"]) == (BACK.to_json(), "", "ask_user")
    assert all('"Privacy" is not on the screen' in said for said in (back.thought, asked.action["text"]))


def page(text, clock="9:41"):
    """At a real phone's size, on which one digit is a very small part."""
    return encode(drawn((40, 40, clock), (500, 900, text), size=(1080, 2400), type_size=32))


def last_of(*steps):
    """What the guard makes of the last of these screens and actions."""
    *earlier, (screen, action) = steps
    guard = Guard(lambda seen: action)
    given = guard(Observation(screen, "Order", history=[{"screenshot": s, "action": a} for s, a in earlier]))
    return max(guard.counts, key=guard.counts.get), given.action


PLUS, OTHER = click(700, 900).to_json(), click(300, 900).to_json()
A, B, C = page("8"), page("9"), page("0")


def test_a_repeat_on_an_unchanged_screen_is_stopped_whatever_the_clock_or_the_format():
    lossy = io.BytesIO()
    Image.open(io.BytesIO(A)).save(lossy, "JPEG", quality=80)
    for same in (A, page("8", clock="9:42"), lossy.getvalue()):
        assert last_of(*[(A, PLUS)] * 3, (same, click(703, 898).to_json())) == ("repeat", BACK.to_json())
    assert last_of(*[(A, SWIPE)] * 3, (A, None), (A, SWIPE)) == ("repeat", BACK.to_json())
    assert last_of(*[(A, BACK.to_json())] * 4) == ("repeat", GIVE_UP)


@pytest.mark.parametrize(
    "steps",
    [
        [(A, PLUS), (B, PLUS), (C, PLUS)],
        [(A, SWIPE), (B, SWIPE), (C, SWIPE)],
        [(A, PLUS), (A, OTHER)],
        [(A, PLUS)] * 3,  # a Retry, or a shutter
        [(A, WAIT)] * 9,
        [(A, {"action": "key", "text": "volume_up"})] * 9,
        [(A, {"action": "ask_user", "text": "Code?"})] * 9,
        [(A, PLUS), (B, BACK.to_json()), (A, PLUS)],  # a second look
        [(A, PLUS), (B, BACK.to_json()), (C, PLUS), (B, BACK.to_json())],  # the first visit changed something
        [(None, PLUS), (A, PLUS)],
    ],
)
def test_honest_repeats_pass(steps):
    assert last_of(*steps)[1] == steps[-1][1]


@pytest.mark.parametrize(("leave", "rounds"), [(BACK.to_json(), 2), (HOME.to_json(), 2), (OTHER, 4)])
def test_leaving_and_returning_in_a_loop_ends_the_task(leave, rounds):
    assert last_of(*[(A, PLUS), (B, leave)] * rounds) == ("loop", GIVE_UP)


@pytest.mark.parametrize(
    ("returned", "action"),
    [(None, None), (WAIT, WAIT), (Answer(action=WAIT), WAIT), ("I wait.\nwait", WAIT), ("gibberish", None)],
)
def test_a_function_may_return_an_answer_an_action_nothing_or_text(returned, action):
    assert Guard(lambda seen: returned, dialect="compact")(Observation(settings(), "Wait")).action == action


def test_one_guard_serves_many_tasks_and_threads():
    guard, screen = Guard(lambda seen: SWIPE), encode(drawn())
    fresh, stuck = ([{"screenshot": screen, "action": SWIPE}] * count for count in (0, 3))
    with ThreadPoolExecutor(4) as pool:
        given = pool.map(lambda history: guard(Observation(screen, "Read", history=history)), [fresh, stuck] * 10)
    assert [answer.action for answer in given] == [SWIPE, BACK.to_json()] * 10
    assert (guard.counts["no_tap"], guard.counts["repeat"]) == (10, 10)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="load_agent"):
        Guard("models:/agent@champion")
    with pytest.raises(InputError, match="'back', 'ask'"):
        Guard(print, on_stop="Home")
    with pytest.raises(InputError, match="each element"):
        Guard(lambda seen: WAIT)(Observation(settings(), "Wait", elements=[{"bounds": "[0,0][9,9]"}]))


@pytest.mark.parametrize(("shown", "outcome"), [("Concerts", "confirmed"), ("Podcasts", "absent")])
def test_a_polite_goal_names_the_target_of_an_agent_with_no_thought(shown, outcome):
    assert verdict([(20, 300, shown)], "", (40, 300), "I want to hit Concerts") == outcome
