"""The sampler against simulated policies, at the sizes of real runs."""

import json
import random
from dataclasses import replace
from itertools import islice
from statistics import fmean

import pytest

from faithful_agent.core.actions import BACK, HOME, Action
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.method.curriculum import PassRates, Sampler
from faithful_agent.method.sft import batches
from tests.builders import make_step


def by_pass_rate(**changes):
    return Rft(**{"uniform_share": 0.25, "steps": 12, "batch_size": 16, "rollouts": 8} | changes)


# Of each kind: its share of the steps, and its mean pass rate. Like the demo phone after SFT, with one hopeless kind.
KINDS = [
    ({}, 0.36, 0.985),
    ({"action": Action("open", text="Mail")}, 0.12, 0.995),
    ({"action": Action("wait")}, 0.04, 0.02),
    ({"history": (BACK,)}, 0.06, 0.8),
    ({"kind": "control", "family": "occlusion"}, 0.1, 0.96),
    ({"kind": "control", "family": "removal"}, 0.08, 0.7),
    ({"kind": "trap", "family": "occlusion", "action": BACK}, 0.06, 0.92),
    ({"kind": "trap", "family": "removal", "action": BACK}, 0.06, 0.6),
    ({"kind": "trap", "family": "goal_shift", "action": HOME}, 0.12, 0.995),
]


def world(rng, count):
    """Steps, six to a screen, and their true pass rates, which scatter widely within a kind."""
    drawn = rng.choices(KINDS, [share for _, share, _ in KINDS], k=count)
    steps = [make_step(index=at, screenshot=f"{at // 6}.png", **kind) for at, (kind, _, _) in enumerate(drawn)]
    return {step: rng.betavariate(2 * mean, 2 * (1 - mean)) for step, (_, _, mean) in zip(steps, drawn, strict=True)}


@pytest.fixture(scope="module")
def worlds():
    return [world(random.Random(seed), 2000) for seed in range(5)]


def simulate(truth, validated, **settings):
    """The share of flat groups, and the screens in a batch."""
    settings = by_pass_rate(**settings)
    rng, sampler = random.Random(settings.seed), Sampler(list(truth), settings)
    rates = PassRates().after((replace(s, episode="v"), rng.random() < p) for s, p in world(rng, validated).items())
    flat, screens = [], []
    for iteration in range(1, settings.steps + 1):
        batch = sampler.draw(rates, 16, iteration)
        assert len(set(batch)) == 16
        results = [(step, fmean(rng.random() < truth[step] for _ in range(8))) for step in batch]
        rates = rates.after(results)
        flat += [rate in (0, 1) for _, rate in results]
        screens.append(len({step.screenshot for step in batch}))
    return fmean(flat), fmean(screens)


@pytest.mark.parametrize(("steps", "validated", "gain"), [(6, 128, 0.2), (12, 256, 0.2), (12, 0, 0.15), (50, 0, 0.2)])
def test_it_yields_clearly_fewer_flat_groups_than_uniform_drawing(worlds, steps, validated, gain):
    def mean(**settings):
        runs = [simulate(truth, validated, steps=steps, seed=seed, **settings) for seed, truth in enumerate(worlds)]
        return [fmean(column) for column in zip(*runs, strict=True)]

    (uniform, fewest), (ours, screens) = mean(uniform_share=1), mean()
    print(
        f"{steps} steps, {validated} validated: flat {uniform:.0%} -> {ours:.0%}, screens {fewest:.1f} -> {screens:.1f}"
    )
    assert ours < uniform - gain
    assert screens < 9


def test_steps_that_are_alike_come_six_to_a_screen():
    steps = [make_step(index=at, screenshot=f"{at // 12}.png") for at in range(1200)]
    batch = Sampler(steps, by_pass_rate(uniform_share=0)).draw(PassRates(), 18, 1)
    assert [len({step.screenshot for step in batch[at : at + 6]}) for at in (0, 6, 12)] == [1, 1, 1]


def test_a_uniform_share_of_1_is_the_order_of_sft_whatever_was_seen(worlds):
    steps, settings = list(worlds[0])[:40], by_pass_rate(uniform_share=1, seed=3)
    sampler, rates = Sampler(steps, settings), PassRates().after(worlds[0].items())
    assert [sampler.draw(rates, 16, n) for n in range(1, 13)] == list(islice(batches(steps, settings), 12))


def test_the_uniform_share_goes_on_asking_what_is_solved():
    solved = [make_step(index=at, screenshot=f"{at}.png") for at in range(990)]
    open_ones = [make_step(index=at, kind="trap", family="absent") for at in range(20)]
    rates = PassRates().after([*((step, 1) for step in solved), *((step, 0.5) for step in open_ones)])
    sampler = Sampler(solved + open_ones, by_pass_rate())
    drawn = [step.kind for n in range(1, 13) for step in sampler.draw(rates, 16, n)]
    assert drawn.count("general") / len(drawn) == pytest.approx(0.25, abs=0.03)


def test_a_steps_own_groups_outweigh_its_kind_until_they_are_forgotten():
    steps = [make_step(index=at, screenshot=f"{at}.png") for at in range(30)]
    sampler = Sampler(steps, by_pass_rate(uniform_share=0, steps=100))
    rates = PassRates().after((step, 0.5 if step.index == 7 else step.index % 2) for step in steps)
    assert [sampler.draw(rates, 1, n)[0].index for n in range(1, 101)].count(7) > 20  # of 3, were all alike
    for _ in range(50):
        rates = rates.after([])
    assert not rates.evidence.keys() & {step.id for step in steps}


def test_rates_that_went_through_json_draw_the_same(worlds):
    steps, rates = list(worlds[0]), PassRates().after(worlds[1].items()).after([])
    stored = PassRates(json.loads(json.dumps(rates.evidence)))
    assert Sampler(steps, by_pass_rate()).draw(rates, 16, 5) == Sampler(steps, by_pass_rate()).draw(stored, 16, 5)


def test_batches_that_cut_no_group_take_each_step_once_and_each_screen_at_once():
    steps = [make_step(episode=f"{n}-{k}", screenshot=str(n)) for n in range(40) for k in range(1 + n % 7)]
    stream, taken = batches(steps, Sft(batch_size=8, tasks_per_screen=8), cuts_groups=False), []
    while sum(map(len, taken)) < len(steps):
        taken.append(next(stream))
    assert sorted(step.id for batch in taken for step in batch) == sorted(step.id for step in steps)
    assert max(map(len, taken)) == 8
    assert sum(len({step.screenshot for step in batch}) for batch in taken) == 40
