"""A stage inside `dvc exp run`. With `--temp` or `--queue` it runs in a copy of what git tracks, which DVC deletes."""

import os

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.store.files import digest, write_bytes
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import git


def experiment_name() -> str | None:
    """None outside an experiment."""
    return os.environ.get("DVC_EXP_NAME") or (paths.COPY.name if paths.COPY else None)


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


def note_start() -> None:
    """Each pipeline run calls this first, whether it is an experiment or not."""
    name = experiment_name()
    if name:
        write_bytes(paths.LEFT_BY_EXPERIMENT, digest(paths.PARAMS).encode())
    else:
        paths.LEFT_BY_EXPERIMENT.unlink(missing_ok=True)
    if name and paths.COPY and not paths.RESUME.exists():
        # So that an experiment of the same name resumes. A link, since a training's other nodes do not learn the name.
        saves = paths.EXPERIMENT_SAVES / name
        saves.mkdir(parents=True, exist_ok=True)
        paths.RESUME.symlink_to(saves)


def check_none_is_left() -> None:
    """A plain `dvc exp run` leaves its settings in the workspace, where a scheduled run would train and ship them."""
    is_left = paths.LEFT_BY_EXPERIMENT.exists() and paths.LEFT_BY_EXPERIMENT.read_text() == digest(paths.PARAMS)
    if is_left and git("status", "--porcelain", "--", str(paths.PARAMS)):
        raise InputError(
            f"{paths.PARAMS} still holds the settings of a `dvc exp run`; adopt them with `dvc repro`, or drop them "
            f"with `git checkout HEAD {paths.PARAMS}`"
        )
