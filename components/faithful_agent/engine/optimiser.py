"""The optimiser step: AdamW, a linear warm-up and decay, and clipping."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from faithful_agent.config.training import Training
from faithful_agent.domain.errors import InputError


class Optimiser:
    def __init__(self, weights: Iterable[torch.nn.Parameter], settings: Training, updates: int) -> None:
        self._weights = list(weights)
        self._settings = settings
        self._updates = updates
        self._done = 0
        self._adam = torch.optim.AdamW(self._weights, betas=(0.9, 0.98), weight_decay=0.0, fused=True)

    def backward(self, loss: Tensor) -> None:
        """Add one micro-batch's gradient. The loss must already be divided by the size of the whole step."""
        torch.autograd.backward(loss)

    def step(self) -> dict[str, float]:
        norm = float(torch.nn.utils.clip_grad_norm_(self._weights, self._settings.max_grad_norm))
        if not math.isfinite(norm):
            raise InputError(f"the gradient is not finite at update {self._done + 1}; lower this stage's learning_rate")
        warmup = self._settings.warmup_share * self._updates
        rise, fall = (self._done + 1) / (warmup + 1), (self._updates - self._done) / max(self._updates - warmup, 1)
        rate = self._adam.param_groups[0]["lr"] = self._settings.learning_rate * min(rise, fall, 1)
        self._adam.step()
        self._adam.zero_grad()
        self._done += 1
        return {"grad_norm": norm, "learning_rate": rate}
