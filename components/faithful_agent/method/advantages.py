"""From rewards to advantages: the guided advantage estimator of arXiv 2605.01208, and its rivals.

An estimator comes in a preset, which also says which form of the loss it trains with (see loss.py).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from faithful_agent.core.errors import InputError
from faithful_agent.core.plugins import register
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.section import configured

if TYPE_CHECKING:  # every command loads the plug-ins, and must not wait for torch
    from torch import Tensor

Estimator = TypeVar("Estimator", bound=Callable[..., "Tensor"])


@dataclass(frozen=True)
class Preset:
    advantages: Callable[[Tensor], Tensor]  # from rewards [groups, K]
    clip: tuple[float, float] = (0.2, 0.2)  # how far the ratio may fall, and rise
    ratio: Literal["token", "sequence"] = "token"
    mean_over: Literal["rollouts", "tokens", "budget"] = "rollouts"  # a budget is the most tokens that answers may have
    kl: Literal["loss", "reward"] | None = "loss"
    replaces_flat_groups: bool = False


def register_estimator(function: Estimator) -> Estimator:
    """Make a function from rewards [groups, K] to advantages of that shape an `rft.preset`, with GRPO's loss."""
    register_preset(Preset(function))
    return function


def register_preset(preset: Preset) -> None:
    function = preset.advantages

    def advantages(rewards: Tensor, **settings: Any) -> Tensor:
        found = function(rewards, **settings)
        if not isinstance(found, type(rewards)) or found.shape != rewards.shape or not found.isfinite().all():
            raise InputError(f"the estimator {function.__name__!r} must give a finite tensor in the rewards' shape")
        return found

    def build(**settings: Any) -> Preset:
        return replace(preset, advantages=partial(advantages, **settings))

    register("estimator", function.__name__, function, build)


def preset_of(settings: Rft) -> Preset:
    preset: Preset = configured("estimator", settings.preset, {**settings.plugins, "guae": dict(settings.guae)})
    return preset


_UNIFORM_STD = 1 / math.sqrt(12)  # of the uniform law on [0, 1], the one with the most entropy
_GATE_SLOPE = 5.0
_CALM_EXPONENT, _SPREAD_EXPONENT = 1.5, 0.8


@register_estimator
def guae(rewards: Tensor, *, anchors: bool = True, tempering: bool = True) -> Tensor:
    """Advantages for `rewards`, a [groups, K] tensor within [0, 1], in the same shape.

    The bounds 0 and 1 join each group's mean and deviation as anchors, so a group that is all right or all wrong
    still gives a signal. The deviation is then raised to a power that falls as it grows, which lifts small
    advantages and damps extreme ones. `anchors` and `tempering` switch the two ideas off.
    """
    import torch

    if rewards.dim() != 2:
        raise ValueError(f"rewards must have the shape [groups, K], not {list(rewards.shape)}")
    if not ((rewards >= 0) & (rewards <= 1)).all():
        raise ValueError("rewards must lie within [0, 1], the bounds that anchor the estimator")
    rewards = rewards.to(torch.promote_types(rewards.dtype, torch.float32))
    bounds = rewards.new_tensor([0.0, 1.0] if anchors else []).expand(len(rewards), -1)
    std, mean = torch.std_mean(torch.cat([rewards, bounds], dim=1), dim=1, correction=0, keepdim=True)
    gate = torch.sigmoid(_GATE_SLOPE * (std - _UNIFORM_STD) / _UNIFORM_STD)
    exponent = _CALM_EXPONENT + gate * (_SPREAD_EXPONENT - _CALM_EXPONENT)
    return (rewards - mean) / ((std.pow(exponent) if tempering else std) + 1e-6)


@register_estimator
def grpo(rewards: Tensor) -> Tensor:
    """Each group standardised. A tied group gets no advantage."""
    import torch

    std, mean = torch.std_mean(rewards, dim=1, keepdim=True)
    return (rewards - mean) / (std + 1e-6)


@register_estimator
def sign(rewards: Tensor) -> Tensor:
    """A fixed baseline, halfway between the bounds of the reward (arXiv 2605.07689)."""
    return 2 * rewards - 1


def dr_grpo(rewards: Tensor) -> Tensor:
    """GRPO that divides neither by a group's deviation nor by an answer's length (arXiv 2503.20783)."""
    return rewards - rewards.mean(dim=1, keepdim=True)


def ngrpo(rewards: Tensor) -> Tensor:
    """GRPO as if each group held one more, perfect answer, so an all-wrong one gives a signal (arXiv 2509.18851)."""
    import torch

    return grpo(torch.nn.functional.pad(rewards, (0, 1), value=1.0))[:, :-1]


def dapo(rewards: Tensor) -> Tensor:
    """GRPO's advantage, with more room for a ratio to rise, no KL term, and new prompts for flat groups."""
    return grpo(rewards)


def gspo(rewards: Tensor) -> Tensor:
    """GRPO's advantage, with one ratio for a whole answer."""
    return grpo(rewards)


def reinforce_pp(rewards: Tensor) -> Tensor:
    """The whole batch is one group, and the KL term is taken off the reward."""
    return grpo(rewards.reshape(1, -1)).view_as(rewards)


register_preset(Preset(dr_grpo, mean_over="budget", kl=None))
register_preset(Preset(ngrpo, clip=(0.16, 0.24), mean_over="tokens", kl=None))
register_preset(Preset(dapo, clip=(0.2, 0.28), mean_over="tokens", kl=None, replaces_flat_groups=True))
register_preset(Preset(gspo, clip=(3e-4, 4e-4), ratio="sequence", kl=None))
register_preset(Preset(reinforce_pp, mean_over="tokens", kl="reward"))
