"""The kinds of task that a screen gives with no model, and the choice among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from faithful_agent.core.actions import BACK, HOME, Action, swipe
from faithful_agent.core.captions import state_of
from faithful_agent.core.elements import BACK_LABELS, is_large, may_be_icon
from faithful_agent.core.geometry import Box
from faithful_agent.core.seeding import generator
from faithful_agent.core.steps import Alternative, Step
from faithful_agent.core.text import fold, is_launcher, words
from faithful_agent.core.tree import names_a_password
from faithful_agent.data.tasks import wordings
from faithful_agent.data.tasks.controls import Control, Screen
from faithful_agent.data.tasks.wordings import worded
from faithful_agent.method.traps.fairness import keywords
from faithful_agent.method.traps.scrolling import has_more_below, recovering

TASKS_PER_SCREEN = 10  # at most, so that a long list does not outweigh other screens
USUAL_TASKS = 7  # about what a real screen gets

# How many tasks of each kind a screen gets at most, the rarest kinds first. A fraction is a chance.
_QUOTAS = {
    "type": 4,
    "field": 3,
    "done": 2,
    "switch": 2,
    "near_miss": 1,
    "tab": 1,
    "icon": 3,
    "look_alike": 2,
    "relative": 1.4,
    "scroll": 0.6,
    "back": 0.12,
    "home": 0.08,
    "label": TASKS_PER_SCREEN,
}
_DONE = Action("terminate", status="success")
_BAR = 0.15  # of the height or the width, within which lie a screen's bars and corners


@dataclass(frozen=True)
class Task:
    kind: str
    goal: str
    action: Action
    target: Box | None = None
    also_right: tuple[Alternative, ...] = ()
    trap: str | None = None


def tasks_for(screen: Screen) -> list[Task]:
    """The kinds take turns. The labels seed the draws, so renaming or copying a screen changes no goal."""
    if not screen.controls:
        return []
    rng = generator("tasks", sorted(entry.text for entry in screen.listed))
    by_tree = () if screen.is_guessed else (_typing, _switches, _tabs, _near_misses, _places, _swipes, _buttons)
    tasks = [task for make in (_labels, *by_tree) for task in make(screen, rng)]
    rng.shuffle(tasks)
    turns = [
        (turn, task)
        for kind, quota in _QUOTAS.items()
        for turn, task in enumerate([each for each in tasks if each.kind == kind][: int(quota + rng.random())])
    ]
    return [task for _, task in sorted(turns, key=lambda pair: pair[0])[:TASKS_PER_SCREEN]]


def tapping(kind: str, goal: str, control: Control) -> Task:
    return Task(kind, goal, Action("click", control.tap), control.box)


def _labels(screen: Screen, rng: Random) -> Iterator[Task]:
    """An open tab is left to `_tabs`, since "Go to" it asks for nothing."""
    for control in screen.controls:
        if not control.label or state_of(control.entry):
            continue
        others = (each.entry.text for each in screen.controls if each.box != control.box)
        kind = "look_alike" if any(keywords(control.label) & keywords(other) for other in others) else "label"
        ways = wordings.TAP + 2 * wordings.TAP_ICON if control.is_icon else wordings.TAP
        task = tapping("icon" if control.is_icon else kind, worded(ways, rng, control.label), control)
        yield replace(task, also_right=(Alternative(HOME),)) if fold(control.label) == "home" else task


def _typing(screen: Screen, rng: Random) -> Iterator[Task]:
    """A tree does not tell a field's hint from what was typed. Over the latter, only plain typing is asked for."""
    fields = [each for each in screen.controls if each.entry.editable]
    if _shows_keyboard(screen) and not any(each.entry.focused for each in fields):  # the tree is wrong on the focus
        return
    purposes = [_purpose(f"{each.entry.text} {each.entry.name}") for each in fields]
    is_alone = sum(entry.editable for entry in screen.listed) == 1
    for field, purpose in zip(fields, purposes, strict=True):
        entry = field.entry
        if names_a_password(f"{entry.text} {entry.name}"):
            continue
        is_hint = entry.text[0].isupper() and not re.search(r"[\d@/]", entry.text) and _purpose(entry.text) == purpose
        is_empty = is_hint or not any(each.editable and each.text == entry.text for each in screen.elements)
        ways = [wordings.TYPE] if is_alone or entry.focused else []
        if purpose == "search" and purposes.count(purpose) == 1 and is_empty:
            ways += [wordings.SEARCH] * 3
        elif is_hint and field.label:
            ways += [wordings.TYPE_IN] * 3
        for _ in range(TASKS_PER_SCREEN if ways else 0):
            text = wordings.text_for("number" if re.fullmatch(r"[\d.,]{1,6}", entry.text) else purpose, rng)
            goal = worded(rng.choice(ways), rng, field.label, text)
            yield Task("type", goal, Action("type", text=text)) if entry.focused else tapping("field", goal, field)


