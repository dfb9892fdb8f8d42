"""DVC as the flow uses it: its graph, one stage at a time, and its remote."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo
from dvc.stage import PipelineStage

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.outages import wait_out
from faithful_agent.pipeline.runners import choice
from faithful_agent.pipeline.runners.process import Log, run_process

_HINTS = ("To track the changes", "To enable auto staging", "To apply the", "Use `dvc push`", "\tgit ", "\tdvc ")
# DVC tells a stage's exit code and the cause of a failed transfer only in words, also in its API's exceptions.
_BAD_INPUT = re.compile(r"exited with 2$", re.MULTILINE)
_OUTAGE = re.compile(r"connect|time(d )?out|unavailable|internal ?(server )?error|bad gateway", re.IGNORECASE)


@dataclass(frozen=True)
class Pipeline:
    needs: dict[str, list[str]]  # for each stage, in an order that they can run in, the stages that it reads from
    outputs: list[Path]  # those that DVC caches
    remote: str | None


@contextmanager
def opened(revision: str | None = None) -> Iterator[Repo]:
    """For what is quick and local. A stage or a transfer gets a process, which a timeout can end."""
    try:
        with Repo(rev=revision) as repo:
            yield repo
    except LockError as error:
        raise TransientError(f"another DVC command is at work here: {error}") from None
    except DvcException as error:
        raise InputError(f"DVC cannot use this workspace: {error}") from None


def read_pipeline() -> Pipeline:
    with opened() as repo:
        graph, remote = repo.index.graph, repo.config["core"].get("remote")
    stages = [stage for stage in graph if Path(stage.path).is_relative_to(Path.cwd())]
    needs = {stage.addressing: [needed.addressing for needed in graph.successors(stage)] for stage in stages}
    outputs = [Path(out.fs_path) for stage in stages for out in stage.outs if out.use_cache]
    # Data that the user tracks with `dvc add` comes first, since `fingerprint` may read it.
    added = [stage.addressing for stage in stages if not isinstance(stage, PipelineStage)]
    order = dict.fromkeys([*added, *TopologicalSorter(needs).static_order()])
    return Pipeline({name: needs.get(name, []) for name in order}, outputs, remote)


def reproduce(stage: str, runner: str, log: Log, force: bool = False) -> bool:
    """Bring one stage up to date, and say whether it was out of date."""
    with opened() as repo:
        if not (force or repo.status(stage)):
            return False
    run(stage, ["dvc", "repro", "--single-item", *(["--force"] if force else []), stage], runner, log)
    return True


def reproduce_up_to(stages: Sequence[str], runner: str, log: Log) -> None:
    run(", ".join(stages), ["dvc", "repro", *stages], runner, log)


def run(title: str, command: Sequence[str], runner: str, log: Log, variables: Mapping[str, str] = {}) -> None:
    def log_news(line: str) -> None:
        if not line.startswith(_HINTS):
            log(line)

    done = run_process(command, log_news, {**variables, choice.VARIABLE: runner})
    if done.code:
        is_bad_input = _BAD_INPUT.search("\n".join(done.last_lines))
        raise (InputError if is_bad_input else TransientError)(f"{title}: {done.complaint}")


def pull(pipeline: Pipeline, outage_seconds: float, log: Log) -> None:
    """Fetch what dvc.lock names, and put in place only what is absent: a plain pull would refuse or undo local work."""
    _transfer("fetch", pipeline, outage_seconds, log)
    if absent := [str(output) for output in pipeline.outputs if not output.exists()]:
        with opened() as repo:
            repo.checkout(absent, allow_missing=True)  # what cannot be had is made again by its stage


def push(pipeline: Pipeline, outage_seconds: float, log: Log) -> None:
    _transfer("push", pipeline, outage_seconds, log)


def _transfer(verb: str, pipeline: Pipeline, seconds: float, log: Log) -> None:
    remote = f"the DVC remote {pipeline.remote!r}"

    def once() -> None:
        done = run_process(["dvc", verb, "--run-cache"], log, {})
        if done.code:
            is_down = _OUTAGE.search("\n".join(done.last_lines))
            raise (ConnectionError if is_down else TransientError)(
                f"`dvc {verb}` failed with {remote}: {done.complaint}"
            )

    wait_out(once, remote, lambda error: isinstance(error, ConnectionError), seconds)
