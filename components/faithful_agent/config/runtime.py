from pathlib import Path

from faithful_agent.config.section import Amount, PositiveCount, Section


class Runtime(Section):
    """Settings that change no result. DVC does not track them, so a change re-runs nothing."""

    cache_dir: str = ".cache"
    vision_cache_gb: Amount = 4
    threads: PositiveCount | None = None
    tracking_uri: str | None = None
    experiment: str = "faithful-agent"

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir).expanduser()
