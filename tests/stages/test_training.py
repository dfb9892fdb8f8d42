"""Both loops on the tiny model, which has to learn."""

from dataclasses import replace
from statistics import fmean

import pytest
import torch
from torch.testing import assert_close

from faithful_agent.config.rft import Rft
from faithful_agent.config.sft import Sft
from faithful_agent.domain.actions import BACK, HOME
from faithful_agent.domain.errors import InputError
from faithful_agent.engine.batches import batches
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.selection import Selection, snapshot
from faithful_agent.policy.agent import Agent
from faithful_agent.policy.prompts import Observation
from faithful_agent.stages.rft import loop as rft
from faithful_agent.stages.sft import loop as sft
from faithful_agent.store import screenshots
from tests.builders import make_step
from tests.tiny import gradients, observation, stock, stock_log_probs, tiny_policy


@pytest.fixture
def task(tmp_path):
    """Back on a red screen and Home on a blue one, under one goal: only the pixels tell."""
    names = [
        screenshots.save(tmp_path, screenshots.encode(observation("", colour).image())) for colour in ("red", "blue")
    ]
    steps = [
        make_step(episode=name, screenshot=name, action=action, target=None, thought=colour)
        for name, action, colour in zip(names, (BACK, HOME), ("red", "sky"), strict=True)
    ]
    return steps, screenshots.Screenshots((tmp_path,))


def small_policy():
    return tiny_policy(max_pixels=64**2, max_answer_tokens=12)


def teach(policy, steps, stored, **settings):
    curve = []
    thoughts = {step.id: step.thought for step in steps}
    settings = Sft(**{"learning_rate": 0.02, "batch_size": 4, "epochs": 60} | settings)
    sft.train(policy, steps, thoughts, [], stored, settings, lambda _, metrics: curve.append(metrics))
    return curve


def undecided(task):
    """A policy that reads out the colour, and has been taught both actions equally on both screens."""
    steps, stored = task
    both = [replace(step, episode=f"{step.episode}{a.button}", action=a) for step in steps for a in (BACK, HOME)]
    policy = small_policy()
    teach(policy, both, stored, epochs=100)
    return policy


def actions(policy, steps, stored):
    return [answer.action for answer in Agent(policy).answer([Observation.of(step, stored) for step in steps])]


def test_sft_learns_from_the_pixels(task):
    policy = small_policy()
    teach(policy, *task, epochs=100)
    assert actions(policy, *task) == [BACK, HOME]


@pytest.mark.parametrize("micro_batch_tokens", [1, 4096])
def test_the_sft_loss_is_the_stock_models_on_the_answer_alone(task, micro_batch_tokens):
    (steps, stored), policy = task, small_policy()
    with stock(policy):
        scored = [
            stock_log_probs(policy, Observation.of(s, stored), policy.answer_ids(s.thought, s.action, s.size))
            for s in steps
        ]
    loss = -torch.cat(scored).mean()
    loss.backward()
    norm = gradients(policy).norm().item()
    (first,) = teach(policy, steps, stored, epochs=1, micro_batch_tokens=micro_batch_tokens)
    assert (first["loss"], first["grad_norm"]) == pytest.approx((loss.item(), norm), rel=1e-4)


@pytest.mark.parametrize("changes", [{}, {"preset": "grpo", "updates_per_rollout": 2}])
def test_rft_alone_raises_the_reward(task, changes):
    (steps, stored), policy, curve = task, undecided(task), []
    settings = Rft(steps=40, batch_size=2, rollouts=16, learning_rate=0.002, **changes)
    rft.train(policy, steps, [], stored, settings, lambda _, metrics: curve.append(metrics))
    rewards = [metrics["reward"] for metrics in curve]
    assert fmean(rewards[:2]) < 0.65 < 0.8 < fmean(rewards[-5:])
    assert actions(policy, steps, stored) == [BACK, HOME]
    assert curve[-1]["kl"] > 0.01
    assert max(metrics["sampler_gap"] for metrics in curve) < 1e-3


def test_kl_starts_at_zero_and_no_split_changes_the_rft_gradient(task):
    (steps, stored), policy = task, undecided(task)
    reference = snapshot(policy)

    def gradient(**changes):
        settings = Rft(kl_weight=0.5, **changes)
        rollouts, _ = rft.roll_out(policy, steps, stored, settings, torch.Generator(policy.device).manual_seed(0))
        optimiser = Optimiser(policy.trainable().values(), settings, 1)
        return rft.accumulate_gradient(policy, rollouts, reference, settings, optimiser)["kl"], gradients(policy)

    (kl, whole), (_, split) = gradient(), gradient(micro_batch_tokens=1)
    assert kl == pytest.approx(0, abs=1e-7)
    assert_close(split, whole, atol=1e-5, rtol=1e-3)
    reference = {name: weight * 0.9 for name, weight in reference.items()}
    kl, pulled = gradient()
    assert kl > 0
    assert not torch.allclose(pulled, whole, atol=1e-4)


def test_the_best_checkpoint_on_validation_is_kept(task):
    (steps, stored), policy = task, small_policy()
    teach(policy, steps, stored, epochs=100)
    selection = Selection(policy, steps, stored, Sft(validations=2), last_step=4)
    assert (selection.validate(1), selection.validate(2)["validation/general_sr"]) == ({}, 1)
    with torch.no_grad():
        for weight in policy.trainable().values():
            weight.zero_()
    assert selection.validate(4)["validation/general_sr"] == 0
    assert selection.restore_best() == {"step": 2, "validation_score": 1}
    assert actions(policy, steps, stored) == [BACK, HOME]


def test_a_pass_holds_each_step_once_and_keeps_screens_together():
    steps = [make_step(index=at, screenshot=f"{at % 3}.png") for at in range(12)]
    stream = batches(steps, Sft(batch_size=4, tasks_per_screen=4))
    one_pass = [next(stream) for _ in range(3)]
    assert sorted(step.index for batch in one_pass for step in batch) == list(range(12))
    assert [len({step.screenshot for step in batch}) for batch in one_pass] == [1, 1, 1]


def test_a_gradient_that_is_not_finite_stops_before_it_spoils_the_weights():
    weight = torch.nn.Parameter(torch.ones(2))
    optimiser = Optimiser([weight], Sft(), updates=1)
    optimiser.backward(weight.sum() * torch.inf)
    with pytest.raises(InputError, match="learning_rate"):
        optimiser.step()
    assert weight.tolist() == [1, 1]