def _shows_keyboard(screen: Screen) -> bool:
    lower = (e.text for e in screen.elements if 2 * e.box.top > screen.size.height)
    letters = "".join(words(" ".join(lower)))
    return any(keys in letters for keys in ("asdf", "sdfg", "ghjk", "xcvb", "cvbn"))


def _purpose(names: str) -> str:
    fitting = (purpose for purpose, signs in wordings.PURPOSES.items() if any(sign in names.lower() for sign in signs))
    return next(fitting, "any")


def _switches(screen: Screen, rng: Random) -> Iterator[Task]:
    checks = [entry.checked for entry in screen.listed if entry.checked is not None]
    may_be_radio = len(checks) > 1 and sum(checks) == 1  # which no tap turns off
    for control in screen.controls:
        if control.label and control.entry.checked is not None and {"on", "off"}.isdisjoint(words(control.label)):
            for wanted in (True,) if may_be_radio else (True, False):
                goal = worded(wordings.SET[wanted], rng, control.label)
                flip = _on_its_row(tapping("switch", goal, control), screen)
                yield Task("done", goal, _DONE) if control.entry.checked == wanted else flip


def _tabs(screen: Screen, rng: Random) -> Iterator[Task]:
    """A tap on the open tab does no harm."""
    for row in _lines(screen, is_row=True):
        if sum(each.entry.selected for each in row) == 1:
            for tab in (each for each in row if each.label and each.entry.checked is None):
                task = tapping("tab", worded(wordings.SHOW, rng, tab.label), tab)
                yield Task("done", task.goal, _DONE, also_right=(_tap_on(tab),)) if tab.entry.selected else task


def _tap_on(control: Control) -> Alternative:
    return Alternative(Action("click", control.tap), control.box)


def _on_its_row(task: Task, screen: Screen) -> Task:
    """A tap on a switch's row works it too."""
    rows = (e.box for e in screen.elements if e.clickable and task.target and e.box.contains(task.target))
    row = min((box for box in rows if box != task.target), key=lambda box: box.area, default=None)
    if row is None or is_large(row, screen.size):
        return task
    return replace(task, also_right=(Alternative(Action("click", row.centre), row),))


def _near_misses(screen: Screen, rng: Random) -> Iterator[Task]:
    """A label with one word swapped for one that the screen lacks, asked for as that label would be."""
    if is_launcher(screen.app or ""):  # where Back does nothing
        return
    shown = " ".join(element.text for element in screen.elements).lower()
    way_out = recovering(_as_step(screen), _as_step(screen), None, is_stuck=False, may_lie_further=True)
    for control in screen.controls:
        if control.entry.editable or control.is_icon or len(keywords(control.label)) < 2:
            continue
        swaps = [
            (word, other)
            for word in control.label.split()
            for line in wordings.CONTRASTS
            if word.lower() in line
            for other in line
            if other.rstrip("s") not in shown
        ]
        if swaps:
            word, other = rng.choice(swaps)
            other = other.upper() if word.isupper() else other.title() if word[0].isupper() else other
            label = " ".join(other if each == word else each for each in control.label.split())
            ways = wordings.TAP if control.entry.checked is None else wordings.SET[rng.random() < 0.5]
            yield Task("near_miss", worded(ways, rng, label), way_out.action, None, way_out.also_right, "absent")


