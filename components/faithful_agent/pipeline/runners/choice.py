"""Where work runs. The environment chooses, so a command in dvc.yaml is the same everywhere."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params, read_yaml
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.runners.process import Log, run_process

VARIABLE = "FAITHFUL_AGENT_RUNNER"

Runner = Literal["local", "docker", "slurm"]


def chosen_runner(given: str | None = None) -> str:
    runner = given or os.environ.get(VARIABLE) or "local"
    if runner not in get_args(Runner):
        raise InputError(f"unknown runner {runner!r}; --runner and {VARIABLE} take {', '.join(get_args(Runner))}")
    return runner


def leave_to_container(arguments: list[str], params: Params, gpu: bool) -> None:
    """With the docker runner, run these arguments of `faithful-agent` in a container and exit as it does."""
    if chosen_runner() == "docker":
        from faithful_agent.pipeline.runners.docker import run_in_container

        sys.exit(run_in_container(["faithful-agent", *arguments], params, gpu))


def leave_to_gpu(arguments: list[str], params: Params) -> None:
    """The same for work that takes one process and a GPU, which the slurm runner gives a job."""
    leave_to_container(arguments, params, gpu=True)
    if chosen_runner() == "slurm":
        from faithful_agent.pipeline.runners.slurm import ONE_TASK, run_job

        sys.exit(run_job(arguments[0], ["faithful-agent", *arguments], params.runtime, say, ONE_TASK))


def wants_gpu(stage: str) -> bool:
    """Whether dvc.yaml marks the stage with `meta: {gpu: true}`."""
    definition = read_yaml(paths.PIPELINE).get("stages", {}).get(stage.partition("@")[0], {})
    meta = definition.get("do", definition).get("meta")
    return isinstance(meta, dict) and meta.get("gpu") is True


def rescored(refs: Sequence[str], runner: str, log: Log, steps_only: bool = False) -> list[Predictions]:
    """Each model's answers and whole tasks. They come from another process, which can be a container or a job."""
    paths.STATE.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=paths.STATE) as scratch:
        out = Path(scratch, "scores.json")
        flags = ["--steps-only"] if steps_only else []
        done = run_process(["faithful-agent", "rescore", str(out), *refs, *flags], log, {VARIABLE: runner})
        if done.code:
            raise (InputError if done.code == 2 else TransientError)(f"scoring failed: {done.complaint}")
        scores = json.loads(out.read_bytes())
    return list(map(Predictions.from_json, scores))
