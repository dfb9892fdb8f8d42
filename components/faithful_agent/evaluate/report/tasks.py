"""The whole tasks on a page: their rates, and strips of screenshots of some that failed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.store.predictions import NO_TRAP, Predictions
from faithful_agent.evaluate.task_results import (
    GROUPS,
    Record,
    group_of,
    guarded_tasks,
    scored,
    share_with,
    totals,
)


def tasks_content(predictions: Mapping[str, Predictions], subject: str) -> dict[str, Any] | None:
    """What templates/tasks.html needs. Its tables are by row, then by model."""
    driven = {model: made.tasks for model, made in predictions.items() if made.tasks}
    if not driven:
        return None
    tables: dict[str, dict[str, dict[str, list[Record]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    has_guard = all(map(guarded_tasks, driven.values()))  # in an audit, the guarded agent is a model of its own
    for model, own in driven.items():
        for task in sorted(scored(own), key=lambda task: list(GROUPS).index(group_of(task))):
            for table, row, run in _rows_of(task, has_guard):
                tables[table][row][model].append(run)

    def cell(tasks: list[Record]) -> dict[str, Any]:
        return {**totals(tasks), "rate": share_with("completed", tasks), "blind": share_with("blind_taps", tasks)}

    failed = [task for task in predictions[subject].tasks if "strip" in task]
    return {
        "models": list(driven),
        "tables": {
            table: {row: {model: cell(tasks) for model, tasks in cells.items()} for row, cells in rows.items()}
            for table, rows in tables.items()
        },
        "lost": {model: lost for model, own in driven.items() if (lost := [t["lost"] for t in own if "lost" in t])},
        "failed": [{**task, "answers": list(map(ParsedAnswer.from_json, task["answers"]))} for task in failed],
    }


def _rows_of(task: Record, has_guard: bool) -> Iterator[tuple[str, str, Record]]:
    title = GROUPS[group_of(task)]
    yield "all", title, task
    if has_guard:
        yield "all", f"{title}, behind the guard", task["guarded"]
    if task["trap"] == NO_TRAP:
        yield "By task, without a trap", task["task"] + (" (held out)" if task["held_out"] else ""), task
    else:
        yield "By trap", task["trap"], task
