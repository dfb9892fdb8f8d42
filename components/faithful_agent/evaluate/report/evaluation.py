"""index.html of a run, and what an audit's shares with it: the verdict, the models side by side, and a gallery."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import ParsedAnswer, are_unintelligible
from faithful_agent.core.steps import Step
from faithful_agent.core.store.predictions import NO_TRAP, Predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.gate import Check
from faithful_agent.evaluate.report.curves import plots, rewards_by_family
from faithful_agent.evaluate.report.data_card import empty_families
from faithful_agent.evaluate.report.gallery import (
    APP_METRICS,
    cards,
    expected_against_done,
    rollout_groups,
    typical_mistake,
    worst_apps,
)
from faithful_agent.evaluate.report.pages import Pictures, write_page
from faithful_agent.evaluate.report.terms import DEFINITIONS, Advice, check_title, titles
from faithful_agent.evaluate.results import Results
from faithful_agent.evaluate.task_results import GROUPS, Record, group_of, guarded_tasks, scored, share_with, totals


@dataclass(frozen=True)
class Verdict:
    title: str
    passed: bool | None = None
    checks: Sequence[Check] = ()
    notes: Sequence[str] = ()
    has_scores: bool = True  # False where figures would mislead, which leaves the gallery
    advice: Sequence[Advice] = ()


def generated_note(steps: Sequence[Step]) -> list[str]:
    """A sentence if any of the tasks came from a folder of screens, which has no goals."""
    tasks = [step.generated for step in steps if step.is_recorded]
    if not any(tasks):
        return []
    which = "The tasks" if all(tasks) else f"{sum(tasks)} of the {len(tasks)} tasks"
    return [f"{which} are generated from the screens, and are of one step: easier than goals that people set."]


def write_report(
    path: Path,
    verdict: Verdict,
    results: Results,
    screenshots: Screenshots,
    curves: Mapping[str, Path],
    rollouts: Path | None = None,
) -> None:
    pictures = Pictures(screenshots)
    groups = rollout_groups(rollouts, screenshots.datasets, pictures) if rollouts else []
    write_page(
        path,
        "run.html",
        **page_content(verdict, results, list(results.predictions)[-1], pictures, is_audit=False),
        plots=plots(curves),
        rewards=rewards_by_family(curves["rft"]) if "rft" in curves else {},
        groups=groups,
    )


def page_content(
    verdict: Verdict,
    results: Results,
    subject: str,
    pictures: Pictures,
    is_audit: bool,
    tagged: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """What templates/evaluation.html needs, for a run and for an audit. `subject` is the model that is judged."""
    shown, names = cards(results, subject, pictures, tagged=tagged), titles(is_audit)
    return {
        "verdict": verdict,
        "checks": {check_title(check.name, names): check for check in verdict.checks},
        "results": results,
        "subject": subject,
        "models": list(results.predictions),
        "mute": [model for model, made in results.predictions.items() if are_unintelligible(made.answers.values())],
        "is_demo": any(step.source == "demo" for step in results.steps),
        "generated": generated_note(results.steps),
        "titles": names,
        "definitions": DEFINITIONS,
        "empty": empty_families(pictures.screenshots.datasets, results.steps),
        "confusion": expected_against_done(results, subject),
        "apps": worst_apps(results, subject),
        "app_metrics": APP_METRICS,
        "tasks": _whole_tasks(results.predictions, subject),
        "cards": shown,
        "exhibit": typical_mistake(results, subject, shown),
        "pictures": pictures,
    }


def _whole_tasks(predictions: Mapping[str, Predictions], subject: str) -> dict[str, Any] | None:
    """What templates/tasks.html needs: tables by row and then by model, and strips of some tasks that failed."""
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
