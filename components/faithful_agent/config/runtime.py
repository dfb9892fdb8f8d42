from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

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


class Runtime(Section):
    """Settings that change no result. DVC does not track them, so a change re-runs nothing."""

    cache_dir: str = ".cache"
    vision_cache_gb: Amount = 4
    threads: PositiveCount | None = None
    tracking_uri: Address | None = None
    experiment: str = "faithful-agent"
    s3_endpoint: Address | None = None
    outage_seconds: Amount = 120
    docker: Docker = Docker()

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir).expanduser()
