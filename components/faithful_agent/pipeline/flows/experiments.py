"""DVC experiments that run in the workspace itself, which is put back afterwards, even after a kill."""

import json
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.params import read_yaml
from faithful_agent.core.store.files import new_folder, write_bytes, write_json
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import git, head
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.runners.process import Log

_CHANGED = (paths.PARAMS, paths.LOCK, paths.METRICS)
_REMADE = ("rft", "predict@rft", "evaluate")
_NOTES = "notes.json"
# DVC stashes the user's edits for a moment. It gives them back on Ctrl-C, but SIGTERM would end it on the spot.
_DVC = (
    "import signal, sys, dvc.cli; signal.signal(signal.SIGTERM, signal.default_int_handler); sys.exit(dvc.cli.main())"
)


@contextmanager
def experiment(name: str, changes: Mapping[str, object], target: str, runner: str, log: Log) -> Iterator[None]:
    """Inside the block the workspace holds its results. It takes the place of this commit's experiment of that name."""
    recover(log)  # or a second try would keep the first one's variant as the user's own
    git("update-ref", "-d", f"refs/exps/{head()[:2]}/{head()[2:]}/{name}")  # `dvc exp remove` would take any commit's
    options = [f"--set-param=++{key}={json.dumps(value)}" for key, value in changes.items()]
    _keep(changes)
    try:
        dvc.run(name, [sys.executable, "-P", "-c", _DVC, "exp", "run", "--name", name, *options, target], runner, log)
        yield
    finally:
        _keep_edits(name, changes, log)
        _put_back()


def recover(log: Log) -> None:
    """Undo an experiment that was not put back, unless that would also undo what the user has done since."""
    kept = paths.BEFORE_EXPERIMENT
    if not kept.exists():
        return
    notes, before = _notes(), read_yaml(kept / paths.PARAMS)
    during = changed(kept / paths.PARAMS, notes["changes"])
    if head() != notes["commit"] or read_yaml(paths.PARAMS) not in (before, during):
        raise InputError(
            f"an ablation was cut short, and the workspace has changed since. Compare {paths.PARAMS} with yours from "
            f"before, in {kept}/, see that git is on your branch, and delete that folder"
        )
    log("An ablation was cut short here; putting the workspace back as it was before.")
    _put_back()


def _keep(changes: Mapping[str, object]) -> None:
    branch = git("symbolic-ref", "--quiet", "HEAD", may_find_nothing=True)
    where = {"branch": branch, "commit": head(), "index": git("write-tree")}
    with new_folder(paths.BEFORE_EXPERIMENT) as kept:
        write_json(kept / _NOTES, {**where, "changes": changes})
        for file in _CHANGED:
            if file.exists():
                write_bytes(kept / file, file.read_bytes())


def _keep_edits(name: str, changes: Mapping[str, object], log: Log) -> None:
    """Those that the user has made to params.yaml meanwhile, which putting it back would undo."""
    with suppress(InputError, AttributeError, TypeError):  # it may be half edited
        if changed(paths.PARAMS, changes) == changed(paths.BEFORE_EXPERIMENT / paths.PARAMS, changes):
            return
    if paths.PARAMS.exists():
        write_bytes(copy := paths.STATE / f"params-during-{name}.yaml", paths.PARAMS.read_bytes())
        log(f"warning: {paths.PARAMS} was edited during {name}, and is put back. Your edits are in {copy}")


def _put_back() -> None:
    """An experiment leaves its own files staged, and HEAD detached if it was killed. The backup goes last."""
    kept, notes = paths.BEFORE_EXPERIMENT, _notes()
    for file in _CHANGED:
        if (kept / file).exists():
            write_bytes(file, (kept / file).read_bytes())
        else:
            file.unlink(missing_ok=True)
    try:
        if notes["branch"]:
            git("symbolic-ref", "HEAD", notes["branch"])
        else:
            git("update-ref", "--no-deref", "HEAD", notes["commit"])
        git("read-tree", notes["index"])
        dvc.restore(_REMADE)
    except (InputError, TransientError) as error:
        raise type(error)(
            f"the workspace is not yet as it was before the experiment, and {kept}/ keeps that state. Mend the cause, "
            f"and `faithful-agent ablate` or `faithful-agent run` puts it back. Cause: {error}"
        ) from None
    shutil.rmtree(kept)


def changed(params: Path, changes: Mapping[str, object]) -> Any:
    """The file's document as an experiment with these changes has it."""
    document = read_yaml(params)
    for key, value in changes.items():
        *sections, name = key.split(".")
        reduce(lambda section, part: section.setdefault(part, {}), sections, document)[name] = value
    return document


def _notes() -> Any:
    return json.loads((paths.BEFORE_EXPERIMENT / _NOTES).read_bytes())
