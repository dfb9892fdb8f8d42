"""What training would run on, and whether the model can be trained there. Both are asked where it will run."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from rich.filesize import decimal

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import DeepSpeed
from faithful_agent.pipeline.preflight.estimates import Workload
from faithful_agent.pipeline.runners import choice
from faithful_agent.pipeline.runners.launcher import launch, needs_launching
from faithful_agent.pipeline.runners.process import run_process
from faithful_agent.pipeline.wiring import call_stage

_MOST_FOR_A_CPU = 8e9  # bytes of weights; a larger model would train for months
_DRIVER = Path("/proc/driver/nvidia/version")
_LEAST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version


@dataclass(frozen=True)
class Devices:
    gpus: list[tuple[str, int]]  # the name and the bytes of each
    threads: int
    has_deepspeed: bool
    driver_problem: str = ""

    @classmethod
    def here(cls) -> Self:
        import torch

        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        gpus = [(card.name, card.total_memory) for card in cards] if torch.cuda.is_available() else []
        return cls(
            gpus, torch.get_num_threads(), bool(find_spec("deepspeed")), "" if gpus else _old_driver(torch.version.cuda)
        )

    @classmethod
    def of(cls, runner: str) -> Self:
        """Asked where training will run, which with containers also tries the engine, the image and its GPUs."""
        done = run_process(["faithful-agent", "devices"], lambda line: None, {choice.VARIABLE: runner})
        if done.code:
            raise InputError(done.complaint)
        if not (reports := [line for line in done.last_lines if line.startswith('{"gpus"')]):
            raise InputError("the image holds another release; run `faithful-agent stack build`")
        return cls(**json.loads(reports[-1]))

    def __str__(self) -> str:
        cards = ", ".join(f"{name} with {memory / 2**30:.0f} GiB" for name, memory in self.gpus)
        reason = f" ({self.driver_problem})" if self.driver_problem else ""
        return cards or f"no GPU{reason}, {self.threads} CPU threads"

    def check_enough(self, weights: int, deepspeed: DeepSpeed) -> None:
        """`weights` is in bytes. Each process loads them whole, also under ZeRO."""
        if deepspeed.hostfile:  # training runs on other hosts
            return
        used = self.gpus[: deepspeed.processes if deepspeed.is_on else 1]
        if not used and weights > _MOST_FOR_A_CPU:
            advice = self.driver_problem or "see that `nvidia-smi` works and that its CUDA is not older than torch's"
            raise InputError(f"torch finds no GPU, and {decimal(weights)} of weights are too many for a CPU: {advice}")
        if any(weights > memory for _, memory in used):
            raise InputError(f"{decimal(weights)} of weights do not fit on each card ({self}); choose a smaller model")
        if used and len(used) < (deepspeed.processes or 0):
            raise InputError(f"runtime.deepspeed.processes is {deepspeed.processes}, which is more than {self}")


def _old_driver(cuda: str | None) -> str:
    found = re.search(r"\s(\d{3,})\.\d+", _DRIVER.read_text("utf-8")) if _DRIVER.exists() else None
    least = _LEAST_DRIVER.get((cuda or "").partition(".")[0], 0)
    if found and int(found[1]) < least:
        return f"torch's CUDA {cuda} needs NVIDIA driver {least} or later, and this host has {found[1]}"
    return ""


# `check --train` runs the stage `trial`, and tells what its figures mean for the whole run.

_FIGURES = "the trial's figures: "


class _Printer:
    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        print(f"{_FIGURES}{json.dumps(metrics)}", flush=True)


def try_here(params: Params) -> None:
    if needs_launching(params):
        launch("trial", params, _Printer().log)
    else:
        call_stage("trial", params, _Printer())


def tried(runner: str, workload: Workload, params: Params) -> str:
    def show(line: str) -> None:
        if not line.startswith((_FIGURES, "error: ")):
            say(line)

    done = run_process(["faithful-agent", "trial"], show, {choice.VARIABLE: runner})
    if done.code:
        raise InputError(done.complaint)
    found = json.loads(next(line for line in done.last_lines if line.startswith(_FIGURES)).removeprefix(_FIGURES))
    rft_step = found["rft_step_seconds"] if params.rft.reinforces else found["update_seconds"]
    parts = {
        "SFT": workload.updates * found["update_seconds"],
        "RFT": params.rft.steps * rft_step,
        "answering": workload.answers * found["answer_seconds"],
    }
    return (
        f"it works, with a peak of {decimal(int(found['peak_bytes']))} in a process. If all answers reach "
        f"model.max_answer_tokens, a run takes about {_duration(sum(parts.values()))}: "
        + ", ".join(f"{name} {_duration(seconds)}" for name, seconds in parts.items())
    )


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    if seconds >= 90:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s"
