"""index.html of a run, and what an audit's shares with it: the verdict, the models side by side, and a gallery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import are_unintelligible
from faithful_agent.core.steps import Step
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
from faithful_agent.evaluate.report.tasks import tasks_content
from faithful_agent.evaluate.report.terms import DEFINITIONS, Advice, check_title, titles
from faithful_agent.evaluate.results import Results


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
        "tasks": tasks_content(results.predictions, subject),
        "cards": shown,
        "exhibit": typical_mistake(results, subject, shown),
        "pictures": pictures,
    }
