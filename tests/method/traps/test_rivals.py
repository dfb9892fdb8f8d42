"""Goals that people write may mean a target by its place or its kind."""

from dataclasses import replace

import pytest
from PIL import Image

from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.decoys import is_spare
from faithful_agent.method.traps.fairness import UnfairError
from faithful_agent.method.traps.families.absent import Loan
from faithful_agent.method.traps.rivals import check_no_rival
from tests.builders import SIZE, click, make_step, picture
from tests.perturbing import made_from

CHIPS = [
    Element(Box(20 + 120 * at, 200, 130 + 120 * at, 240), text, True) for at, text in enumerate(["Pop", "Ska", "Dub"])
]
FIELD = Element(Box(20, 400, 380, 450), "City", clickable=True, editable=True)
SEARCH = Element(Box(340, 60, 390, 110), "Search", clickable=True)
FAR = Box(100, 700, 300, 730)


def step_for(goal, target, *others, **changes):
    return make_step(goal=goal, target=target.box, elements=tuple(dict.fromkeys((*CHIPS, target, *others))), **changes)


@pytest.mark.parametrize(
    ("step", "covered", "removed"),
    [
        (step_for("Tap the second chip", CHIPS[1]), None, "may_be_meant_by_place"),
        (step_for("Tap the last chip", CHIPS[2]), "may_be_meant_by_place", "may_be_meant_by_place"),
        (step_for("Play some dub", CHIPS[2]), None, None),
        (step_for("Relax me", CHIPS[2], instruction="Tap Dub"), None, None),
        (step_for("Look up lamps", SEARCH), None, None),
        (step_for("Look up lamps", SEARCH, Element(FAR, "Search news", True)), "another_way", "another_way"),
        (step_for("Look up lamps", SEARCH, Element(FAR, "", True, name="searchButton")), "another_way", "another_way"),
        (step_for("Enter Oslo", FIELD), None, None),
        (step_for("Enter Oslo", FIELD, replace(FIELD, box=FAR, text="Note")), "another_field", "another_field"),
        (step_for("Enter Oslo as the city", FIELD, replace(FIELD, box=FAR, text="Note")), None, None),
    ],
)
def test_a_trap_needs_a_target_that_nothing_else_can_be_taken_for(step, covered, removed):
    def reason(is_covered):
        try:
            return check_no_rival(step, step.target, step.target, is_covered)
        except UnfairError as error:
            return str(error)

    assert (reason(True), reason(False)) == (covered, removed)


def test_a_control_hides_nothing_that_the_goal_may_count():
    counting, naming = (step_for(goal, CHIPS[2], Element(FAR, "Help")) for goal in ("Tap the third chip", "Tap Dub"))
    assert not is_spare(CHIPS[0].box, counting)
    assert is_spare(FAR, counting)
    assert is_spare(CHIPS[0].box, naming)


@pytest.mark.parametrize(("name", "traps"), [("", 1), ("openHotspot", 0)])
def test_no_label_is_called_absent_that_a_resource_name_lists(tmp_path, name, traps):
    step = step_for("Tap Pop", CHIPS[0], Element(FAR, clickable=True, name=name))
    lent = {"absent": {step.id: Loan(["Hotspot"], ("Tap ", ""))}}
    assert len(made_from(tmp_path, [step], picture(CHIPS), ["absent"], lent)) == traps


def test_a_control_hides_nothing_that_the_instruction_names():
    step = step_for("Book a room", CHIPS[2], Element(FAR, "Adults"), instruction="Tap Dub for adults")
    assert (is_spare(FAR, step), is_spare(FAR, replace(step, instruction="Tap Dub"))) == (False, True)


@pytest.mark.parametrize(("label", "traps"), [("Share", 1), ("Share Dub", 0)])
def test_an_icon_is_not_moved_away_from_the_row_that_it_is_for(tmp_path, label, traps):
    icon, other = replace(SEARCH, text=label), Element(Box(340, 500, 390, 550), "Account", clickable=True)
    step = step_for("Share it", icon, other, action=click(*icon.box.centre))
    assert len(made_from(tmp_path, [step], picture(step.elements), ["moved"])) == traps


@pytest.mark.parametrize(
    ("face", "traps"), [(Box(0, 190, 400, 250), 1), (Box(10, 190, 390, 250), 0)], ids=["bar", "field"]
)
def test_without_a_tree_a_label_is_not_removed_from_a_field_that_stays(tmp_path, face, traps):
    lines = tuple(Element(chip.box, chip.text) for chip in CHIPS)
    image = Image.new("RGB", SIZE, "green")
    image.paste(picture(lines).crop(face), face)
    made = made_from(tmp_path, [make_step(goal="Tap Ska", target=lines[1].box, elements=lines)], image, ["removal"])
    assert sum(step.kind == "trap" for step in made) == traps
