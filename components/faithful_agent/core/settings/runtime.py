"""The sections that DVC does not track: `runtime`, `retrain` and `promote`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.section import (
    Address,
    Amount,
    Count,
    Fraction,
    PositiveAmount,
    PositiveCount,
    Section,
)
from faithful_agent.core.workspace import paths


class Docker(Section):
    image: str = "faithful-agent"
    base_image: str | None = None
    network: str = "host"
    gpus: Literal["auto", "all", "none"] | Annotated[list[Count | str], Field(min_length=1)] = "auto"
    shm_gb: PositiveAmount = 16
    host_ipc: bool = True
    environment: list[Annotated[str, Field(pattern=r"^\w+$")]] = Field(default=[])
    mounts: list[str] = Field(default=[])


class DeepSpeed(Section):
    zero: Literal[2, 3] | None = None
    config: str | None = None
    processes: PositiveCount | None = None
    hostfile: str | None = None
    launcher_options: list[str] = Field(default=[])

    @property
    def is_on(self) -> bool:
        return bool(self.zero or self.config)

    @model_validator(mode="after")
    def _spreads_only_when_on(self) -> Self:
        if not self.is_on and (self.processes or self.hostfile):
            raise ValueError("several processes take DeepSpeed; set `zero` or `config` too")
        return self


class Connection(Section):
    """How an OpenAI-compatible server is reached."""

    url: Address | None = None
    key_variable: str = Field(default="OPENAI_API_KEY", pattern=r"^\w+$")
    concurrency: PositiveCount = 8
    timeout_seconds: PositiveAmount = 120
    retries: Count = 5
    max_requests: Count | None = None


def _long_option(option: str) -> str:
    if not option.startswith("--"):  # sbatch would take it for the script
        raise ValueError(f"{option!r} is no long option of sbatch; write each as in --partition=gpu")
    return option


class Runtime(Section):
    """Settings that change no result beyond rounding. DVC does not track them, so a change re-runs nothing."""

    cache_dir: str = ".cache"
    vision_cache_gb: Amount = 4
    threads: PositiveCount | None = None
    workers: PositiveCount | None = None
    tracking_uri: Address | None = None
    experiment: str = "faithful-agent"
    s3_endpoint: Address | None = None
    gcs_endpoint: Address = "https://storage.googleapis.com"
    outage_seconds: Amount = 120
    checkpoint_minutes: Amount = 10
    teacher: Connection = Connection()
    deepspeed: DeepSpeed = DeepSpeed()
    docker: Docker = Docker()
    slurm: list[Annotated[str, AfterValidator(_long_option)]] = Field(default=[])

    @property
    def cache(self) -> Path:
        return paths.HOME / Path(self.cache_dir).expanduser()


class Retrain(Section):
    min_new_steps: Count = 0
    retries: Count = 3
    retry_seconds: Amount = 30
    timeout_hours: PositiveAmount = 12
    gpu_timeout_hours: PositiveAmount = 144


class Promote(Section):
    automatic: bool = False
    margin: Fraction = 0.02
    after: str | None = None


# DeepSpeed's own config: ours, or the user's file less what params.yaml decides.

_HARMLESS = {
    *("zero_optimization", "activation_checkpointing", "aio", "checkpoint"),  # memory and saves
    *("bf16", "fp16", "gradient_clipping", "train_micro_batch_size_per_gpu"),  # params.yaml overrides these
    *("steps_per_print", "wall_clock_breakdown", "memory_breakdown", "comms_logger", "flops_profiler"),
    *("comet", "csv_monitor", "tensorboard", "wandb"),
}
_DECIDED_HERE = ("scheduler", "train_batch_size", "gradient_accumulation_steps")


def zero_config(settings: DeepSpeed) -> dict[str, Any]:
    config = _read(paths.users_file(settings.config)) if settings.config else {}
    zero = config.get("zero_optimization", {}) | ({"stage": settings.zero} if settings.zero else {})
    if zero.get("stage") not in (2, 3):
        raise InputError(f"{settings.config} names neither ZeRO stage 2 nor 3; set runtime.deepspeed.zero")
    if config.get("fp16", {}).get("enabled"):
        raise InputError(f"{settings.config} turns fp16 on; take that out, and use model.precision")
    return {name: value for name, value in config.items() if name not in _DECIDED_HERE} | {"zero_optimization": zero}


def deciding_config(settings: DeepSpeed) -> dict[str, Any]:
    """What of the user's file can change a training's result beyond rounding, such as its optimiser."""
    config = zero_config(settings) if settings.config else {"zero_optimization": {}}
    lossy = {name: value for name, value in config["zero_optimization"].items() if "quantized" in name and value}
    return {name: value for name, value in config.items() if name not in _HARMLESS} | lossy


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
