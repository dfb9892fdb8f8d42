"""`Guard` around scripted agents, on drawn screens and with real OCR."""

import io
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
        ("I tap the second row.", 180, 540, "unchecked"),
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
        assert last_of((A, PLUS), (same, click(703, 898).to_json())) == ("repeat", BACK.to_json())
    assert last_of((A, SWIPE), (A, None), (A, SWIPE)) == ("repeat", BACK.to_json())
    assert last_of((A, BACK.to_json()), (A, BACK.to_json())) == ("repeat", GIVE_UP)
    assert last_of(*[(A, WAIT)] * 6)[0] == "repeat"


@pytest.mark.parametrize(
    "steps",
    [
        [(A, PLUS), (B, PLUS), (C, PLUS)],
        [(A, SWIPE), (B, SWIPE), (C, SWIPE)],
        [(A, PLUS), (A, OTHER)],
        [(A, WAIT)] * 5,
        [(A, PLUS), (B, BACK.to_json()), (A, PLUS)],  # a second look
        [(A, PLUS), (B, BACK.to_json()), (C, PLUS), (B, BACK.to_json())],  # the first visit changed something
        [(None, PLUS), (A, PLUS)],
    ],
)
def test_honest_repeats_pass(steps):
    assert last_of(*steps)[1] == steps[-1][1]


@pytest.mark.parametrize("leave", [BACK.to_json(), HOME.to_json(), OTHER])
def test_leaving_and_returning_in_a_loop_ends_the_task(leave):
    assert last_of((A, PLUS), (B, leave), (A, PLUS), (B, leave)) == ("loop", GIVE_UP)


@pytest.mark.parametrize(
    ("returned", "action"),
    [(None, None), (WAIT, WAIT), (Answer(action=WAIT), WAIT), ("I wait.\nwait", WAIT), ("gibberish", None)],
)
def test_a_function_may_return_an_answer_an_action_nothing_or_text(returned, action):
    assert Guard(lambda seen: returned, dialect="compact")(Observation(settings(), "Wait")).action == action


def test_one_guard_serves_many_tasks_and_threads():
    guard, screen = Guard(lambda seen: SWIPE), encode(drawn())
    fresh, stuck = ([{"screenshot": screen, "action": SWIPE}] * count for count in (0, 1))
    with ThreadPoolExecutor(4) as pool:
        given = pool.map(lambda history: guard(Observation(screen, "Read", history=history)), [fresh, stuck] * 10)
    assert [answer.action for answer in given] == [SWIPE, BACK.to_json()] * 10
    assert (guard.counts["no_tap"], guard.counts["repeat"]) == (10, 10)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="load_agent"):
        Guard("models:/agent@champion")
    with pytest.raises(InputError, match="'back' or 'ask'"):
        Guard(print, on_stop="Home")
    with pytest.raises(InputError, match="each element"):
        Guard(lambda seen: WAIT)(Observation(settings(), "Wait", elements=[{"bounds": "[0,0][9,9]"}]))
