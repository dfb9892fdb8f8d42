"""DVC experiments, each in a temporary copy of the workspace, side by side."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from faithful_agent.core.errors import TransientError
from faithful_agent.core.parallel import core_count
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.git import git, head
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.runners.lifeline import GRACE_SECONDS
from faithful_agent.pipeline.runners.process import Log

_GROUP, _COPIED = "process group ", "Reproducing experiment "
# SIGTERM would end DVC on the spot. On Ctrl-C it gives back the edits that it has stashed, or lets a stage save.
_DVC = f"""
import os, signal, sys, dvc.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
print({_GROUP!r} + str(os.getpgrp()))
sys.exit(dvc.cli.main())
"""


@dataclass(frozen=True)
class Experiment:
    name: str
    changes: Mapping[str, object]  # by dotted key of params.yaml
    stages: Sequence[str]  # only these run, in this order, on the outputs that the workspace's dvc.lock names


@dataclass
class _Process:
    group: int | None = None
    has_its_copy: Event = field(default_factory=Event)


def run(experiments: Sequence[Experiment], runner: str, log: Log) -> list[str]:
    """Their git refs. Each replaces this commit's experiment of its name. A failure waits for the others to end."""
    started: dict[Future[str], _Process] = {}
    with ThreadPoolExecutor(len(experiments)) as pool:
        try:
            for seat, experiment in enumerate(experiments):
                process, variables = _Process(), share_of_machine(seat, len(experiments), runner)
                started[pool.submit(_run, experiment, process, runner, variables, log)] = process
                process.has_its_copy.wait()  # all copies are made through one stash
            wait(started)
        except BaseException:
            _stop(started)
            raise
    return [each.result() for each in started]


def share_of_machine(seat: int, seats: int, runner: str) -> dict[str, str]:
    """The variables that give one of several experiments its cores and GPUs. A scheduler does that itself."""
    if seats == 1 or runner == "slurm":
        return {}
    share = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(core_count() // seats, 1))}
    if gpus := os.environ.get("CUDA_VISIBLE_DEVICES"):
        each = gpus.split(",")
        share["CUDA_VISIBLE_DEVICES"] = ",".join(each[seat % len(each) :: seats])
    return share


@contextmanager
def files_of(ref: str, files: Sequence[Path]) -> Iterator[Path]:
    """A folder that holds these of an experiment's files, at their places in a workspace."""
    with TemporaryDirectory() as scratch, dvc.opened(ref) as repo:
        for file in files:
            repo.dvcfs.get_file(file.as_posix(), str(Path(scratch, file)))
        yield Path(scratch)


def forget(ref: str) -> None:
    git("update-ref", "-d", ref)  # `dvc exp remove` would take that name from any commit


def _run(experiment: Experiment, process: _Process, runner: str, variables: Mapping[str, str], log: Log) -> str:
    def watch(line: str) -> None:
        if process.group is None and line.startswith(_GROUP):
            process.group = int(line.removeprefix(_GROUP))
            return
        if line.startswith(_COPIED):
            process.has_its_copy.set()
        log(f"[{experiment.name}] {line}")

    command = [sys.executable, "-P", "-c", _DVC, "exp", "run", "--temp", f"--name={experiment.name}"]
    command += [f"--copy-paths={paths.LOCK}"]  # which git may not track yet
    command += [f"--set-param=++{key}={json.dumps(value)}" for key, value in experiment.changes.items()]
    try:
        commit = head()
        forget(ref := f"refs/exps/{commit[:2]}/{commit[2:]}/{experiment.name}")
        dvc.run(experiment.name, [*command, "--single-item", *experiment.stages], runner, watch, variables)
    finally:
        process.has_its_copy.set()
    if not git("rev-parse", "--verify", "--quiet", ref, may_find_nothing=True):
        raise TransientError(f"DVC ran {experiment.name} and did not store it as {ref}")
    shutil.rmtree(paths.EXPERIMENT_SAVES / experiment.name, ignore_errors=True)  # DVC's cache has the result
    return ref


def _stop(started: Mapping[Future[str], _Process]) -> None:
    """A signal reaches only this thread. It goes on looking, since a process may not yet have told its group."""
    told = set()
    for second in range(GRACE_SECONDS + 10):
        for group in (each.group for future, each in started.items() if each.group and not future.done()):
            is_late = second > GRACE_SECONDS + 5
            if is_late or group not in told:
                told.add(group)
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL if is_late else signal.SIGTERM)
        if not wait(started, timeout=1).not_done:
            return
