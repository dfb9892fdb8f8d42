"""A stage inside `dvc exp run`. With `--temp` or `--queue` it runs in a copy of what git tracks, which DVC deletes."""

import os

from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.workspace import paths

VARIABLE = "DVC_EXP_NAME"


def experiment_name() -> str | None:
    """None outside an experiment."""
    return os.environ.get(VARIABLE) or (paths.COPY.name if paths.COPY else None)


def with_home_sources(settings: Ingest) -> Ingest:
    """Always the workspace's own, since a copy may have a source's log and lack its git-ignored screenshots."""

    def at_home(path: str) -> str:
        return path if "://" in path or path.startswith("~") else str(paths.HOME / path)

    if not paths.COPY:
        return settings
    sources = [
        each.model_copy(update={"path": at_home(each.path), "also_read": list(map(at_home, each.also_read))})
        if isinstance(each, PathSource)
        else each
        for each in settings.sources
    ]
    return settings.model_copy(update={"sources": sources})


def keep_saves_at_home() -> None:
    """So that an experiment of the same name resumes. A link, since a training's other nodes do not learn the name."""
    if paths.COPY and not paths.RESUME.exists():
        saves = paths.HOME / paths.RESUME / "experiments" / str(experiment_name())
        saves.mkdir(parents=True, exist_ok=True)
        paths.STATE.mkdir(exist_ok=True)
        paths.RESUME.symlink_to(saves)
