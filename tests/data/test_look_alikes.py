import numpy as np
import pytest

from faithful_agent.data import leaks as module
from faithful_agent.data.leaks import look_alikes


def screens(count, varying):
    """`count` known and `count` asked screens of one layout. Each fourth asked one is as far from a known one as a
    look-alike can be, and the one after it is a cell further."""
    rng = np.random.default_rng(count)
    thumbnails = np.full((2 * count, 4608), 230, np.uint8)
    thumbnails[:, :varying] = rng.choice([30, 230], (2 * count, varying))
    for row in range(count):
        if row % 4 < 2:
            copy, changed = thumbnails[row].copy(), rng.choice(varying, 23 + row % 4, replace=False)
            copy[changed] = 260 - copy[changed].astype(int)
            thumbnails[count + row] = copy + rng.integers(0, 6, 4608)
    return thumbnails, np.arange(count, 2 * count), np.arange(count)


@pytest.mark.parametrize("count", [20, 200])
def test_the_copies_are_found_and_nothing_else(count):
    assert look_alikes(*screens(count, 600)) == set(range(count, 2 * count, 4))


def test_screens_that_are_all_alike_are_all_found():
    thumbnails = np.full((400, 4608), 230, np.uint8)
    assert look_alikes(thumbnails, np.arange(200), np.arange(200, 400)) == set(range(200))


def test_the_pairs_compared_grow_with_the_screens_and_not_with_their_square(monkeypatch):
    pairs = []

    def compare(_, asked, known):
        pairs.append(len(asked) * len(known))
        return []

    monkeypatch.setattr(module, "_compare", compare)
    totals = []
    for count in (100, 1000):
        pairs.clear()
        look_alikes(*screens(count, 600))
        totals.append(sum(pairs))
    assert totals[1] < 15 * totals[0]
