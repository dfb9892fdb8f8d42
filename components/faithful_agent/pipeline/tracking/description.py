"""What a version's page in MLflow says of it, in Markdown. It quotes no step, so it may outlive an erased episode."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from faithful_agent.core.steps import Step
from faithful_agent.evaluate.metrics import HEADLINE, METRICS
from faithful_agent.evaluate.report.terms import percent, table

_SPLITS = ("train", "validation", "test")
_KINDS = {"general": "Recorded", "trap": "Traps", "control": "Controls"}


def describe(
    metrics: Mapping[str, Mapping[str, Any]], steps: Iterable[Step], origin: Mapping[str, str], is_rehearsal: bool
) -> str:
    """The first line is all that the table of versions shows. `origin` holds the tags of the run that registers it."""
    ours, counts = metrics["rft"], Counter((step.kind, step.split) for step in steps)
    lead = ", ".join(f"{METRICS[name]} {percent(ours[name])}" for name in ("trap_sr", "general_sr"))
    scores = [[METRICS[name], *(percent(model[name]) for model in metrics.values())] for name in HEADLINE]
    sizes = [[title, *(str(counts[kind, split]) for split in _SPLITS)] for kind, title in _KINDS.items()]
    changes = " with uncommitted changes" if origin["git_dirty"] == "true" else ""
    return "\n\n".join(
        [
            f"{'A rehearsal, and no verdict. ' if is_rehearsal else ''}{lead}.",
            table([f"Test split when registered ({ours['protocol']})", *metrics], scores),
            table(["Steps", *_SPLITS], sizes),
            f"Trained from `{origin['base_model']}`, at commit `{origin['git_commit'][:8] or 'none'}`{changes}. "
            "Its source run has the report, the settings, dvc.lock, and the hash of each output.",
        ]
    )
