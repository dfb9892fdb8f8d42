"""95% intervals by a bootstrap over episodes, since the steps of one episode go right and wrong together."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

import numpy as np

_DRAWS = 4000
_PRIOR = 0.5


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    steps: int


def estimate(scores: Iterable[tuple[str, int]], is_difference: bool = False) -> Estimate | None:
    """The mean of (episode, score) pairs, or None if there are none. A score is 0 or 1, and in a difference also -1.

    Plain resampling would call 20 of 20 a certain 100%. So episodes get random weights (the Bayesian bootstrap), and
    half an episode at either extreme joins them. For independent steps that is Jeffreys' interval.
    """
    by_episode: dict[str, list[int]] = defaultdict(list)
    for episode, score in scores:
        by_episode[episode].append(score)
    if not by_episode:
        return None
    results = Counter((sum(each), len(each)) for each in by_episode.values())
    return _bootstrap(tuple(sorted(results.items())), is_difference)


def counted(rate: float, steps: int) -> Estimate:
    """From stored figures, which no longer say which steps share an episode."""
    right = round(rate * steps)
    return _bootstrap((((0, 1), steps - right), ((1, 1), right)), is_difference=False)


@lru_cache(maxsize=1024)  # many slices and metrics of a report have the same results
def _bootstrap(episodes: tuple[tuple[tuple[int, int], int], ...], is_difference: bool) -> Estimate:
    """`episodes` says how many have each sum of scores and number of steps."""
    results = [result for result, count in episodes for _ in range(count)]
    total, steps = (sum(part) for part in zip(*results, strict=True))
    size = steps / len(results)
    extremes = [(0.0, size), (size, size)]
    if is_difference:  # two models seldom differ on a whole episode, so these differ as much as the real ones do
        change = fmean([abs(net) for net, _ in results if net] or [size])
        extremes = [(-change, max(size, change)), (change, max(size, change))]
    # The weights of episodes with equal results add up to one gamma variate, so the cost does not grow with the data.
    alike, counts = zip(*episodes, strict=True)
    weights = np.random.RandomState(0).standard_gamma([*counts, _PRIOR, _PRIOR], (_DRAWS, len(counts) + 2))
    sums = weights @ np.array([*alike, *extremes])
    low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975]).round(4).tolist()
    value = total / steps
    return Estimate(value, min(low, value), max(high, value), steps)
