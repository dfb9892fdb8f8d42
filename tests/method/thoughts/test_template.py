from dataclasses import replace

import pytest
from hypothesis import given

from faithful_agent.core.actions import BACK, HOME, Action
from faithful_agent.core.geometry import Box
from faithful_agent.core.settings.perturb import Rates
from faithful_agent.core.steps import Element
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.method.thoughts.checks import fault
from faithful_agent.method.thoughts.template import write_thought
from tests.builders import ROWS, annotate, click, ingest, log_line, make_step, perturb, write_log
from tests.strategies import actions


def thought(step, origin=None):
    return write_thought(step, [origin or step], max_labels=8)


def trap(origin):
    return make_step(
        goal=origin.goal,
        kind="trap",
        family="occlusion",
        mark="patch",
        edited=ROWS[0].box,
        elements=ROWS[1:],
        action=BACK,
        target=None,
    )


def test_a_thought_reads_out_the_evidence_and_concludes():
    step = make_step(app="Settings", history=(Action("open", text="Settings"),))
    rest = "Bluetooth 30 Display 42 Home 55"
    assert thought(step) == f'This is Settings. I see "Wi-Fi" 17 {rest}. "Wi-Fi" 17 is there, so I tap it.'
    assert thought(trap(step), step) == f'I see patch 17 {rest}. "Wi-Fi" is missing and there is a patch, so I go back.'
    shifted = make_step(app="Settings", goal_app="Maps", kind="trap", family="goal_shift", action=HOME)
    assert thought(shifted, step) == "I need Maps and this is another app, so I press Home."
    shifted = replace(shifted, history=step.history)
    assert thought(shifted, step) == "I need Maps and this is Settings, so I press Home."


@pytest.mark.parametrize(
    ("way_out", "action", "ending"),
    [
        (BACK, Action("terminate", status="failure"), "a patch after going back, so I give up."),
        (HOME, BACK, "a patch, so I go back."),
        (Action("wait"), BACK, "a patch, so I go back."),
    ],
)
def test_a_second_visit_is_noted_and_recalled_just_before_the_decision(way_out, action, ending):
    opening = Action("open", text="Settings")
    step = make_step(app="Settings", history=(opening, way_out, opening))
    trapped = replace(trap(step), history=step.history, action=action, target_gone=True)
    assert thought(trapped, step).endswith(ending)
    assert ("Settings again." in thought(step)) == ("after going back" in thought(step)) == (way_out == BACK)
    assert not fault(thought(trapped, step), trapped)
    assert not fault(thought(step), step)


@pytest.mark.parametrize(
    ("scroller", "generated", "is_said"),
    [
        (Box(0, 100, 400, 480), False, True),
        (Box(0, 100, 400, 800), False, False),  # its rows end early
        (Box(0, 100, 400, 180), False, False),  # it scrolls sideways
        (Box(0, 100, 400, 480), True, False),
    ],
)
def test_a_list_that_runs_on_is_noted_whatever_the_action(scroller, generated, is_said):
    step = make_step(elements=(Element(scroller, "", scrollable=True), *ROWS), generated=generated)
    assert ("55. There is more below. " in thought(step)) == is_said
    assert not fault(thought(step), step)


def test_a_package_is_called_what_the_goal_calls_it():
    assert thought(make_step(app="com.google.android.gm", goal_app="Gmail")).startswith(
        "I need Gmail and this is Gmail."
    )


@pytest.mark.parametrize("label", ["Go back", "Type here", "Wait", "Do not disturb", "返回", "No. 5"])
def test_a_label_is_never_taken_for_an_intent(label):
    step = make_step(elements=(replace(ROWS[0], text=label), *ROWS[1:]))
    assert fault(thought(step), step) is None


def test_a_hidden_label_is_named_only_where_the_goal_names_it():
    origin = make_step(goal="Get me online")
    assert "Wi-Fi" not in thought(trap(origin), origin)


@given(actions)
def test_the_template_passes_the_checks_for_any_action(action):
    step = make_step(
        action=action, target=next((row.box for row in ROWS if action.tap and row.box.holds(action.tap)), None)
    )
    assert fault(thought(step), step) is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("In the original screenshot it was there, so I tap it.", "reveals_label"),
        ("The ground truth says to tap.", "reveals_label"),
        ("I go back.", "contradicts_action"),
        ("A list of settings.", "states_no_intent"),
        (None, "missing"),
    ],
)
def test_bad_thoughts_are_refused(text, reason):
    assert fault(text, make_step()) == reason


