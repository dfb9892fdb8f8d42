"""What the stages' wiring shares. Each stage's module has `stage(name, params, tracked)`, which the runners call."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.dataset import LEFT_OUT
from faithful_agent.core.store.files import digest
from faithful_agent.core.workspace import paths


class Logger(Protocol):
    """All that a stage has of MLflow when it runs in a process for each GPU."""

    def log(self, step: int, metrics: Mapping[str, Any]) -> None: ...


class Tracker(Logger, Protocol):
    def attach(self, *files: Path) -> None: ...


def call_stage(name: str, params: Params, tracked: Logger) -> None:
    """It is imported only now, so that the quick stages never wait for torch."""
    import_module(f"faithful_agent.pipeline.stages.{name.partition('@')[0]}").stage(name, params, tracked)


def training_inputs(stage: str) -> dict[str, str]:
    """Hashes of the files that both trainings depend on. A save fits only the same ones."""
    files = {
        "steps": paths.OUTPUTS["ingest"],
        "traps": paths.OUTPUTS["perturb"],
        "steps left out": paths.RECORDED / LEFT_OUT,
        "exclusions": paths.TRAPS / LEFT_OUT,
        "code or libraries": paths.FINGERPRINTS / f"{stage}.json",
    }
    return {what: digest(file) for what, file in files.items() if file.exists()}
