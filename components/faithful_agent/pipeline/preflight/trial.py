"""`check --train`: have the stage `trial` run where training will, and tell what its figures mean for the whole run."""

import json
from collections.abc import Mapping
from typing import Any

from rich.filesize import decimal

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.pipeline.preflight.estimates import Workload
from faithful_agent.pipeline.runners import choice
from faithful_agent.pipeline.runners.launcher import launch, needs_launching
from faithful_agent.pipeline.runners.process import run_process
from faithful_agent.pipeline.wiring import call_stage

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
    return (
        f"{seconds / 3600:.1f} h"
        if seconds >= 5400
        else f"{seconds / 60:.0f} min"
        if seconds >= 90
        else f"{seconds:.0f} s"
    )
