"""RFT's loss: a clipped ratio times the advantage, and a KL term toward the SFT policy.

Every tensor is [tokens], for one rollout.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from faithful_agent.method.advantages import Preset


def token_terms(
    preset: Preset, kl_weight: float, log_probs: Tensor, old: Tensor, reference: Tensor | None, advantage: float
) -> dict[str, Tensor]:
    """The loss, and what is reported of it. `old` is the policy before this batch's first update."""
    kl = torch.zeros_like(log_probs) if reference is None else k3(log_probs, reference)
    gain = surrogate(preset, log_probs, old, advantage)
    return {
        "loss": kl_weight * kl - gain if preset.kl == "loss" else -gain,
        "kl": kl,
        "clipped": (gain < _ratio(preset, log_probs, old) * advantage).to(log_probs.dtype),
        "entropy": -old,  # its mean over sampled tokens estimates the entropy, with no pass over the vocabulary
    }


def divisor(preset: Preset, length: int, lengths: Sequence[int], most: int) -> int:
    """Of the summed loss of an answer of `length` tokens. `lengths` are the batch's, and `most` is their limit."""
    if preset.mean_over == "tokens":
        return sum(lengths)
    return len(lengths) * (most if preset.mean_over == "budget" else length)


def surrogate(preset: Preset, log_probs: Tensor, old: Tensor, advantage: float) -> Tensor:
    """What the policy should raise, for each token of one rollout."""
    ratio = _ratio(preset, log_probs, old)
    return torch.minimum(ratio * advantage, ratio.clamp(1 - preset.clip[0], 1 + preset.clip[1]) * advantage)


def _ratio(preset: Preset, log_probs: Tensor, old: Tensor) -> Tensor:
    change = log_probs - old
    return (change if preset.ratio == "token" else change.mean().expand_as(change)).exp()


def k3(log_probs: Tensor, reference: Tensor) -> Tensor:
    """An estimate of KL(policy || reference) for each sampled token, never negative."""
    gap = reference - log_probs
    return gap.exp() - gap - 1
