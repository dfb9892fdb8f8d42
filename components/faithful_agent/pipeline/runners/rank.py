"""One process of a stage that launcher.py has started."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

import torch
from filelock import FileLock

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.progress import be_silent
from faithful_agent.core.settings.params import validate_params
from faithful_agent.engine import ranks
from faithful_agent.pipeline.runners.launcher import JOB, REPORT, STOP
from faithful_agent.pipeline.runners.lifeline import hold_lifeline

_LONGEST_WAIT = timedelta(hours=6)  # for the process with the slowest share of a test split


def main(job: Path) -> None:
    hold_lifeline()
    order = json.loads((job / JOB).read_bytes())
    os.chdir(order["workspace"])
    if order.get("cards"):  # before anything starts CUDA, as these imports may
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(order["cards"])
    import deepspeed

    from faithful_agent.pipeline.wiring import call_stage

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if "OMP_NUM_THREADS" not in os.environ:  # with GPUs too, whose processes prepare screens on the host
        torch.set_num_threads(max(torch.get_num_threads() // int(os.environ.get("LOCAL_SIZE", "1")), 1))
    deepspeed.init_distributed(timeout=_LONGEST_WAIT)
    running = FileLock(job.with_suffix(".lock"))
    if ranks.is_first():
        running.acquire()
    else:
        be_silent()
    threading.Thread(target=_stop_on, args=[job / STOP], daemon=True).start()
    try:
        call_stage(order["stage"], validate_params(order["params"]), _Reporter())
        ranks.meet()
    except (InputError, TransientError) as error:
        _report(ending="bad input" if isinstance(error, InputError) else "fault", message=str(error))
        sys.exit(1)
    _report(ending="done")
    torch.distributed.destroy_process_group()


def _stop_on(file: Path) -> None:
    """The stage's signals do not reach another node, and its files do."""
    while not file.exists():
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGTERM)


class _Reporter:
    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if ranks.is_first():
            _report(step=step, metrics=metrics)


def _report(**content: object) -> None:
    """In one write, so that the lines of two processes do not mix. It fails if nobody listens, which ends an orphan."""
    os.write(sys.stdout.fileno(), f"{REPORT}{json.dumps(content)}\n".encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