def _places(screen: Screen, rng: Random) -> Iterator[Task]:
    """Choices by order or by a neighbour."""
    size, thing = screen.size, rng.choice(wordings.THINGS)
    rows, columns = _lines(screen, is_row=True), _lines(screen, is_row=False)
    places: list[tuple[str, Control]] = []
    for lines, (before, after) in ((rows, ("left", "right")), (columns, ("up", "down"))):
        for first, second in (pair for line in lines for pair in pairwise(line)):
            for known, way, sought in ((first, after, second), (second, before, first)):
                if known.label and not known.is_icon:
                    places.append((f"the {thing} {rng.choice(wordings.NEIGHBOURS[way])} {known.label}", sought))
    places = rng.sample(places, min(len(places), 3))
    if len(columns) == 1 and _is_the_list(columns[0], screen):
        places += _in_order(columns[0], f"{thing} in the list", is_whole=not has_more_below(_as_step(screen)))
    bars = [row for row in rows if row[0].box.top > (1 - _BAR) * size.height]
    if len(bars) == 1 and len(bars[0]) > 2 and sum(each.box.width for each in bars[0]) > (1 - _BAR) * size.width:
        places += _in_order(bars[0], f"{thing} in the bottom bar", is_whole=True)
    places += [
        (f"the icon in the top {side} corner", icon) for side in ("left", "right") for icon in _corner(screen, side)
    ]
    for place, control in places:
        yield tapping("relative", worded(wordings.TAP_PLACE, rng, place=place), control)


def _corner(screen: Screen, side: str) -> list[Control]:
    """The icon that is alone in an upper corner, if any."""
    width, height = screen.size
    left = 0 if side == "left" else round((1 - _BAR) * width)
    corner = Box(left, 0, left + round(_BAR * width), round(_BAR * height))
    there = [each for each in screen.controls if corner.holds(each.box.centre)]
    icons = [each for each in there if may_be_icon(each.box, screen.size) and (each.is_icon or not each.label)]
    return icons if len(there) == 1 else []


def _lines(screen: Screen, is_row: bool) -> list[list[Control]]:
    """Runs of like controls that stand side by side, or one under another, with no room for anything between."""
    runs: dict[tuple[int, int], list[list[Control]]] = {}
    firsts = {e.box: e for e in reversed(screen.controls)} | {e.box: e for e in reversed(screen.controls) if e.label}
    spans = {box: (box.left, box.right) if is_row else (box.top, box.bottom) for box in firsts}
    for box in sorted(firsts, key=spans.__getitem__):
        level = runs.setdefault((box.top, box.bottom) if is_row else (box.left, box.right), [])
        if level and _follows(spans[level[-1][-1].box], spans[box]):
            level[-1].append(firsts[box])
        else:
            level.append([firsts[box]])
    return [run for level in runs.values() for run in level if len(run) > 1]


def _follows(first: tuple[int, int], second: tuple[int, int]) -> bool:
    shorter, longer = sorted(end - start for start, end in (first, second))
    return longer <= 2 * shorter and -1 <= second[0] - first[1] <= shorter / 4


def _is_the_list(column: Sequence[Control], screen: Screen) -> bool:
    """Nothing else could count as its first or last entry."""
    whole = column[0].box.union(column[-1].box)
    wide = (e.box for e in screen.elements if e.clickable and 2 * e.box.width > whole.width)
    rivals = (box for box in wide if not box.mostly_in(whole) and not box.contains(whole))
    return len(column) > 2 and 3 * whole.width > screen.size.width and not any(rivals)


def _in_order(line: Sequence[Control], where: str, is_whole: bool) -> list[tuple[str, Control]]:
    ranks = [*zip(wordings.ORDINALS, line, strict=False), *([("last", line[-1])] if is_whole else [])]
    return [(f"the {rank} {where}", control) for rank, control in ranks]


def _swipes(screen: Screen, rng: Random) -> Iterator[Task]:
    ways = ["up", "up", "up", "down"] if has_more_below(_as_step(screen)) else []
    for way in ways:
        yield Task("scroll", worded(wordings.SWIPE[way], rng), swipe(way, screen.size))
    strips = [e.box for e in screen.elements if e.scrollable and e.box.width > 2.5 * e.box.height]
    for strip in strips[:1]:
        way = rng.choice(["left", "left", "right"])
        yield Task("scroll", worded(wordings.SWIPE[way], rng), swipe(way, screen.size, strip.centre))


def _buttons(screen: Screen, rng: Random) -> Iterator[Task]:
    if is_launcher(screen.app or ""):
        return
    named = [each for each in screen.controls if fold(each.entry.text) in BACK_LABELS]
    arrows = named or [each for each in _corner(screen, "left") if not each.label]
    yield Task("back", worded(wordings.GO_BACK, rng), BACK, also_right=tuple(map(_tap_on, arrows)))
    yield Task("home", worded(wordings.GO_HOME, rng), HOME)


def _as_step(screen: Screen) -> Step:
    """For the traps' rules on what scrolls."""
    return Step("", "", 0, "train", "", "", screen.size, BACK, elements=screen.elements)
