"""RFT's loss: a clipped ratio times the advantage, and a KL term toward the SFT policy.

Every tensor is [tokens], for one rollout.
"""

import torch
from torch import Tensor

from faithful_agent.method.advantages import Preset


def token_terms(
    preset: Preset, kl_weight: float, log_probs: Tensor, old: Tensor, reference: Tensor | None, advantage: float
) -> dict[str, Tensor]:
    """The loss, and the KL estimate. `old` is the policy before this batch's first update."""
    kl = torch.zeros_like(log_probs) if reference is None else k3(log_probs, reference)
    loss = -surrogate(preset, log_probs, old, advantage)
    return {"loss": loss + kl_weight * kl if preset.kl == "loss" else loss, "kl": kl}


def surrogate(preset: Preset, log_probs: Tensor, old: Tensor, advantage: float) -> Tensor:
    """What the policy should raise, for each token of one rollout."""
    change = log_probs - old
    ratio = (change if preset.ratio == "token" else change.mean().expand_as(change)).exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - preset.clip[0], 1 + preset.clip[1]) * advantage)


def k3(log_probs: Tensor, reference: Tensor) -> Tensor:
    """An estimate of KL(policy || reference) for each sampled token, never negative."""
    gap = reference - log_probs
    return gap.exp() - gap - 1
