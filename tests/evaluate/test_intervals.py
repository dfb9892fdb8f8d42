import numpy as np
import pytest
from scipy.stats import beta

from faithful_agent.evaluate.intervals import estimate

TRIALS = 400


def simulated(rng, episodes, rate):
    """Each episode has one to eight steps and a rate of its own, so that its steps go wrong together."""
    rates = rng.beta(2 * rate, 2 * (1 - rate), episodes)
    return [(str(n), int(hit)) for n, own in enumerate(rates) for hit in rng.random(rng.integers(1, 9)) < own]


@pytest.mark.parametrize(("episodes", "rate"), [(20, 0.5), (30, 0.9), (150, 0.8), (60, 0.97)])
def test_intervals_cover_about_95_percent(episodes, rate):
    rng = np.random.default_rng(0)
    found = [estimate(simulated(rng, episodes, rate)) for _ in range(TRIALS)]
    coverage = sum(each.low <= rate <= each.high for each in found) / TRIALS
    print(f"coverage of {rate} with {episodes} episodes: {coverage:.1%}")
    assert 0.92 <= coverage <= 0.995


def test_taking_the_steps_for_independent_would_not():
    rng = np.random.default_rng(0)
    found = [estimate(enumerate(hit for _, hit in simulated(rng, 20, 0.5))) for _ in range(TRIALS)]
    assert sum(each.low <= 0.5 <= each.high for each in found) / TRIALS < 0.85


@pytest.mark.parametrize("by_episode", [False, True])
def test_intervals_of_differences_do_too(by_episode):
    """A fifth of the wrong answers are mended and a tenth of the right ones broken, singly or by episodes."""
    rng, hits = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        luck = rng.random(60)
        changes = [
            (n, int((luck[int(n)] if by_episode else rng.random()) < (0.1 if old else 0.2)) * (1 - 2 * old))
            for n, old in simulated(rng, 60, 0.5)
        ]
        found = estimate(changes, is_difference=True)
        hits += found.low <= 0.05 <= found.high
    print(f"coverage of a difference: {hits / TRIALS:.1%}")
    assert 0.92 <= hits / TRIALS <= 0.995


@pytest.mark.parametrize("right", [15, 20])
def test_independent_steps_get_jeffreys_interval_and_a_clean_sheet_is_no_certainty(right):
    found = estimate((str(n), n < right) for n in range(20))
    assert (found.low, found.high) == pytest.approx(beta.interval(0.95, right + 0.5, 20.5 - right), abs=0.012)
