"""Reinforcement fine-tuning: sample groups of answers, reward them, and move toward the better ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from faithful_agent.config.rft import Rft
from faithful_agent.domain.reward import reward
from faithful_agent.domain.steps import Step
from faithful_agent.engine.batches import batches
from faithful_agent.engine.curve import Log
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.selection import Selection, snapshot
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.prompts import Observation
from faithful_agent.policy.sampling import sample
from faithful_agent.policy.scoring import Completion, micro_batches, score
from faithful_agent.progress import track
from faithful_agent.stages.rft.diagnostics import diagnostics
from faithful_agent.stages.rft.grpo import clipped_surrogate, grpo, k3
from faithful_agent.stages.rft.guae import guae
from faithful_agent.store.screenshots import Screenshots

_ESTIMATORS = {"guae": guae, "grpo": grpo}


@dataclass
class Rollout:
    """Log-probabilities are [tokens]. `old` and `reference` are filled in by the first update."""

    completion: Completion
    advantage: float
    sampled: Tensor
    old: Tensor | None = None
    reference: Tensor | None = None


def train(
    policy: Policy,
    steps: Sequence[Step],
    validation: Sequence[Step],
    screenshots: Screenshots,
    settings: Rft,
    log: Log,
) -> dict[str, float | None]:
    """Train in place, and leave the policy at its best checkpoint."""
    # The reference is the policy as it comes from SFT. Switching the adapter off would give the base model instead.
    reference = snapshot(policy)
    optimiser = Optimiser(policy.trainable().values(), settings, settings.steps * settings.updates_per_rollout)
    selection = Selection(policy, validation, screenshots, settings, settings.steps)
    generator = torch.Generator(policy.device).manual_seed(settings.seed)

    for number, batch in zip(track(range(1, settings.steps + 1), "rft"), batches(steps, settings), strict=False):
        rollouts, metrics = roll_out(policy, batch, screenshots, settings, generator)
        for _ in range(settings.updates_per_rollout):
            metrics |= accumulate_gradient(policy, rollouts, reference, settings, optimiser) | optimiser.step()
        log(number, metrics | selection.validate(number))
    return selection.restore_best()


def roll_out(
    policy: Policy, batch: Sequence[Step], screenshots: Screenshots, settings: Rft, generator: torch.Generator
) -> tuple[list[Rollout], dict[str, float]]:
    prompts = policy.prompts([Observation.of(step, screenshots) for step in batch])
    groups = sample(policy, prompts, settings.rollouts, settings.temperature, generator)
    rewards = [
        [reward(policy.read_answer(drawn.ids, step.size), step, settings.match_weight) for drawn in group]
        for step, group in zip(batch, groups, strict=True)
    ]
    advantages = _ESTIMATORS[settings.preset](torch.tensor([[each.total for each in group] for group in rewards]))
    rollouts = [
        Rollout(Completion(prompt, drawn.ids), advantage, torch.tensor(drawn.log_probs, device=policy.device))
        for prompt, group, group_advantages in zip(prompts, groups, advantages.tolist(), strict=True)
        for drawn, advantage in zip(group, group_advantages, strict=True)
    ]
    return rollouts, diagnostics(rewards, advantages)


def accumulate_gradient(
    policy: Policy, rollouts: Sequence[Rollout], reference: Mapping[str, Tensor], settings: Rft, optimiser: Optimiser
) -> dict[str, float]:
    """The loss is a mean over each rollout's tokens, then over all rollouts of the step, however they are split."""
    means: dict[str, float] = defaultdict(float)
    for part in micro_batches(rollouts, lambda rollout: rollout.completion, settings.micro_batch_tokens):
        completions = [rollout.completion for rollout in part]
        if settings.kl_weight and part[0].reference is None:
            with torch.no_grad():
                for rollout, scored in zip(
                    part, score(policy, completions, settings.temperature, reference), strict=True
                ):
                    rollout.reference = scored

        terms = []
        for rollout, log_probs in zip(part, score(policy, completions, settings.temperature), strict=True):
            if rollout.old is None:
                rollout.old = log_probs.detach()
            kl = torch.zeros_like(log_probs) if rollout.reference is None else k3(log_probs, rollout.reference)
            loss = settings.kl_weight * kl - clipped_surrogate(log_probs, rollout.old, rollout.advantage)
            terms.append(torch.stack([loss, kl, (rollout.old - rollout.sampled).abs()]).mean(dim=1))
        shares = torch.stack(terms).sum(dim=0) / len(rollouts)
        optimiser.backward(shares[0])
        for name, value in zip(("loss", "kl", "sampler_gap"), shares.tolist(), strict=True):
            means[name] += value
    return dict(means)
