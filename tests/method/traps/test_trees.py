"""An edited screen's tree is what a phone would list, and its form does not tell a trap from a control."""

import random
from dataclasses import replace

import pytest
from PIL import Image, ImageDraw

from faithful_agent.core.elements import has_hierarchy
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import Element
from faithful_agent.method.traps.pixels import Line
from tests.builders import SIZE, click, make_step
from tests.perturbing import made_from

FAMILIES = ("occlusion", "removal", "relabel", "dialog", "loading", "error_page", "moved", "popup")
WORDS = ["Hotspot", "Display", "Battery", "Storage", "Network", "Privacy", "Ringtone", "Location", "Keyboards"]


def screen(seed, is_tree=True):
    """Rows with an icon and a label each, some described, some named for their label, and a task for every row."""
    rng, image = random.Random(seed), Image.new("RGB", SIZE, "white")
    nodes, tasks, canvas = [Element(SIZE.box, name="content")], [], ImageDraw.Draw(image)
    top, height = rng.randrange(130, 200), rng.randrange(60, 90)
    for at, word in enumerate(rng.sample(WORDS, 6)):
        row = Box(0, top + at * height, 400, top + (at + 1) * height)
        line = Line.at(word, 70, row.centre.y, 300, 20, is_centred=False)
        line.write(canvas, "black")
        said = {"text": word, "described": True} if rng.random() < 0.3 else {}
        nodes.append(Element(row, clickable=True, selected=rng.random() < 0.3, name=f"{word.lower()}_row", **said))
        nodes += [Element(Box(20, row.top + 15, 50, row.top + 45), name="icon"), line.node("title")]
        tasks.append((word, row if is_tree else line.box))
    nodes.append(Element(Box(0, 770, 400, 800), name="navigationBarBackground"))
    elements = tuple(nodes if is_tree else (Element(e.box, e.text) for e in nodes if e.name == "title"))
    return image, [
        make_step(episode=word, goal=f"Open {word}", elements=elements, target=box, action=click(*box.centre))
        for word, box in tasks
    ]


@pytest.fixture(scope="module")
def edits(tmp_path_factory):
    """By family and mark, each trap and control with the recorded tree."""
    found = {}
    for seed in range(8):
        image, steps = screen(seed)
        families = FAMILIES if seed < 2 else ["occlusion"]  # which has five looks
        for step in made_from(tmp_path_factory.mktemp("edits"), steps, image, families, seed=seed):
            found.setdefault(step.mark if step.family == "occlusion" else step.family, []).append(
                (step, steps[0].elements)
            )
    return found


def added(step, recorded):
    return [node for node in step.listed if node not in recorded]


def test_the_tree_of_a_picture_is_the_same_in_its_traps_and_its_controls(edits):
    trees, kinds = {}, {}
    for step, _ in (pair for pairs in edits.values() for pair in pairs):
        assert trees.setdefault(step.screenshot, step.listed) == step.listed
        kinds.setdefault((step.family, step.screenshot), set()).add(step.kind)
    shared = {family for (family, _), seen in kinds.items() if len(seen) == 2}
    assert shared == {"occlusion", "removal", "relabel", "moved", "popup"}


@pytest.mark.parametrize("mark", ["toast", "banner", "keyboard"])
def test_another_window_is_not_listed_and_what_it_covers_is(edits, mark):
    for step, recorded in edits[mark]:
        assert step.listed == recorded
        assert not any(step.edited.contains(node.box) for node in step.elements if node in recorded)


@pytest.mark.parametrize("mark", ["patch", "sheet", "popup"])
def test_a_view_of_the_app_comes_after_what_it_covers(edits, mark):
    for step, recorded in edits[mark]:
        view, *children = own = added(step, recorded)
        assert step.listed == (*recorded[:-1], *own, recorded[-1])
        assert (view.box, view.text, view.clickable, bool(children)) == (step.edited, "", True, mark != "patch")
        assert all(view.box.contains(child.box) and 5 * child.box.area < view.box.area for child in children)


@pytest.mark.parametrize("family", ["removal", "loading", "error_page"])
def test_what_is_gone_from_the_picture_is_gone_from_the_tree(edits, family):
    for step, recorded in edits[family]:
        own = added(step, recorded)
        assert [e for e in step.listed if e not in own] == [e for e in recorded if not e.box.mostly_in(step.edited)]
        assert bool(own) == (family != "removal")
        assert all(step.edited.contains(node.box) and 10 * node.box.area < step.edited.area for node in own)


def test_a_dialog_is_listed_alone(edits):
    for step, _ in edits["dialog"]:
        assert [(step.edited.contains(e.box), bool(e.text)) for e in step.listed] == [
            (True, False),
            *[(True, True)] * 2,
        ]


def test_a_relabelled_row_keeps_its_place_and_flags_and_tells_nothing_of_its_old_label(edits):
    for step, recorded in edits["relabel"]:
        at = next(at for at, node in enumerate(recorded) if node.box == step.edited)
        (row, label), old = step.listed[at : at + 2], recorded[at + 2].text
        assert (step.listed[:at], step.listed[at + 2 :]) == (recorded[:at], recorded[at + 3 :])
        assert replace(row, text="", name="") == replace(recorded[at], text="", name="", described=False)
        assert (label.name, label.text not in WORDS, label.box.width < row.box.width / 2) == ("title", True, True)
        assert old.lower() not in repr(step.listed).lower()


def test_swapped_rows_are_listed_from_the_top_down(edits):
    for step, recorded in edits["moved"]:
        assert [node.box for node in step.listed if node.clickable] == [e.box for e in recorded if e.clickable]
        assert step.listed != recorded
        assert sorted((e.name, e.text) for e in step.listed) == sorted((e.name, e.text) for e in recorded)


@pytest.mark.slow
def test_no_tree_is_invented_for_lines_of_ocr(tmp_path):
    image, steps = screen(0, is_tree=False)
    made = made_from(tmp_path, steps[2:4], image, FAMILIES)
    assert {"occlusion", "removal", "dialog", "loading", "popup"} <= {step.family for step in made}
    for step in made:
        assert (step.tree, has_hierarchy(step.elements)) == (None, False)
        assert all(node == Element(node.box, node.text) and node.text for node in step.elements)
