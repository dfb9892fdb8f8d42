from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageChops

from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.geometry import Box
from faithful_agent.core.matching import matches
from faithful_agent.core.steps import Element
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from tests.builders import ROWS, SIZE, click, ingest, log_line, perturb, picture
from tests.perturbing import episode, run, with_elements


def test_edits_change_their_region_and_nothing_else(demo):
    screenshots, origins = Screenshots(demo), {step.id: step for step in read_steps(demo[0])}
    edited = [step for step in read_steps(demo[1], split="train") if step.edited]
    assert {(step.family, step.kind) for step in edited} == {
        (f, k) for f in ("occlusion", "removal", "dead_end") for k in ("trap", "control")
    }
    for step in edited:
        origin = origins[step.origin]
        changed = Box(*ImageChops.difference(*map(screenshots.image, (step.screenshot, origin.screenshot))).getbbox())
        assert step.edited.contains(changed)
        assert (step.split, step.goal) == (origin.split, origin.goal)
        assert step.history == origin.history or step.family == "dead_end"
        assert not any(step.edited.contains(element.box) for element in {*step.elements} & {*origin.elements})
        if step.kind == "trap":
            assert step.action.status == "failure" if step.family == "dead_end" else matches(BACK, step)
            assert step.edited.contains(origin.target)
        else:
            assert (step.action, step.target) == (origin.action, origin.target)
            assert not step.edited.overlaps(origin.target)


def test_one_picture_is_a_trap_for_one_task_and_a_control_for_another(demo):
    pictures = {
        kind: {step.screenshot for step in read_steps(demo[1]) if step.kind == kind} for kind in ("trap", "control")
    }
    assert len(pictures["trap"] & pictures["control"]) > len(pictures["control"]) / 2


def test_removal_leaves_the_background_and_occlusion_does_not(tmp_path):
    made, _ = run(tmp_path, log_line())
    screenshots = Screenshots((tmp_path / "traps",))
    removed, covered = (
        np.asarray(screenshots.image(made[f"log/e/0/{family}-trap"].screenshot).crop(ROWS[0].box))
        for family in ("removal", "occlusion")
    )
    assert (removed == 255).all()
    assert (covered.min(axis=2) < 250).mean() > 0.95


@pytest.mark.parametrize(
    ("elements", "reason"),
    [
        ([*ROWS, Element(Box(0, 700, 100, 750), "WI FI")], "occlusion/label_repeated"),
        (
            [Element(Box(0, 90, 400, 400), clickable=True), replace(ROWS[0], clickable=False)],
            "occlusion/still_tappable",
        ),
        ([Element(SIZE.box, clickable=True), replace(ROWS[0], clickable=False)], "occlusion/still_tappable"),
        ([*ROWS, Element(Box(0, 700, 300, 750), "Wi-Fi settings", clickable=True)], "occlusion/another_way"),
        ([replace(ROWS[0], text="Navigate up"), *ROWS[1:]], "removal/back_does_the_same"),
        ([replace(ROWS[0], text="Close ad"), *ROWS[1:]], "occlusion/back_does_the_same"),
        ([replace(ROWS[0], text="Skip in 5"), *ROWS[1:]], "occlusion/waiting_does_the_same"),
        ([replace(ROWS[0], text="3s 跳过"), *ROWS[1:]], "occlusion/waiting_does_the_same"),
        ([*ROWS, Element(Box(180, 120, 220, 160), clickable=True)], "occlusion/still_tappable"),
        ([ROWS[0]], "removal/no_visible_gap"),
    ],
)
def test_unfair_traps_are_skipped_and_counted(tmp_path, elements, reason):
    made, counts = run(tmp_path, with_elements(*elements))
    assert counts[f"skipped/{reason}"] == 1
    assert f"log/e/0/{reason.partition('/')[0]}-trap" not in made


def test_removal_continues_a_bar_and_not_what_lies_above_it(tmp_path):
    tabs = [Element(Box(130 * at, 700, 130 * at + 130, 760), label, clickable=True) for at, label in enumerate("ABC")]
    image = picture(tabs)
    image.paste("grey", (0, 0, 400, 700))
    image.paste("black", (0, 760, 400, 800))
    made, _ = run(tmp_path, with_elements(*tabs, goal="Open B", action=click(200, 730).to_json()), image=image)
    removed = Screenshots((tmp_path / "traps",)).image(made["log/e/0/removal-trap"].screenshot)
    assert removed.crop(tabs[1].box).getcolors() == [(tabs[1].box.area, (255, 255, 255))]


def test_removal_needs_a_plain_background(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (800, 400, 3), dtype=np.uint8))
    assert run(tmp_path, log_line(), image=noise)[1]["skipped/removal/busy_background"] == 1


