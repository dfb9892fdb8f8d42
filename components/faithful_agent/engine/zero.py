"""DeepSpeed's ZeRO as a backend.

Under ZeRO-3 every module call is a collective, so processes hang when one samples for longer than another, or finds a
screen in the cache. DeepSpeed therefore gets only a twin of the language model, which runs in lockstep. The original
keeps the vision tower and has no hooks, and it borrows the twin's weights for sampling, validation and saving.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import deepspeed
import torch
from torch import Tensor, nn

from faithful_agent.engine import ranks
from faithful_agent.engine.architectures import vision_modules
from faithful_agent.engine.policy import Policy


class Zero:
    def __init__(
        self,
        policy: Policy,
        adam: Callable[[list[nn.Parameter]], object],
        max_grad_norm: float,
        config: Mapping[str, Any],
    ) -> None:
        tower = vision_modules(policy.model)
        in_tower = {id(weight) for module in tower for weight in module.parameters()}
        originals = [weight for weight in policy.model.parameters() if id(weight) not in in_tower]
        self._twins = {weight: nn.Parameter(weight.data, weight.requires_grad) for weight in originals}
        stand_ins: dict[int, Any] = {id(weight): twin for weight, twin in self._twins.items()}
        model = copy.deepcopy(policy.model, stand_ins | {id(module): nn.Identity() for module in tower})
        self._take_back()

        ours = {
            "bf16": {**config.get("bf16", {}), "enabled": policy.dtype == torch.bfloat16},
            "data_types": {"grad_accum_dtype": "fp32", **config.get("data_types", {})},
            "gradient_clipping": max_grad_norm,
            # Micro-batches go by tokens, so their number varies, and we say when an update is due.
            "managed_gradient_accumulation": False,
            "train_micro_batch_size_per_gpu": 1,
            "zero_force_ds_cpu_optimizer": False,
        }
        trained = [twin for twin in self._twins.values() if twin.requires_grad]
        optimiser = None if "optimizer" in config else adam(trained)
        self._engine, *_ = deepspeed.initialize(
            model=model, optimizer=optimiser, model_parameters=trained, config={**config, **ours}
        )
        self.learner = copy.copy(policy)
        self.learner.model = self._engine

    @contextmanager
    def whole(self) -> Iterator[None]:
        with deepspeed.zero.GatheredParameters(list(self._twins.values())):
            for weight, twin in self._twins.items():
                weight.data = twin.data
            try:
                yield
            finally:
                self._take_back()

    def backward(self, loss: Tensor) -> None:
        self._engine.backward(loss * ranks.count())  # DeepSpeed averages over the processes

    def update(self, learning_rate: float) -> float:
        for group in self._engine.optimizer.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        return float(self._engine.get_global_grad_norm())

    def save(self, folder: Path) -> None:
        self._engine.save_checkpoint(str(folder), "zero", save_latest=False, exclude_frozen_parameters=True)

    def load(self, folder: Path) -> None:
        self._engine.load_checkpoint(str(folder), "zero", load_module_strict=False)

    def _take_back(self) -> None:
        for weight in self._twins:
            weight.data = weight.data.new_empty(0)
