"""A prompt's sampled answers, and what is reported of such groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, pstdev, stdev
from typing import Any

import torch
from torch import Tensor

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.steps import Step
from faithful_agent.engine.scoring import Completion
from faithful_agent.method.reward.terms import Reward

NEAR_ZERO = 0.01
# The source of a step that the policy's own actions led to. No real source's name has a space.
OWN_ACTIONS = "own actions"
WHOLE_TASK = "whole task"  # the family of a step that stands for one


@dataclass
class Rollout:
    """Log-probabilities are [tokens]: by the sampler, by the SFT policy, and by the trainer before its first update."""

    completion: Completion
    answer: ParsedAnswer
    reward: Reward
    sampled: Tensor
    reference: Tensor | None = None
    old: Tensor | None = None
    seat: int = 0  # which of its group's rewards is its own; an attempt at a whole task has a rollout for each step


@dataclass(frozen=True)
class Group:
    """Every process knows all groups' answers and rewards. Only the one that sampled a group has its `rollouts`."""

    step: Step
    answers: list[ParsedAnswer]
    rewards: list[Reward]
    rollouts: list[Rollout]

    @property
    def is_flat(self) -> bool:
        return stdev(reward.total for reward in self.rewards) < NEAR_ZERO

    @property
    def pass_rate(self) -> float:
        return fmean(reward.right for reward in self.rewards)

    @property
    def family(self) -> str:
        """Under which its rewards are reported."""
        if self.step.source == OWN_ACTIONS:
            return "recovery"
        if self.step.family == WHOLE_TASK:
            return WHOLE_TASK
        return self.step.family if self.step.kind == "trap" and self.step.family else self.step.kind


# Whether the groups of rollouts still carry a signal: the paper's measures of advantage collapse, and ours.

_BIN_EDGES = (-torch.inf, -2, -1, -0.5, -NEAR_ZERO, NEAR_ZERO, 0.5, 1, 2, torch.inf)


def diagnostics(groups: Sequence[Group], advantages: Tensor) -> dict[str, float]:
    """`advantages` is [groups, K]."""
    rewards = [reward for group in groups for reward in group.rewards]
    right = torch.tensor([reward.right for reward in rewards]).view_as(advantages)
    measures = {
        "reward": torch.tensor([reward.total for reward in rewards]),
        **{f"reward_{name}": torch.tensor([reward.terms[name] for reward in rewards]) for name in rewards[0].terms},
        "success_rate": right,
        "near_zero_advantages": advantages.abs() < NEAR_ZERO,
        "flat_groups": torch.tensor([group.is_flat for group in groups]),
        "all_right_groups": right.all(dim=1),
        "all_wrong_groups": ~right.any(dim=1),
        "cut_off": torch.tensor([answer.cut_off for group in groups for answer in group.answers]),
        **{
            f"advantage_histogram/{low:g}_to_{high:g}": (low <= advantages) & (advantages < high)
            for low, high in pairwise(_BIN_EDGES)
        },
    }
    means = {name: values.float().mean().item() for name, values in measures.items()}
    return means | _by_family(groups) | ({} if groups[0].family == WHOLE_TASK else _action_mix(groups))


def _action_mix(groups: Sequence[Group]) -> dict[str, float]:
    """Each action's share of the answers, and of the right actions. One that is wanted and never given has a 0."""

    def name(action: Action | None) -> str:
        return action.name.replace("(", "_").rstrip(")").lower() if action else "unreadable"  # MLflow takes no brackets

    given = Counter(name(answer.action) for group in groups for answer in group.answers)
    wanted = Counter(name(group.step.action) for group in groups)
    return {
        f"{prefix}/{action}": counts[action] / counts.total()
        for prefix, counts in (("actions_given", given), ("actions_wanted", wanted))
        for action in sorted(given | wanted)
    }


def _by_family(groups: Sequence[Group]) -> dict[str, float]:
    measures = {}
    for family in sorted({group.family for group in groups}):
        own = [group for group in groups if group.family == family]
        measures[f"family_reward/{family}"] = fmean(reward.total for group in own for reward in group.rewards)
        measures[f"family_groups/{family}"] = len(own)
    return measures


# A few groups of a training, for people to read. Curves cannot show that a reward is being gamed.

_ITERATIONS = 12  # evenly spaced, the last among them


def examples(groups: Sequence[Group], advantages: Tensor, iteration: int, settings: Rft) -> list[dict[str, Any]]:
    """The group whose rewards differ most, which teaches most, and one at random."""
    if iteration not in {-(-settings.steps * n // _ITERATIONS) for n in range(1, _ITERATIONS + 1)}:
        return []
    widest = max(range(len(groups)), key=lambda at: pstdev(reward.total for reward in groups[at].rewards))
    chosen = {widest, generator(settings.seed, "example", iteration).randrange(len(groups))}
    return [{"iteration": iteration, **_record(groups[at], advantages[at].tolist())} for at in sorted(chosen)]


def _record(group: Group, advantages: Sequence[float]) -> dict[str, Any]:
    step, counts = group.step, Counter(answer.text for answer in group.answers)
    rollouts = {
        answer.text: {
            **answer.to_json(),
            "count": counts[answer.text],
            "right": reward.right,
            "reward": reward.total,
            "terms": dict(sorted(reward.terms.items())),
            "advantage": advantage,
        }
        for answer, reward, advantage in zip(group.answers, group.rewards, advantages, strict=True)
    }
    return {
        "id": step.id,
        "family": group.family,
        "goal": step.goal,
        "screenshot": step.screenshot,
        "history": [action.to_json() for action in step.history],
        "right_action": step.action.to_json(),
        "rollouts": sorted(rollouts.values(), key=lambda rollout: -rollout["reward"]),
    }
