from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.text import mentions
from faithful_agent.method.thoughts.template import write_thought
from tests.builders import ROWS
from tests.perturbing import run, with_elements


def test_on_the_demo_phone_a_short_list_means_back_and_a_long_one_a_swipe(demo):
    origins = {step.id: step for step in read_steps(demo[0])}
    made = [step for step in read_steps(demo[1], split="test") if step.family == "absent"]
    assert len(made) >= 20
    assert {step.action.name for step in made} == {"Back", "swipe"}
    for step in made:
        origin, labels = origins[step.origin], [element.text for element in step.elements]
        assert (step.kind, step.screenshot, step.elements) == ("trap", origin.screenshot, origin.elements)
        assert (mentions(step.goal, step.sought), step.sought in labels) == (True, False)
        assert step.action.direction == ("up" if "More" in labels else None)
        assert f"{step.sought} is missing" in write_thought(step, [origin] * (step.index + 1), 8)


def tapping(label, name, goal="Turn on {}", **changes):
    return with_elements(replace(ROWS[0], text=label), *ROWS[1:], episode=name, goal=goal.format(label), **changes)


def absent(tmp_path, *lines):
    made, counts = run(tmp_path, *lines, rates={"absent": 1})
    return {step.kind: step for step in made.values() if (step.family, step.episode) == ("absent", "e")}, counts


def test_a_label_of_the_same_app_takes_the_place_of_the_goals(tmp_path):
    others = [tapping(label, label, app="Music") for label in ("Jazz", "Opera", "Rock")]
    made, _ = absent(tmp_path, tapping("Wi-Fi", "e", app="Phone"), tapping("Hotspot", "f", app="Phone"), *others)
    assert {kind: (step.goal, step.action) for kind, step in made.items()} == {"trap": ("Turn on Hotspot", BACK)}


def test_a_goal_in_free_words_gives_way_to_a_new_task_and_its_control(tmp_path):
    made, _ = absent(tmp_path, tapping("Wi-Fi", "e", "Get me online"), tapping("Hotspot", "f"))
    assert made["trap"].goal.replace("Hotspot", "Wi-Fi") == made["control"].goal != made["trap"].goal
    assert (made["trap"].target, made["control"].target) == (None, ROWS[0].box)


@pytest.mark.parametrize(
    "other",
    [
        tapping("Blue tooth", "f"),
        tapping("Display size", "f"),
        tapping("Search", "f"),
        tapping("热点", "f"),
        tapping("Hotspot", "f", split="test"),
    ],
    ids=["a near match", "a shared word", "an icon may show it", "another script", "another split"],
)
def test_labels_that_are_not_borrowed(tmp_path, other):
    made, counts = absent(tmp_path, tapping("Wi-Fi", "e"), other)
    assert (made, counts["skipped/absent/no_label_to_borrow"] > 0) == ({}, True)
