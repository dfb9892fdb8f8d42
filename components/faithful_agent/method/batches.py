"""The order of training steps: shuffled, but with tasks that share a screen kept together in small groups."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice

from faithful_agent.core.settings.training import Training
from faithful_agent.core.steps import Step

_OPEN_BATCHES = 8


def batches(steps: Sequence[Step], settings: Training, cuts_groups: bool = True) -> Iterator[list[Step]]:
    """Batches without end. Each step comes once in a pass over the data.

    A screen whose group is cut in two is computed twice. Without `cuts_groups`, a batch ends short instead.
    """
    size, rng = min(settings.batch_size, len(steps)), random.Random(settings.seed)
    if not cuts_groups:
        while True:
            yield from _packed(_groups(steps, min(settings.tasks_per_screen, size), rng), size)
    stream = (step for _ in count() for group in _groups(steps, settings.tasks_per_screen, rng) for step in group)
    while batch := list(islice(stream, size)):
        yield batch


def _groups(steps: Sequence[Step], most: int, rng: random.Random) -> list[list[Step]]:
    by_screen = defaultdict(list)
    for step in rng.sample(steps, len(steps)):
        by_screen[step.screenshot].append(step)
    groups = [sharing[at : at + most] for sharing in by_screen.values() for at in range(0, len(sharing), most)]
    return rng.sample(groups, len(groups))


def _packed(groups: Sequence[list[Step]], size: int) -> Iterator[list[Step]]:
    """Each group joins the first of a few open batches that has room for it."""
    waiting: list[list[Step]] = []
    for group in groups:
        if batch := next((each for each in waiting if len(each) + len(group) <= size), None):
            batch += group
        else:
            waiting.append(list(group))
        if len(waiting) > _OPEN_BATCHES:
            yield waiting.pop(0)
    yield from waiting
