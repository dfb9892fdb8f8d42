"""One update of a policy: micro-batches, then AdamW with a linear warm-up and decay, and clipping.

A backend holds the gradients and AdamW's state: torch in one process, or DeepSpeed (see zero.py).
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from faithful_agent.core.errors import NotFiniteError
from faithful_agent.core.settings.runtime import DeepSpeed, zero_config
from faithful_agent.core.settings.training import Training
from faithful_agent.engine import ranks
from faithful_agent.engine.forest import Prompt, Screen
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.scoring import Completion, micro_batches, score
from faithful_agent.engine.stopping import if_out_of_memory

# From a completion's index and its tokens' log-probabilities to its share of the update's `loss` and other measures.
# Each share is already divided by the size of the whole batch, so no split over micro-batches or processes matters.
Shares = Callable[[int, Tensor], Mapping[str, Tensor]]

_TOO_LARGE = "the optimiser does not fit. Use sft.tuning: lora, or more GPUs with runtime.deepspeed.zero: 3"


class Optimiser:
    def __init__(self, policy: Policy, settings: Training, updates: int, deepspeed: DeepSpeed | None = None) -> None:
        self.policy = policy
        self.begun = 0  # updates, counted before they touch the weights
        self.before_pass: Callable[[], None] = lambda: None  # called by all processes in step
        self.settings = settings
        self._updates = updates
        if settings.gradient_checkpointing:
            policy.model.get_decoder().train().activation_checkpointing_enable()
        with if_out_of_memory(_TOO_LARGE):
            if deepspeed and deepspeed.is_on:
                from faithful_agent.engine.zero import Zero

                self.backend: Backend = Zero(policy, adam, settings.max_grad_norm, zero_config(deepspeed))
            else:
                self.backend = Torch(policy, settings.max_grad_norm)

    def update(self, completions: Sequence[Completion], shares: Shares, temperature: float = 1.0) -> dict[str, float]:
        """`completions` are this process's part of the batch. Returns the sums of the shares over all processes."""
        learner, mine = self.backend.learner, Counter[str]()
        parts = list(micro_batches(completions, self.settings.micro_batch_tokens))
        for number in range(max(ranks.gathered(len(parts)))):
            self.before_pass()
            if number >= len(parts):  # each backward pass is a collective, so all processes must make as many
                self.backend.backward(0 * score(learner, [_blank(learner)])[0].sum())
                continue
            scored = score(learner, [completions[at] for at in parts[number]], temperature)
            each = [shares(at, log_probs) for at, log_probs in zip(parts[number], scored, strict=True)]
            sums = {name: torch.stack([one[name] for one in each]).sum() for name in each[0]}
            self.backend.backward(sums["loss"])
            mine.update({name: value.item() for name, value in sums.items()})

        totals = Counter[str]()
        for theirs in ranks.gathered(mine):
            totals.update(theirs)
        if not math.isfinite(totals["loss"]):
            raise NotFiniteError("the loss is not finite")
        rate = self._learning_rate()
        self.begun += 1
        with if_out_of_memory(_TOO_LARGE):  # Adam makes its state in the first update
            norm = self.backend.update(rate)
        if not math.isfinite(norm):
            raise NotFiniteError("the gradient is not finite")
        return {**totals, "grad_norm": norm, "learning_rate": rate}

    def _learning_rate(self) -> float:
        warmup = self.settings.warmup_share * self._updates
        rise, fall = (self.begun + 1) / (warmup + 1), (self._updates - self.begun) / max(self._updates - warmup, 1)
        return self.settings.learning_rate * min(rise, fall, 1)


def _blank(policy: Policy) -> Completion:
    stop = (policy.tokens.filler,)
    return Completion(Prompt(Screen(torch.tensor(stop), torch.zeros(1, 1, dtype=torch.long), {}), stop), stop)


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
