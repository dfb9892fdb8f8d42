from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from faithful_agent.config.section import Address, Amount, Count, PositiveAmount, PositiveCount, Section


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

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir).expanduser()
