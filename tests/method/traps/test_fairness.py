"""Nothing but the goal may tell a trap from a control, and no other way may be left."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from faithful_agent.core import geometry
from faithful_agent.core.actions import Action
from faithful_agent.core.elements import in_plain_view
from faithful_agent.core.geometry import Box
from faithful_agent.core.matching import matches
from faithful_agent.core.steps import Element
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.method.traps.fairness import UnfairError, check_unreadable
from faithful_agent.method.traps.pixels import lettering
from tests.builders import ROWS, SIZE, click, ingest, log_line, make_step, perturb, picture
from tests.perturbing import made_from, run, with_elements

HIDING = dict.fromkeys(["occlusion", "removal", "relabel"], 1)


def test_the_real_unfair_cases_give_no_trap(shared, tmp_path):
    ingest(tmp_path / "recorded", shared / "cases" / "unfair")
    made, counts = perturb(tmp_path / "recorded", tmp_path / "traps", rates=HIDING, held_out=[])
    reasons = {name.rpartition("/")[2] for name in counts if name.startswith("skipped/occlusion")}
    assert reasons == {"launcher", "back_does_the_same", "waiting_does_the_same", "another_way"}
    assert not [step for step in made if step.edited]


def test_a_launcher_gives_no_trap(tmp_path):
    assert run(tmp_path, log_line(app="com.android.launcher3"))[0] == {}


@pytest.mark.parametrize(
    ("label", "others", "reason"),
    [
        ("OK", [], "back_does_the_same"),
        ("Search", [Element(Box(0, 125, 20, 155))], "another_way"),
        ("Jazz", [replace(ROWS[1], text="Tap")], "another_way"),
        ("Blue Train", [Element(ROWS[2].box, "Coltrane - BLUE TRAIN (live)")], "another_way"),
    ],
    ids=[
        "a dialog's only button",
        "a field beside its magnifier",
        "the goal names another button",
        "a title holds the name",
    ],
)
def test_no_trap_where_the_task_can_still_be_done(tmp_path, label, others, reason):
    _, counts = run(tmp_path, with_elements(replace(ROWS[0], text=label), *others, goal=f"Tap {label}"))
    assert counts[f"skipped/occlusion/{reason}"] == 1


@pytest.mark.parametrize(
    ("button", "state", "done", "is_fair"),
    [
        ("Submit", {"editable": True}, Action("type", text="Jazz"), True),
        ("Submit", {"checked": True}, click(*ROWS[1].box.centre), True),
        ("Submit", {"checked": False}, click(*ROWS[1].box.centre), False),
        ("Submit", {"editable": True}, Action("type", text="Blues"), False),
        ("Search", {"editable": True}, Action("type", text="Jazz"), False),
    ],
)
def test_what_an_earlier_step_typed_or_chose_is_no_other_way(tmp_path, button, state, done, is_fair):
    elements = replace(ROWS[0], text=button), replace(ROWS[1], text="Jazz", **state)
    step = make_step(goal=f"Put in Jazz and press {button}", elements=elements, history=(done,))
    made = made_from(tmp_path, [step], picture(elements), ["occlusion"])
    assert any(each.kind == "trap" for each in made) == is_fair


def test_a_field_is_not_relabelled_beside_its_icon(tmp_path):
    line = with_elements(*ROWS, Element(Box(0, 125, 20, 155)))
    assert run(tmp_path, line, rates={"relabel": 1}, held_out=[])[1]["skipped/relabel/another_way"] == 1


def test_a_button_on_a_clickable_backdrop_gives_one(tmp_path):
    assert "log/e/0/occlusion-trap" in run(tmp_path, with_elements(Element(SIZE.box, clickable=True), *ROWS))[0]


@pytest.mark.parametrize(
    ("later", "visible"),
    [
        (Element(Box(0, 20, 400, 780), "Home"), ROWS),
        (Element(Box(0, 290, 400, 800), "Share sheet"), ROWS[:2]),
        (Element(Box(0, 0, 300, 800), scrollable=True), ()),
    ],
    ids=["a name for the screen", "a pop-up", "a drawer"],
)
def test_what_covers_the_elements_before_it(later, visible):
    assert tuple(in_plain_view([*ROWS, later], SIZE)) == visible


def test_the_control_rate_is_a_rate_when_each_screen_has_one_task(tmp_path):
    lines = []
    (tmp_path / "log").mkdir()
    for number in range(40):
        picture([*ROWS, Element(Box(0, 600, 99, 640), str(number))]).save(tmp_path / "log" / f"{number}.png")
        lines.append(log_line(episode=f"e{number}", screenshot=f"{number}.png"))
    _, counts = run(tmp_path, *lines, rates={"occlusion": 0, "removal": 1}, control_rate=0.25, workers=1)
    assert (counts["train/removal/trap"], 4 <= counts["train/removal/control"] <= 16) == (40, True)


def test_without_a_hierarchy_a_control_has_the_shape_of_its_trap(tmp_path):
    texts = [
        Element(Box(20, 100 * at, 20 + 60 * at, 100 * at + 30), label) for at, label in enumerate(["Aa", "Bb", "Cc"], 2)
    ]
    guess = {"target": list(texts[1].box), "target_guessed": True}
    line = with_elements(*texts, goal="Tap Bb", action=click(60, 315).to_json(), **guess)
    made, _ = run(tmp_path, line, image=picture(texts))
    trap, control = (made[f"log/e/0/removal-{kind}"] for kind in ("trap", "control"))
    assert (trap.edited.width, trap.edited.height) == (control.edited.width, control.edited.height)
    assert (trap.target_guessed, trap.edited.overlaps(control.edited)) == (True, False)


def test_the_work_on_a_screen_is_linear_in_its_elements(tmp_path, monkeypatch):
    calls, intersection = [], Box.intersection
    monkeypatch.setattr(geometry.Box, "intersection", lambda *boxes: calls.append(1) or intersection(*boxes))

    def work(side):
        step = 400 // side
        boxes = [
            Box(step * x, 200 + step * y, step * x + step, 200 + step * y + step)
            for x in range(side)
            for y in range(side)
        ]
        cells = [Element(box, f"cell{at}x", clickable=True) for at, box in enumerate(boxes)]
        calls.clear()
        line = with_elements(*cells, goal="Open cell0x", action=click(2, 202).to_json())
        made, _ = run(tmp_path / str(side), line, rates={"occlusion": 1, "moved": 1}, held_out=[], workers=1)
        assert {"log/e/0/occlusion-control", "log/e/0/moved-control"} <= made.keys()
        return len(calls)

    assert work(30) < 15 * work(10)


def written(text, size, colour):
    image = Image.new("RGB", SIZE, "white")
    ImageDraw.Draw(image).text((90, 140), text, colour, ImageFont.load_default(size), "lm")
    return image


def test_ocr_refuses_an_edit_that_leaves_the_label_readable():
    region = Box(80, 150, 300, 170)
    step = make_step(elements=(Element(region, "Hotspot"),), target=region, target_guessed=True)
    large = replace(step, size=geometry.Size(1200, 2400))
    with pytest.raises(UnfairError, match="still_readable"):
        check_unreadable(large, region, written("Hotspot", 22, "black"), painted=region)
    check_unreadable(large, region, written("Display", 22, "black"), painted=region)


@pytest.mark.parametrize(("size", "colour"), [(16, (200, 30, 30)), (34, (20, 60, 180))])
def test_a_new_label_has_the_size_colour_and_start_of_the_old(tmp_path, size, colour):
    image = written("Hotspot", size, colour)
    ImageDraw.Draw(image).ellipse((30, 120, 70, 160), "green")
    step = make_step(goal="Turn on Hotspot", elements=(replace(ROWS[0], text="Hotspot"),))
    (trap,) = made_from(tmp_path, [step], image, ["relabel"])
    edited = Screenshots((tmp_path,)).image(trap.screenshot)
    old, new = lettering(image, ROWS[0].box, "Hotspot"), lettering(edited, ROWS[0].box, trap.elements[0].text)
    assert (abs(new.box.left - old.box.left) <= 3, 0.7 <= new.box.height / old.box.height <= 1.1) == (True, True)
    assert np.abs(np.subtract(new.colour, colour)).max() < 50


def test_a_label_in_another_script_is_replaced_in_that_script(tmp_path):
    rows = [replace(row, text=text) for row, text in zip(ROWS, ("蓝牙", "显示"), strict=False)]
    image = written("Aaaa", 24, "black")
    image.paste(written("Ooooooo", 24, "black").crop(ROWS[0].box), ROWS[1].box)
    made, _ = run(tmp_path, with_elements(*rows, goal="打开蓝牙"), image=image, rates={"relabel": 1}, held_out=[])
    trap = made["log/e/0/relabel-trap"]
    edited = Screenshots((tmp_path / "traps",)).image(trap.screenshot)
    assert {element.text for element in trap.elements} == {"显示"}
    assert lettering(edited, ROWS[0].box, "显示").box.width > 1.2 * lettering(image, ROWS[0].box, "蓝牙").box.width


def test_occlusion_has_every_look_in_traps_and_controls_and_only_some_pass(demo):
    made = [step for step in read_steps(demo[1]) if step.family == "occlusion"]
    for kind in ("trap", "control"):
        assert {step.mark for step in made if step.kind == kind} == {"patch", "toast", "banner", "sheet", "keyboard"}
    assert {step.mark for step in made if matches(Action("wait"), step)} == {"toast", "banner"}


def test_lines_of_ocr_are_enough_for_every_edit(tmp_path):
    image, lines = Image.new("RGB", SIZE, "white"), []
    for at, label in enumerate(["Hotspot", "Display", "Sound"]):
        ImageDraw.Draw(image).text((90, 300 + 60 * at), label, "black", ImageFont.load_default(20), "lm")
        lines.append(Element(Box(86, 286 + 60 * at, 166, 314 + 60 * at), label))
    guess = {"target": [86, 268, 166, 332], "target_guessed": True, "action": click(120, 300).to_json()}
    line = with_elements(*lines, goal="Tap Hotspot", **guess)
    made, _ = run(tmp_path, line, image=image, rates=HIDING | {"moved": 1}, held_out=[])
    assert {step.family for step in made.values() if step.kind == "trap"} == {*HIDING, "moved"}
