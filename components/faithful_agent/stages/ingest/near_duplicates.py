"""Test steps that a model could answer from memory: both goal and screen are nearly those of a training step."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faithful_agent.cores import on_all_cores
from faithful_agent.domain.text import words
from faithful_agent.progress import track
from faithful_agent.store.dataset import read_table
from faithful_agent.store.screenshots import Screenshots

_LONG_GOAL = range(8, 200)  # words; in a shorter goal one word is the whole point
_CELLS = (48, 96)
_STATUS_BAR = 0.05  # of the height; its clock differs between any two screenshots
_SAME_GREY = 12  # of 255
_MOST_CELLS_CHANGED = 0.005

Thumbnail = NDArray[np.uint8]


def near_duplicates(dataset: Path, workers: int | None) -> set[str]:
    """Their ids. Screens are compared only where goals are alike, so most are never decoded."""
    tests: dict[int, list[tuple[str, str]]] = defaultdict(list)  # by goal key: id and screenshot
    for step in read_table(dataset, "test", outline=True):
        for key in _goal_keys(step.goal):
            tests[key].append((step.id, step.screenshot))
    trained: dict[str, set[int]] = defaultdict(set)  # by screenshot: the goal keys that it shares with test steps
    for step in read_table(dataset, "train", outline=True):
        if shared := tests.keys() & _goal_keys(step.goal):
            trained[step.screenshot] |= shared

    shrink = partial(_thumbnail, Screenshots((dataset,)))
    suspects = sorted({name for key in set[int]().union(*trained.values()) for _, name in tests[key]})
    thumbnails = dict(zip(suspects, on_all_cores(shrink, suspects, workers), strict=True))
    found: set[str] = set()
    known = zip(trained.values(), on_all_cores(shrink, trained, workers), strict=True)
    for keys, theirs in track(known, "compare test screens", len(trained)):
        candidates = {pair for key in keys for pair in tests[key] if pair[0] not in found}
        alike = {name for name in {name for _, name in candidates} if _look_alike(thumbnails[name], theirs)}
        found.update(step for step, name in candidates if name in alike)
    return found


def _goal_keys(goal: str) -> set[int]:
    """Two goals share a key if they have the same words or, being long, differ in one."""
    parts = sorted(words(goal))
    shortened = [parts[:at] + parts[at + 1 :] for at in range(len(parts))] if len(parts) in _LONG_GOAL else []
    return {hash(tuple(each)) for each in (parts, *shortened)}


def _thumbnail(screenshots: Screenshots, name: str) -> Thumbnail:
    image = screenshots.image(name).convert("L")
    below_the_bar = (0, _STATUS_BAR * image.height, image.width, image.height)
    return np.asarray(image.resize(_CELLS, Image.Resampling.BOX, below_the_bar))


def _look_alike(ours: Thumbnail, theirs: Thumbnail) -> bool:
    changed = np.count_nonzero(np.maximum(ours, theirs) - np.minimum(ours, theirs) > _SAME_GREY)
    return bool(changed <= _MOST_CELLS_CHANGED * ours.size)
