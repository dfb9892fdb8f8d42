"""What holds the gradients and the optimiser's state: torch in one process, or DeepSpeed (see zero.py)."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from faithful_agent.engine.policy import Policy


class Backend(Protocol):
    learner: Policy  # the policy whose passes get gradients

    def whole(self) -> AbstractContextManager[None]:
        """Inside, the original policy has all current weights, and can be used without regard to other processes."""

    def backward(self, loss: Tensor) -> None:
        """Gradients add up over calls and processes."""

    def update(self, learning_rate: float) -> float:
        """Returns the gradient's norm before clipping."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


def adam(weights: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.0, fused=True)


class Torch:
    def __init__(self, policy: Policy, max_grad_norm: float) -> None:
        self.learner = policy
        self._max_grad_norm = max_grad_norm
        self._weights = policy.trainable()
        for weight in self._weights.values():  # in bf16, most of an update would be rounded away
            weight.data = weight.data.float()
        self._adam = adam(self._weights.values())

    def whole(self) -> AbstractContextManager[None]:
        return nullcontext()

    def backward(self, loss: Tensor) -> None:
        torch.autograd.backward(loss)

    def update(self, learning_rate: float) -> float:
        norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), self._max_grad_norm)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()
        return float(norm)

    def save(self, folder: Path) -> None:
        with (folder / "torch.pt").open("wb") as file:  # given a path, torch would garble the error of a full disk
            torch.save({"weights": self._weights, "adam": self._adam.state_dict()}, file)

    @torch.no_grad()
    def load(self, folder: Path) -> None:
        state = torch.load(folder / "torch.pt", map_location="cpu", weights_only=True)
        for name, weight in self._weights.items():
            weight.copy_(state["weights"][name])
        self._adam.load_state_dict(state["adam"])
