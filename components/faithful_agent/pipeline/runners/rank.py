"""One process of a stage that launcher.py or torchrun has started."""

import json
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path

import torch
from filelock import FileLock

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.progress import be_silent, say
from faithful_agent.core.settings.params import Params, validate_params
from faithful_agent.engine import ranks
from faithful_agent.pipeline.runners.launcher import JOB, REPORT, STOP
from faithful_agent.pipeline.runners.lifeline import hold_lifeline
from faithful_agent.pipeline.wiring import call_stage

_LONGEST_WAIT = timedelta(hours=6)  # for the process with the slowest share of a test split
_OF_A_TASK = ("PROCID", "NTASKS", "NNODES", "LOCALID", "JOB_ID")


def main(job: Path) -> None:
    hold_lifeline()
    order = json.loads((job / JOB).read_bytes())
    os.chdir(order["workspace"])
    if order["cards"]:  # before anything starts CUDA
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(order["cards"])
    try:
        if order["by_slurm"]:
            _take_place_in_job()
        params = validate_params(order["params"])
        with joined(params), FileLock(job.with_suffix(".lock")) if ranks.is_first() else nullcontext():
            threading.Thread(target=_stop_on, args=[job / STOP], daemon=True).start()
            call_stage(order["stage"], params, Reporter())
    except (InputError, TransientError) as error:
        _report(ending="bad input" if isinstance(error, InputError) else "fault", message=str(error))
        sys.exit(1)
    _report(ending="done")


@contextmanager
def joined(params: Params) -> Iterator[None]:
    """With the other processes, by the variables that torchrun and DeepSpeed's launcher both set."""
    count = int(os.environ["WORLD_SIZE"])
    if count > 1 and not params.runtime.deepspeed.is_on:
        raise InputError(f"{count} processes were started, and several take DeepSpeed; set runtime.deepspeed.zero")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if "OMP_NUM_THREADS" not in os.environ:  # with GPUs too, whose processes prepare screens on the host
        cores = int(os.environ.get("SLURM_CPUS_ON_NODE", torch.get_num_threads()))
        torch.set_num_threads(max(cores // int(os.environ.get("LOCAL_SIZE", "1")), 1))
    if not params.runtime.deepspeed.is_on:
        yield
        return
    import deepspeed

    deepspeed.init_distributed(timeout=_LONGEST_WAIT)
    if not ranks.is_first():
        be_silent()
    yield
    ranks.meet()
    torch.distributed.destroy_process_group()


def _take_place_in_job() -> None:
    """A task of the job is a rank. The first is on the node that started them all."""
    rank, tasks, nodes, local, job = (int(os.environ[f"SLURM_{name}"]) for name in _OF_A_TASK)
    here, cards = math.ceil(tasks / nodes), torch.cuda.device_count()
    place = {
        "RANK": rank,
        "WORLD_SIZE": tasks,
        "LOCAL_RANK": local % max(cards, 1),  # a task that is bound to its card sees no other
        "LOCAL_SIZE": here,
        "MASTER_ADDR": os.environ["SLURM_LAUNCH_NODE_IPADDR"],
        "MASTER_PORT": 20_000 + job % 10_000,  # jobs may share a node
    }
    os.environ.update({name: str(value) for name, value in place.items()})
    if not rank and cards > here:
        say(f"Only {here} of this node's {cards} GPUs will work; add --ntasks-per-node={cards} to runtime.slurm.")


def _stop_on(file: Path) -> None:
    """The stage's signals do not reach another node, and its files do."""
    while not file.exists():
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


class Reporter:
    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if ranks.is_first():
            _report(step=step, metrics=metrics)


def _report(**content: object) -> None:
    """In one write, so that the lines of two processes do not mix. It fails if nobody listens, which ends an orphan."""
    os.write(sys.stdout.fileno(), f"{REPORT}{json.dumps(content)}\n".encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
