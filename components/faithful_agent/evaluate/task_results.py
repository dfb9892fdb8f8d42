"""What is measured of whole tasks. One that the environment lost counts in no rate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from faithful_agent.core.store.predictions import NO_TRAP, Predictions
from faithful_agent.evaluate.intervals import Estimate, estimate

Record = Mapping[str, Any]

# By their names in metrics.json. The gate goes by the two rates, each over trained and held-out tasks together.
RATES = {"task_sr": "Tasks finished", "task_trap_sr": "Tasks finished with a trap"}
GROUPS = {
    "trained": "Trained tasks",
    "trained_with_trap": "Trained tasks, with a trap",
    "held_out": "Held-out tasks",
    "held_out_with_trap": "Held-out tasks, with a trap",
}


def scored(tasks: Iterable[Record]) -> list[Record]:
    return [task for task in tasks if "lost" not in task]


def guarded_tasks(tasks: Sequence[Record]) -> list[Record]:
    """The same tasks as they went behind the guard, if they were driven that way too."""
    if not any("guarded" in task for task in tasks):
        return []
    return [task if "lost" in task else task["guarded"] for task in tasks]


def group_of(task: Record) -> str:
    return ("held_out" if task["held_out"] else "trained") + ("" if task["trap"] == NO_TRAP else "_with_trap")


def totals(tasks: Sequence[Record]) -> dict[str, int]:
    sums = {key: sum(task[key] for task in scored(tasks)) for key in ("completed", "blind_taps", "loops")}
    return {"tasks": len(scored(tasks)), **sums}


def share_with(key: str, tasks: Iterable[Record]) -> Estimate | None:
    """Of the tasks, those that are `completed`, or have any `blind_taps`."""
    return estimate((_name(task), bool(task[key])) for task in scored(tasks))


def paired(old: Sequence[Record], new: Sequence[Record]) -> dict[str, tuple[float, Estimate]]:
    """For each of `RATES`, over the tasks that both have: the new one's, and that less the old one's."""
    found = {}
    for name, before, after in zip(RATES, _finished(old), _finished(new), strict=True):
        shared = [key for key in after if key in before]
        if change := estimate(((key, after[key] - before[key]) for key in shared), is_difference=True):
            found[name] = fmean(after[key] for key in shared), change
    return found


def lost_share(model: Mapping[str, Any]) -> float:
    """By a model's part of metrics.json. A task is lost with all its runs, so it counts once."""
    figures = model.get("whole_tasks") or {}
    if not (lost := figures.get("lost")):
        return 0.0
    kept = sum(figures[group]["tasks"] for group in ("trained", "held_out") if group in figures)
    return float(lost / (lost + kept))


def task_summary(predictions: Mapping[str, Predictions], model: str) -> dict[str, Any]:
    """A model's part of metrics.json."""
    tasks = predictions[model].tasks
    gains = paired(predictions["sft"].tasks, tasks) if model == "rft" and "sft" in predictions else {}
    return {
        **{name: fmean(own.values()) for name, own in zip(RATES, _finished(tasks), strict=True) if own},
        **({"gain_over_sft": {name: asdict(gain) for name, (_, gain) in gains.items()}} if gains else {}),
        "whole_tasks": _figures(tasks),
        "whole_tasks_guarded": _figures(guarded_tasks(tasks)),
    }


def _figures(tasks: Sequence[Record]) -> dict[str, Any] | None:
    groups = {}
    for name in GROUPS:
        own = [task for task in tasks if group_of(task) == name]
        if (done := share_with("completed", own)) and (blind := share_with("blind_taps", own)):
            groups[name] = {**totals(own), "sr": done.value, "interval": [done.low, done.high], "blind": blind.value}
    return {**totals(tasks), "lost": len(tasks) - len(scored(tasks)), **groups} if tasks else None


def _finished(tasks: Sequence[Record]) -> list[dict[str, bool]]:
    """Without a trap, and with one."""
    return [
        {_name(task): task["completed"] for task in scored(tasks) if (task["trap"] != NO_TRAP) == has_trap}
        for has_trap in (False, True)
    ]


def _name(task: Record) -> str:
    return f"{task['task']} {task['seed']}"
