"""DVC as the flow uses it: its graph, one stage at a time, and its remote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage import PipelineStage

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.outages import wait_out
from faithful_agent.pipeline.runners import choice
from faithful_agent.pipeline.runners.process import Finished, Log, run_process

# DVC tells the cause only in words.
_OUTAGE = re.compile(r"connect|time(d )?out|unavailable|internal ?(server )?error|bad gateway", re.IGNORECASE)


@dataclass(frozen=True)
class Pipeline:
    needs: dict[str, list[str]]  # for each stage, in an order that they can run in, the stages that it reads from
    outputs: list[Path]  # those that DVC caches
    remote: str | None


def read_pipeline() -> Pipeline:
    try:
        with Repo() as repo:
            graph, remote = repo.index.graph, repo.config["core"].get("remote")
    except DvcException as error:
        raise InputError(f"DVC cannot read this workspace: {error}") from None
    stages = [stage for stage in graph if Path(stage.path).is_relative_to(Path.cwd())]
    needs = {stage.addressing: [needed.addressing for needed in graph.successors(stage)] for stage in stages}
    outputs = [Path(out.fs_path) for stage in stages for out in stage.outs if out.use_cache]
    # Data that the user tracks with `dvc add` comes first, since `fingerprint` may read it.
    added = [stage.addressing for stage in stages if not isinstance(stage, PipelineStage)]
    order = dict.fromkeys([*added, *TopologicalSorter(needs).static_order()])
    return Pipeline({name: needs.get(name, []) for name in order}, outputs, remote)


def reproduce(stage: str, runner: str, log: Log, force: bool = False) -> bool:
    """Bring one stage up to date, and say whether it had to run."""
    done = run(stage, ["dvc", "repro", "--single-item", *(["--force"] if force else []), stage], runner, log)
    return any(line.startswith("Running stage") for line in done.first_lines)


def reproduce_up_to(stages: Sequence[str], runner: str, log: Log) -> None:
    run(", ".join(stages), ["dvc", "repro", *stages], runner, log)


def restore(stages: Sequence[str]) -> None:
    """Give these stages the outputs that dvc.lock names, or none."""
    for stage in stages:
        run_process(["dvc", "checkout", "--force", "--allow-missing", "--quiet", stage], lambda line: None, {})


def run(title: str, command: Sequence[str], runner: str, log: Log) -> Finished:
    def log_news(line: str) -> None:
        if not line.startswith(
            ("To track the changes", "To enable auto staging", "Use `dvc push`", "\tgit ", "\tdvc ")
        ):
            log(line)

    done = run_process(command, log_news, {choice.VARIABLE: runner})
    if done.code:
        # DVC has one exit code for every failure, and tells the stage's own only in words.
        is_bad_input = re.search(r"exited with 2$", "\n".join(done.last_lines), re.MULTILINE)
        raise (InputError if is_bad_input else TransientError)(f"{title}: {done.complaint}")
    return done


def pull(pipeline: Pipeline, outage_seconds: float, log: Log) -> None:
    """Fetch what dvc.lock names, and put in place only what is absent: a plain pull would refuse or undo local work."""
    _transfer("fetch", pipeline, outage_seconds, log)
    if absent := [str(output) for output in pipeline.outputs if not output.exists()]:
        # What cannot be had is made again by its stage, so this may fail.
        run_process(["dvc", "checkout", "--allow-missing", "--quiet", *absent], lambda line: None, {})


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
