"""DVC experiments that run in the workspace itself, which is put back afterwards, even after a kill."""

import json
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import read_yaml
from faithful_agent.core.store.files import new_folder, write_bytes, write_json
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import git
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.runners.process import Log

_CHANGED = (paths.PARAMS, paths.LOCK, paths.METRICS)
_NOTES = "notes.json"
# DVC stashes the user's edits for a moment. It gives them back on Ctrl-C, but SIGTERM would end it on the spot.
_DVC = (
    "import signal, sys, dvc.cli; signal.signal(signal.SIGTERM, signal.default_int_handler); sys.exit(dvc.cli.main())"
)


def head() -> str:
    """The commit, or nothing before the first one."""
    return git("rev-parse", "--verify", "--quiet", "HEAD")


@contextmanager
def experiment(name: str, changes: Mapping[str, object], target: str, runner: str, log: Log) -> Iterator[None]:
    """Inside the block the workspace holds its results. It takes the place of this commit's experiment of that name."""
    git("update-ref", "-d", f"refs/exps/{head()[:2]}/{head()[2:]}/{name}")  # `dvc exp remove` would take any commit's
    options = [f"--set-param=++{key}={json.dumps(value)}" for key, value in changes.items()]
    _keep(changes)
    try:
        dvc.run(name, [sys.executable, "-P", "-c", _DVC, "exp", "run", "--name", name, *options, target], runner, log)
        yield
    finally:
        _put_back()


def recover(log: Log) -> None:
    """Undo an experiment that was killed, unless that would also undo what the user has done since."""
    kept = paths.BEFORE_EXPERIMENT
    if not kept.exists():
        return
    notes, before = _notes(), read_yaml(kept / paths.PARAMS)
    during = changed(kept / paths.PARAMS, notes["changes"])
    if head() != notes["commit"] or read_yaml(paths.PARAMS) not in (before, during):
        raise InputError(
            f"an ablation was killed, and the workspace has changed since. Compare {paths.PARAMS} with yours from "
            f"before, in {kept}/, see that git is on your branch, and delete that folder"
        )
    log("An ablation was killed here; putting the workspace back as it was before.")
    _put_back()


def _keep(changes: Mapping[str, object]) -> None:
    where = {"branch": git("symbolic-ref", "--quiet", "HEAD"), "commit": head(), "index": git("write-tree")}
    with new_folder(paths.BEFORE_EXPERIMENT) as kept:
        write_json(kept / _NOTES, {**where, "changes": changes})
        for file in _CHANGED:
            if file.exists():
                write_bytes(kept / file, file.read_bytes())


def _put_back() -> None:
    """An experiment leaves its own files staged, and HEAD detached if it was killed."""
    kept, notes = paths.BEFORE_EXPERIMENT, _notes()
    if notes["branch"]:
        git("symbolic-ref", "HEAD", notes["branch"])
    else:
        git("update-ref", "--no-deref", "HEAD", notes["commit"])
    git("read-tree", notes["index"])
    for file in _CHANGED:
        if (kept / file).exists():
            write_bytes(file, (kept / file).read_bytes())
        else:
            file.unlink(missing_ok=True)
    shutil.rmtree(kept)
    dvc.restore(["rft", "predict@rft", "evaluate"])


def changed(params: Path, changes: Mapping[str, object]) -> Any:
    """The file's document as an experiment with these changes has it."""
    document = read_yaml(params)
    for key, value in changes.items():
        *sections, name = key.split(".")
        reduce(lambda section, part: section.setdefault(part, {}), sections, document)[name] = value
    return document


def _notes() -> Any:
    return json.loads((paths.BEFORE_EXPERIMENT / _NOTES).read_bytes())
