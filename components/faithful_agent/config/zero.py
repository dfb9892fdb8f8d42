"""DeepSpeed's own config: ours, or the user's file less what params.yaml decides."""

import json
from pathlib import Path
from typing import Any

from faithful_agent.config.runtime import DeepSpeed
from faithful_agent.domain.errors import InputError

_DECIDED_HERE = ("scheduler", "train_batch_size", "gradient_accumulation_steps")


def zero_config(settings: DeepSpeed) -> dict[str, Any]:
    config = _read(Path(settings.config).expanduser()) if settings.config else {}
    zero = config.get("zero_optimization", {}) | ({"stage": settings.zero} if settings.zero else {})
    if zero.get("stage") not in (2, 3):
        raise InputError(f"{settings.config} names neither ZeRO stage 2 nor 3; set runtime.deepspeed.zero")
    if config.get("fp16", {}).get("enabled"):
        raise InputError(f"{settings.config} turns fp16 on; take that out, and use model.precision")
    return {name: value for name, value in config.items() if name not in _DECIDED_HERE} | {"zero_optimization": zero}


def _read(path: Path) -> dict[str, Any]:
    """Files written for transformers' Trainer say "auto" where it should fill in a value. The default serves there."""
    try:
        config = json.loads(path.read_bytes(), object_hook=lambda part: {k: v for k, v in part.items() if v != "auto"})
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} (runtime.deepspeed.config) as JSON: {error}") from None
    if not isinstance(config, dict) or not all(
        isinstance(config.get(name, {}), dict) for name in ("zero_optimization", "fp16", "bf16")
    ):
        raise InputError(f"{path} is no DeepSpeed config: it and its sections must be JSON objects")
    return config
