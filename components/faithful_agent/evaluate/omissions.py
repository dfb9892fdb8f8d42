"""What a verdict leaves out. A model can pass because its misses were excluded, or their family switched off."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from faithful_agent.core.settings.perturb import Rates
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.store.dataset import held_out_families, read_table, trained_families
from faithful_agent.core.workspace.exclusions import without_comments

_NAMED = 3


def omissions(datasets: Sequence[Path], excluded: Set[str], gate: Gate) -> dict[str, Any]:
    """As gate.json has them. The first dataset holds the recorded steps."""
    excluded = without_comments(excluded, read_table(datasets[0], "test", outline=True))
    steps = {step.id: step.episode_id for step in read_table(datasets[0], "test", outline=True)}
    recorded = {*steps, *steps.values()}
    trained, held_out = trained_families(*datasets), held_out_families(*datasets)
    return {
        "excluded": sorted(name for name in excluded if name in recorded or name.rpartition("/")[0] in steps),
        "ungated_families": {
            **{family: "switched off" for family in Rates.model_fields if family not in (*trained, *held_out)},
            **dict.fromkeys(held_out if gate.held_out_sr is None else [], "held out"),
        },
    }


def omission_notes(verdict: Mapping[str, Any]) -> list[str]:
    """The first release's gate.json has neither key."""
    notes = []
    if excluded := verdict.get("excluded"):
        named = ", ".join([*excluded[:_NAMED], "..."] if len(excluded) > _NAMED else excluded)
        notes.append(f"Test episodes, steps and traps that excluded.txt takes out: {len(excluded)} ({named}).")
    ungated = verdict.get("ungated_families", {})
    for reason in dict.fromkeys(ungated.values()):
        families = ", ".join(family for family in ungated if ungated[family] == reason)
        notes.append(f"Trap families that are {reason}, and so not gated: {families}.")
    return notes
