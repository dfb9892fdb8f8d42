"""Validation and test steps that a model could answer from memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faithful_agent.core.geometry import STATUS_BAR
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import track
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_table
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.text import app_key, words

_LONG_GOAL = range(8, 200)  # words; in a shorter goal one word is the whole point
_GENERATED = "a generated task"
_CELLS = (48, 96)
_SAME_GREY = 12  # of 255
_MOST_CELLS_CHANGED = 0.005
_EVERY_PAIR = 64  # where one side has no more screens than this, the search is exhaustive
_TREES, _LEAF, _SAMPLE, _BLOCK = 8, 8, 12, 256

Thumbnails = NDArray[np.uint8]  # [screen, cell]
Rows = NDArray[np.intp]
_Goals = tuple[str, ...]


def in_trained_apps(dataset: Path) -> set[str]:
    """The ids of held-out steps whose app is on a training step's screen. An episode can pass through several apps."""
    trained = {app_key(step.app) for step in read_table(dataset, "train", outline=True)} - {None}
    return {step.id for step in _held_out(dataset) if app_key(step.app) in trained}


def near_duplicates(dataset: Path, workers: int | None) -> set[str]:
    """The ids of held-out steps whose goal and screen are both nearly a training step's.

    Screens are compared only where goals are alike, so most are never decoded.
    """
    held_out, trained = _screens(_held_out(dataset)), _screens(read_table(dataset, "train", outline=True))
    groups = [(ours, _names(held_out, ours), _names(trained, theirs)) for ours, theirs in _alike(held_out, trained)]
    names = sorted({name for _, ours, theirs in groups for name in chain(ours, theirs)})
    if not names:
        return set()
    row_of = {name: row for row, name in enumerate(names)}

    def rows(some: set[str]) -> Rows:
        return np.array(sorted(row_of[name] for name in some))

    copies: set[tuple[str, str]] = set()  # goal and screenshot
    with TemporaryFile() as file:
        shrunk = on_all_cores(partial(_thumbnail, Screenshots((dataset,))), names, workers)
        file.writelines(track(shrunk, "compare held-out screens", len(names)))
        file.flush()
        thumbnails = np.asarray(np.memmap(file, np.uint8, "r")).reshape(len(names), -1)
        for goals, ours, theirs in groups:
            found = look_alikes(thumbnails, rows(ours), rows(theirs))
            copies.update((goal, name) for goal in goals for name in held_out[goal] if row_of[name] in found)
    return {step.id for step in _held_out(dataset) if (_goal(step), step.screenshot) in copies}


def _held_out(dataset: Path) -> Iterator[Step]:
    return chain(read_table(dataset, "validation", outline=True), read_table(dataset, "test", outline=True))


def _screens(steps: Iterable[Step]) -> dict[str, set[str]]:
    """The screenshots under each goal."""
    screens = defaultdict(set)
    for step in steps:
        screens[_goal(step)].add(step.screenshot)
    return screens


def _goal(step: Step) -> str:
    """Generated goals count as one, since their wording is drawn and the screen decides the rest."""
    return _GENERATED if step.generated else step.goal


def _names(screens: dict[str, set[str]], goals: _Goals) -> set[str]:
    return {name for goal in goals for name in screens[goal]}


def _alike(held_out: Iterable[str], trained: Iterable[str]) -> set[tuple[_Goals, _Goals]]:
    """Groups of held-out and of trained goals in which each is like every other."""
    ours, theirs = defaultdict(list), defaultdict(list)
    for goal in held_out:
        for key in _goal_keys(goal):
            ours[key].append(goal)
    for goal in trained:
        for key in _goal_keys(goal):
            if key in ours:
                theirs[key].append(goal)
    return {(tuple(ours[key]), tuple(goals)) for key, goals in theirs.items()}


def _goal_keys(goal: str) -> set[int]:
    """Two goals share a key if they have the same words or, being long, differ in one."""
    parts = sorted(words(goal))
    shortened = [parts[:at] + parts[at + 1 :] for at in range(len(parts))] if len(parts) in _LONG_GOAL else []
    return {hash(tuple(each)) for each in (parts, *shortened)}


