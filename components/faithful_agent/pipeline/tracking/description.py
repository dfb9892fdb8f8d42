"""What a version's page in MLflow says of it, in Markdown. It quotes no step, so it may outlive an erased episode."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from faithful_agent.core.steps import Step
from faithful_agent.evaluate.metrics import HEADLINE, METRICS
from faithful_agent.evaluate.report.terms import percent

_SPLITS = ("train", "validation", "test")
_KINDS = {"general": "Ordinary steps", "trap": "Traps", "control": "Controls"}


def describe(
    metrics: Mapping[str, Mapping[str, Any]], steps: Iterable[Step], origin: Mapping[str, str], is_rehearsal: bool
) -> str:
    """The table of versions shows only the first words. Lists, because MLflow draws a table's cells without gaps.

    `origin` holds the tags of the run that registers it.
    """
    ours, counts = metrics["rft"], Counter[tuple[str, str]]((step.kind, step.split) for step in steps)
    lead = ", ".join(f"{METRICS[name]} {percent(ours[name])}" for name in ("trap_sr", "general_sr"))
    scores = [
        f"- {METRICS[name]}: **{percent(ours[name])}** "
        f"(SFT {percent(metrics['sft'][name])}, base {percent(metrics['base'][name])})"
        for name in HEADLINE
    ]
    sizes = [
        f"- {title}: {', '.join(f'{counts[kind, split]} {split}' for split in _SPLITS)}"
        for kind, title in _KINDS.items()
    ]
    changes = " with uncommitted changes" if origin["git_dirty"] == "true" else ""
    return "\n\n".join(
        [
            f"{'A rehearsal, and no verdict. ' if is_rehearsal else ''}{lead}.",
            f"On the test split when it was registered, by the {ours['protocol']} protocol:",
            "\n".join(scores),
            "Its data:",
            "\n".join(sizes),
            f"Trained from `{origin['base_model']}`, at commit `{origin['git_commit'][:8] or 'none'}`{changes}. "
            "Its source run has the report, the settings, dvc.lock, and the hash of each output.",
        ]
    )