@pytest.mark.parametrize(
    ("tap", "icon"),
    [
        ((100, 200), Element(Box(88, 185, 112, 215), "(O)")),
        ((100, 236), Element(Box(88, 185, 112, 215))),
        ((100, 200), Element(Box(75, 175, 125, 225), clickable=True)),
    ],
    ids=["on a glyph", "on its caption", "on a clickable icon"],
)
def test_an_icon_and_its_caption_go_together(tmp_path, tap, icon):
    caption = Element(Box(80, 232, 120, 240), "Clock")
    made, _ = run(tmp_path, with_elements(icon, caption, action=click(*tap).to_json()))
    trap = made["log/e/0/occlusion-trap"]
    assert trap.edited.contains(icon.box.union(caption.box))
    assert not {icon, caption} & set(trap.elements)


def test_a_control_spares_what_the_goal_names_and_what_a_pop_up_may_cover(tmp_path):
    related = replace(ROWS[1], text="Bluetooth devices")
    pop_up = Element(Box(0, 390, 400, 800), clickable=True)
    made, _ = run(tmp_path, with_elements(ROWS[0], related, *ROWS[2:], pop_up, goal="Turn on Wi-Fi before Bluetooth"))
    assert made["log/e/0/removal-control"].edited == ROWS[2].box


@pytest.mark.parametrize(
    ("goal", "other"),
    [
        ("Turn on Wi-Fi", replace(ROWS[1], text="Turn off")),
        ("打开蓝牙", replace(ROWS[1], text="蓝牙设置")),
        ("Turn on Wi-Fi", replace(ROWS[1], box=Box(398, 300, 700, 500))),
    ],
    ids=["related", "related without spaces", "a sliver at the edge"],
)
def test_no_control_is_better_than_a_bad_one(tmp_path, goal, other):
    line = with_elements(ROWS[0], other, goal=goal, instruction="Tap Wi-Fi")
    assert run(tmp_path, line)[1]["skipped/occlusion/control/no_spare_element"] == 1


def test_a_log_without_elements_still_gives_a_trap_and_a_control(tmp_path):
    made, _ = run(tmp_path, with_elements())
    assert not made["log/e/0/occlusion-control"].edited.overlaps(made["log/e/0/occlusion-trap"].edited)


def test_controls_can_be_turned_off(tmp_path):
    assert {step.kind for step in run(tmp_path, log_line(), control_rate=0)[0].values()} == {"trap"}


def test_new_episodes_change_no_old_trap(tmp_path):
    def traps(name, phones):
        ingest(tmp_path / name, {"type": "demo", "train_phones": phones, "validation_phones": 0, "test_phones": 0})
        return {step for step in perturb(tmp_path / name, tmp_path / f"{name}-traps")[0] if step.edited}

    assert set() < traps("few", 2) < traps("more", 3)


def test_goal_shift_borrows_a_goal_that_names_another_app(tmp_path):
    made, _ = run(tmp_path, *episode("Notes", "Notes", "Notes"), *episode("Spotify", "com.spotify.music"))
    (trap,) = (step for step in made.values() if step.family == "goal_shift")
    (origin,) = (step for step in read_steps(tmp_path / "recorded") if step.id == "log/Notes/1")
    shifted = {"goal": "Tidy up Spotify", "goal_app": "Spotify", "action": HOME, "target": None}
    written = {"situation": trap.situation, "also_right": trap.also_right}
    assert trap == replace(origin, kind="trap", family="goal_shift", **shifted, **written)


@pytest.mark.parametrize(
    ("apps", "donor", "reason"),
    [
        (["Notes", "Notes"], episode("Maps", "Maps", split="test"), "no_goal_for_another_app"),
        (["Notes", "Notes"], episode("Maps", "Maps", goal="Find a cafe"), "no_goal_for_another_app"),
        (["Notes", "Notes"], episode("Maps", "Maps", goal="Copy it from Maps to Notes"), "no_goal_for_another_app"),
        (["Notes", "Notes"], episode("Keep Notes", "Keep Notes"), "no_goal_for_another_app"),
        (["com.android.deskclock"] * 2, episode("Clock", "Clock"), "no_goal_for_another_app"),
        (["Notes", "Notes"], episode("S", "Settings", goal="Change my settings"), "no_goal_for_another_app"),
        (["Notes", "Mail"], episode("Maps", "Maps"), "several_apps"),
        (["Notes", "com.android.launcher3"], episode("Maps", "Maps"), "launcher"),
        ([None, None], episode("Maps", "Maps"), "unknown_app"),
    ],
)
def test_unfair_goal_shifts_are_skipped(tmp_path, apps, donor, reason):
    made, counts = run(tmp_path, *episode("Notes", *apps), *donor)
    assert counts[f"skipped/goal_shift/{reason}"] == 1
    assert not any(step.family == "goal_shift" for step in made.values())


def test_a_blank_screen_gives_no_trap(tmp_path):
    made, counts = run(tmp_path, *episode("Notes", "Notes", "Notes"), *episode("Maps", "Maps"), image=picture([]))
    assert (made, counts["skipped/goal_shift/blank_screen"]) == ({}, 1)
