"""The order of training steps: shuffled, but with tasks that share a screen kept together in small groups."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from faithful_agent.core.settings.training import Training
from faithful_agent.core.steps import Step


def batches(steps: Sequence[Step], settings: Training) -> Iterator[list[Step]]:
    """Batches without end. Each step comes once in a pass over the data."""
    stream = _passes(steps, settings.tasks_per_screen, random.Random(settings.seed))
    while batch := list(islice(stream, min(settings.batch_size, len(steps)))):
        yield batch


def _passes(steps: Sequence[Step], group_size: int, rng: random.Random) -> Iterator[Step]:
    while True:
        by_screen = defaultdict(list)
        for step in rng.sample(steps, len(steps)):
            by_screen[step.screenshot].append(step)
        groups = [
            sharing[start : start + group_size]
            for sharing in by_screen.values()
            for start in range(0, len(sharing), group_size)
        ]
        for group in rng.sample(groups, len(groups)):
            yield from group