def test_every_training_step_and_no_other_gets_a_thought(demo, tmp_path):
    assert annotate(demo, tmp_path)[0].keys() == {step.id for step in read_steps(*demo, split="train")}


def test_any_family_can_be_trained(tmp_path):
    datasets = tmp_path / "recorded", tmp_path / "traps"
    ingest(datasets[0], {"type": "demo", "train_phones": 3, "validation_phones": 0, "test_phones": 0})
    made, _ = perturb(*datasets, rates={family: 0.5 for family, _ in Rates()}, held_out=[])
    assert {step.family for step in made} == dict(Rates()).keys() - {"below"}  # which these phones do not give
    assert annotate(datasets, tmp_path)[0].keys() >= {step.id for step in made}


def test_source_thoughts_serve_only_steps_without_a_trap(tmp_path):
    back = {"action": BACK.to_json()}
    lines = [
        log_line(episode="trapped", thought="I tap Wi-Fi."),
        log_line(episode="plain", thought="Wrong page, so I go back.", **back),
        log_line(episode="wrong", thought="I tap Wi-Fi.", **back),
    ]
    datasets = tmp_path / "recorded", tmp_path / "traps"
    ingest(datasets[0], write_log(tmp_path / "log", *lines))
    perturb(*datasets, rates={"occlusion": 1})
    records, counts = annotate(datasets, tmp_path, annotator="source")
    assert [name for name, record in records.items() if record["annotator"] == "source"] == ["log/plain/0"]
    assert counts["refused/source/contradicts_action"] == 1
    assert len(records) == len(list(read_steps(*datasets)))


def test_the_read_out_of_a_full_screen_does_not_depend_on_the_target():
    rows = tuple(Element(Box(20, 40 + 36 * at, 380, 70 + 36 * at), f"Row {at}", clickable=True) for at in range(20))
    first, last = (
        thought(make_step(elements=rows, target=row.box, goal=f"Open {row.text}")).split(". ") for row in rows[::19]
    )
    assert (first[0], last[1]) == (last[0], "Row 19 92 is there, so I tap it.")


def test_a_label_that_an_edit_partly_covers_is_not_read_out():
    covered = replace(trap(make_step()), mark="toast", edited=Box(0, 90, 400, 235))
    assert thought(covered, make_step()).startswith("I see toast 20 Display 42 Home 55.")


def test_long_labels_do_not_make_a_long_thought():
    rows = tuple(replace(row, text=f"{row.text} 设置与其他的选项") for row in ROWS * 2)
    assert len(thought(make_step(elements=rows)).encode()) < 200


def test_an_icons_description_is_not_read_out_and_a_generated_tap_is_placed_exactly():
    arrow = Element(Box(0, 40, 50, 90), "Navigate up", clickable=True)
    step = make_step(elements=(arrow, ROWS[1]), target=ROWS[1].box, action=click(80, 240), generated=True)
    assert thought(step) == "I see Bluetooth 30. Bluetooth 20 30 is there, so I tap it."


@pytest.mark.parametrize(
    ("goal", "ending"),
    [
        ("In Settings, show Display", "Display 42 is there and the goal is reached, so I finish."),
        ("Show Sound in Settings", " The goal is reached, so I finish."),
    ],
)
def test_finishing_names_what_the_goal_asked_for_if_the_screen_shows_it(goal, ending):
    step = make_step(goal=goal, app="Settings", action=Action("terminate", status="success"), target=None)
    assert thought(step).endswith(ending)
    assert fault(thought(step), step) is None


def test_a_package_is_no_name_and_a_description_is_not_seen():
    banner = Element(Box(20, 500, 380, 560), "Promo carousel", clickable=True, described=True)
    step = make_step(app="com.contextlogic.geek", elements=(*ROWS, banner), target=banner.box, action=click(99, 530))
    assert thought(step).startswith("I see ")
    assert "Promo" not in thought(step)


def test_an_ordinary_back_misses_nothing():
    assert thought(make_step(action=BACK, target=None)).endswith(" Going back is called for, so I go back.")


@pytest.mark.parametrize(("later", "here"), [(7, "Gallery"), (8, "another app")])
def test_an_app_is_named_by_its_opening_only_while_the_prompt_shows_that(later, here):
    history = (Action("open", text="Gallery"), *[click(200, 140)] * later)
    origin = make_step(app="com.example.gallery", goal_app="Gallery", history=history)
    shifted = replace(origin, goal_app="Maps", kind="trap", family="goal_shift", action=HOME, target=None)
    assert thought(shifted, origin) == f"I need Maps and this is {here}, so I press Home."