def _thumbnail(screenshots: Screenshots, name: str) -> bytes:
    return thumbnail(screenshots.image(name))


# Finding which of many screens look like any of many others, without comparing each pair.


def thumbnail(image: Image.Image) -> bytes:
    below_the_bar = (0, STATUS_BAR * image.height, image.width, image.height)
    return image.convert("L").resize(_CELLS, Image.Resampling.BOX, below_the_bar).tobytes()


def look_alikes(thumbnails: Thumbnails, asked: Rows, known: Rows) -> set[int]:
    """The rows of `asked` that look like a row of `known`.

    Two such screens differ in few cells, so a split by one cell's grey seldom parts them. Large sets are split again
    and again, in several random trees, and pairs are compared only within a leaf.
    """
    if min(len(asked), len(known)) <= _EVERY_PAIR:
        return set(_compare(thumbnails, asked, known))
    rng, found = np.random.default_rng(0), np.intersect1d(asked, known)
    for _ in range(_TREES):
        found = np.union1d(found, np.fromiter(_search(thumbnails, np.setdiff1d(asked, found), known, rng), np.intp))
    return set(found.tolist())


def _search(thumbnails: Thumbnails, asked: Rows, known: Rows, rng: np.random.Generator) -> Iterator[int]:
    nodes = [(asked, known)]
    while nodes:
        asked, known = nodes.pop()
        if min(len(asked), len(known)) <= _LEAF:
            yield from _compare(thumbnails, asked, known)
            continue
        drawn = rng.choice(known, _SAMPLE)
        if split := _split(thumbnails[np.concatenate([rng.choice(asked, _SAMPLE), drawn])], rng):
            cell, grey = split
            ours, theirs = thumbnails[asked, cell] > grey, thumbnails[known, cell] > grey
            nodes += [(asked[ours], known[theirs]), (asked[~ours], known[~theirs])]
        else:  # nearly all are alike, so a few settle most
            settled = _compare(thumbnails, asked, drawn)
            yield from settled
            nodes.append((asked[~np.isin(asked, settled)], np.setdiff1d(known, drawn)))


def _split(sample: Thumbnails, rng: np.random.Generator) -> tuple[int, int] | None:
    """A cell and a grey that part the sample, the more evenly the likelier."""
    darkest, lightest = sample.min(axis=0), sample.max(axis=0)
    (cells,) = np.nonzero(lightest - darkest > _SAME_GREY)
    if not len(cells):
        return None
    greys = darkest[cells] + (lightest[cells] - darkest[cells]) // 2
    lighter = (sample[:, cells] > greys).sum(axis=0)
    weights = lighter * (len(sample) - lighter)
    chosen = rng.choice(len(cells), p=weights / weights.sum())
    return int(cells[chosen]), int(greys[chosen])


def _compare(thumbnails: Thumbnails, asked: Rows, known: Rows) -> list[int]:
    found: list[int] = []
    for start in range(0, len(asked), _BLOCK):
        rows = asked[start : start + _BLOCK]
        ours, is_alike = thumbnails[rows], np.zeros(len(rows), bool)
        for other in range(0, len(known), _BLOCK):
            theirs = thumbnails[known[other : other + _BLOCK]]
            if len(ours) <= len(theirs):
                is_alike |= [_are_alike(theirs, one).any() for one in ours]
            else:
                is_alike |= np.any([_are_alike(ours, one) for one in theirs], axis=0)
        found += rows[is_alike].tolist()
    return found


def _are_alike(stack: Thumbnails, one: NDArray[np.uint8]) -> NDArray[np.bool_]:
    changed = np.maximum(stack, one) - np.minimum(stack, one) > _SAME_GREY
    counts: NDArray[np.uint16] = changed.view(np.uint8).sum(axis=1, dtype=np.uint16)
    return counts <= _MOST_CELLS_CHANGED * one.size
