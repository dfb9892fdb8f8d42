import re
from collections import defaultdict
from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element
from faithful_agent.core.text import fold, mentions
from faithful_agent.data.tasks import wordings
from faithful_agent.data.tasks.controls import read_screen
from faithful_agent.data.tasks.kinds import TASKS_PER_SCREEN, tasks_for
from tests.data.tasks.form import ARROW, COVERED, FIELD, NAMELESS, ROWS, SWITCH, TABS, TREE, changed, picture


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The tasks of many screens that differ by an idle line, which seeds the draws; by kind."""
    cache = tmp_path_factory.mktemp("cache")

    def by_kind(tree=TREE, app="com.example.mail", screens=40, keys=""):
        screen, found = read_screen(tree, picture(keys), app, cache), defaultdict(list)
        for number in range(screens):
            tasks = tasks_for(replace(screen, listed=(*screen.listed, Element(Box(0, 600, 9, 609), str(number)))))
            assert len(tasks) <= TASKS_PER_SCREEN
            for task in tasks:
                found[task.kind].append(task)
        return found

    return by_kind


def named(task, elements=TREE):
    (element,) = (each for each in elements if each.text and mentions(task.goal, each.text))
    return element


def templates(tasks, ways):
    """Those of the wordings that the tasks' goals follow."""
    patterns = {way: r"\b" + re.sub(r"\\\{\w+\\}", ".+", re.escape(way)) + r"[.?]?$" for way in ways}
    return {way for way, pattern in patterns.items() if any(re.search(pattern, t.goal, re.IGNORECASE) for t in tasks)}


def test_a_tap_goes_to_what_the_goal_names_and_nothing_covered_is_asked_for(drawn):
    found = drawn()
    asked = {kind: {named(task) for task in found[kind]} for kind in ("icon", "look_alike", "tab", "switch")}
    assert asked == {"icon": {ARROW}, "look_alike": set(ROWS[:2]), "tab": set(TABS[1:]), "switch": {SWITCH}}
    assert all(task.target == named(task).box for kind in (*asked, "label") for task in found[kind])
    for task in (task for tasks in found.values() for task in tasks):
        assert task.target != COVERED.box
        assert not mentions(task.goal, "fab")
        assert task.target is None or task.target.holds(task.action.tap)


def test_only_the_focus_tells_typing_from_a_tap_on_the_field(drawn):
    idle, focused = drawn(screens=200), drawn(changed(FIELD, focused=True), screens=200)
    assert not idle["type"] + focused["field"]
    assert {task.target for task in idle["field"]} == {FIELD.box}
    assert all(task.action.text in task.goal and "@example." in task.action.text for task in focused["type"])
    assert len({task.action.text for task in focused["type"]}) > 0.7 * len(focused["type"])
    ways = {*wordings.TYPE, *wordings.TYPE_IN}
    assert templates(idle["field"], ways) == templates(focused["type"], ways) == ways


@pytest.mark.parametrize("wanted", [True, False])
def test_only_the_state_tells_a_finished_task_from_a_tap_on_the_switch(drawn, wanted):
    ready, not_yet = (drawn(changed(SWITCH, checked=state), screens=200) for state in (wanted, not wanted))
    done = [task for task in ready["done"] if named(task) == SWITCH]
    ways = set(wordings.SET[wanted])
    assert templates(done, ways) == templates(not_yet["switch"], ways) == ways
    assert not templates(done, wordings.SET[not wanted])
    assert {(task.action.status, task.also_right) for task in done} == {("success", ())}


def test_an_open_tab_is_asked_for_as_the_others_are_and_may_be_tapped_again(drawn):
    found = drawn(screens=200)
    done = [task for task in found["done"] if named(task) != SWITCH]
    assert {(named(task), task.also_right[0].target) for task in done} == {(TABS[0], TABS[0].box)}
    assert templates(done, wordings.SHOW) == templates(found["tab"], wordings.SHOW) == set(wordings.SHOW)


def test_what_may_be_a_radio_button_is_never_to_be_turned_off(drawn):
    radios = [replace(each, checked=each == ROWS[0]) if each in ROWS else each for each in TREE]
    found = drawn(radios)
    assert found["switch"]
    assert not templates(found["switch"] + found["done"], wordings.SET[False])


def test_a_near_miss_is_worded_as_a_tap_and_shares_a_word_with_the_screen(drawn):
    found = drawn(screens=200)
    for task in found["near_miss"]:
        assert re.search("(daily|monthly|yearly|hourly) report", fold(task.goal))
        assert (task.trap, task.action, task.also_right) == ("absent", BACK, ())
    assert templates(found["near_miss"], wordings.TAP) == templates(found["look_alike"], wordings.TAP)


def test_a_list_that_runs_on_is_scrolled_on_request_and_for_a_near_miss(drawn):
    assert not drawn()["scroll"]
    found = drawn([Element(Box(0, 230, 360, 425), scrollable=True), *TREE])
    for way in "up", "down":
        swipes = [task for task in found["scroll"] if task.action.direction == way]
        assert templates(swipes, wordings.SWIPE[way])
        assert not templates(swipes, wordings.SWIPE["down" if way == "up" else "up"])
    assert {task.action.direction for task in found["near_miss"]} == {"up"}


def test_places_mean_what_they_say(drawn):
    meanings = {
        "(below|under) weekly report|above timer|second .* list": ROWS[1],
        "above sales report|first .* list": ROWS[0],
        "(below|under) sales report|(third|last) .* list": ROWS[2],
        "left of drafts|first .* bar": TABS[0],
        "right of inbox|left of trash|second .* bar": TABS[1],
        "right of drafts|(third|last) .* bar": TABS[2],
        "top left corner": ARROW,
        "top right corner": NAMELESS,
    }
    tasks = drawn([each for each in TREE if each not in (FIELD, SWITCH)])["relative"]
    for task in tasks:
        assert [task.target] == [each.box for words, each in meanings.items() if re.search(words, fold(task.goal))]
    assert len({task.target for task in tasks}) == len(meanings)
    assert not any("list" in task.goal for task in drawn()["relative"])  # the field could count as its first entry


def test_back_and_home_are_asked_for_in_an_app_and_the_arrow_does_as_well(drawn):
    found, launcher = drawn(TREE[:1] + ROWS), drawn(TREE[:1] + ROWS, "com.android.launcher3")
    assert {(task.action, task.also_right[0].target) for task in found["back"]} == {(BACK, ARROW.box)}
    assert {task.action for task in found["home"]} == {HOME}
    assert not {"back", "home", "near_miss"} & launcher.keys()


def test_a_field_is_not_to_be_tapped_under_an_open_keyboard(drawn):
    assert not drawn(keys="a s d f g h j k l")["field"]


def test_nothing_is_typed_into_a_password_field(drawn):
    assert not drawn(changed(FIELD, focused=True, name="login_password"))["type"]
