"""Run a stage in a process for each GPU, through Slurm or DeepSpeed's own launcher. See rank.py for their side.

They report on standard output, which both carry from any node. So only this process talks to MLflow.
"""

import json
import os
import socket
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import DeepSpeed, zero_config
from faithful_agent.core.store.files import write_bytes, write_json
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.engine.base_model import pin
from faithful_agent.engine.stopping import STOPPED, on_stop_signal
from faithful_agent.pipeline.runners.choice import chosen_runner
from faithful_agent.pipeline.runners.process import run_process
from faithful_agent.pipeline.runners.slurm import run_job

REPORT = "faithful-agent reports: "
JOB, STOP = "job.json", "stop"


def check_deepspeed(settings: DeepSpeed, is_installed: bool) -> None:
    if not is_installed:
        raise InputError("runtime.deepspeed needs the extra; install faithful-agent again as faithful-agent[deepspeed]")
    zero_config(settings)
    _cards_by_uuid(settings)
    if settings.hostfile and not paths.users_file(settings.hostfile).is_file():
        raise InputError(f"{settings.hostfile} (runtime.deepspeed.hostfile) does not exist")


def needs_launching(params: Params) -> bool:
    return params.runtime.deepspeed.is_on or chosen_runner() == "slurm"


def launch(stage: str, params: Params, log: Callable[[int, Mapping[str, float]], None]) -> None:
    deepspeed, is_job = params.runtime.deepspeed, chosen_runner() == "slurm"
    if deepspeed.is_on:
        check_deepspeed(deepspeed, is_installed=bool(find_spec("deepspeed")))
    job = (paths.JOBS / stage).absolute()
    write_bytes(job / STOP, b"")  # for the processes of a try that was killed
    with exclusive(job.with_suffix(".lock"), f"the processes of an earlier {stage}"):
        (job / STOP).unlink()
    if stage in ("sft", "predict@base", "trial"):  # another node's cache may hold another revision
        params = params.model_copy(update={"model": pin(params.model)})
    order = {"stage": stage, "workspace": str(Path.cwd()), "params": params.model_dump(by_alias=True)}
    write_json(job / JOB, order | {"by_slurm": is_job, "cards": [] if is_job else _cards_by_uuid(deepspeed)})
    endings: list[dict[str, Any]] = []
    logged: set[tuple[int, str]] = set()

    def hear(line: str) -> None:
        if REPORT not in line:
            say(line)
        elif "ending" in (report := json.JSONDecoder().raw_decode(line.partition(REPORT)[2])[0]):
            endings.append(report)
        # A job that resumes tells its curve again.
        elif new := {name: value for name, value in report["metrics"].items() if (report["step"], name) not in logged}:
            logged.update((report["step"], name) for name in new)
            log(report["step"], new)

    rank = ["faithful_agent.pipeline.runners.rank", str(job)]
    if is_job:
        code = run_job(stage, [sys.executable, "-m", *rank], params.runtime, hear, progress=lambda: len(logged))
    else:
        launcher = [sys.executable, "-m", "deepspeed.launcher.runner", *_options(deepspeed), "--module"]
        # The launcher would kill its processes half a minute after a signal, and a save can take longer.
        with on_stop_signal((job / STOP).touch):
            code = run_process([*launcher, *rank], hear, {}).code
    match endings:
        case _ if (job / STOP).exists():
            sys.exit(STOPPED)
        case _ if {"ending": "done"} in endings:
            return
        case [{"ending": "bad input", "message": message}, *_]:
            raise InputError(message)
        case [{"message": message}, *_]:
            raise TransientError(message)
    raise TransientError(f"a process of {stage} died, or did not start (exit code {code}); see the output above")


def _cards_by_uuid(settings: DeepSpeed) -> list[str]:
    """The launcher crashes on a visible device that is no number. So it gets their count, and its processes the ids."""
    visible = "" if settings.hostfile else os.environ.get("CUDA_VISIBLE_DEVICES", "")
    cards = [card.strip() for card in visible.split(",")]
    if not any(card.startswith(("GPU-", "MIG-")) for card in cards):
        return []
    cards = cards[: settings.processes]
    if len(cards) > 1 and any(card.startswith("MIG-") for card in cards):
        raise InputError("NCCL cannot join MIG instances; set runtime.deepspeed.processes to 1, or use whole GPUs")
    return cards


def _options(settings: DeepSpeed) -> list[str]:
    options = ["--quiet", "--no_local_rank", "--hostfile", str(paths.users_file(settings.hostfile or os.devnull))]
    if not settings.hostfile:  # the default port would be taken by another job on this host
        with socket.create_server(("127.0.0.1", 0)) as probe:
            options += ["--master_port", str(probe.getsockname()[1])]
    if cards := _cards_by_uuid(settings):
        options += ["--num_gpus", str(len(cards))]
    elif settings.processes:
        visible = None if settings.hostfile else os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible:  # given a number of GPUs, the launcher would ignore the variable
            options += ["--include", f"localhost:{','.join(visible.split(',')[: settings.processes])}"]
        else:
            options += ["--num_gpus", str(settings.processes)]
    return [*options, *settings.launcher_options]
