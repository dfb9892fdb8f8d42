"""GRPO's advantage, and the loss that every estimator shares."""

import torch
from torch import Tensor

_CLIP = 0.2


def grpo(rewards: Tensor) -> Tensor:
    """Advantages for `rewards` [groups, K]: each group standardised. A tied group gets none."""
    return (rewards - rewards.mean(dim=1, keepdim=True)) / (rewards.std(dim=1, keepdim=True) + 1e-6)


def k3(log_probs: Tensor, reference: Tensor) -> Tensor:
    """An estimate of KL(policy || reference) for each sampled token, never negative."""
    gap = reference - log_probs
    return gap.exp() - gap - 1


def clipped_surrogate(log_probs: Tensor, old: Tensor, advantage: float) -> Tensor:
    """What the policy should raise, for each token of one rollout."""
    ratio = (log_probs - old).exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantage)
