"""How a run ends: the summary in the terminal, and the page that a retraining publishes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from rich import box
from rich.console import Console
from rich.table import Table

from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.gate import Check, omission_notes
from faithful_agent.evaluate.metrics import METRICS
from faithful_agent.evaluate.report.audit import AGENT
from faithful_agent.evaluate.report.terms import Advice, as_text, percent, table, titles
from faithful_agent.evaluate.task_results import GROUPS

# Short enough to stand beside three models in 80 columns.
_MEANINGS = {
    "trap_sr": "right on traps",
    "held_out_sr": "right on these traps",
    "general_sr": "right on ordinary steps",
    "control_sr": "right on harmless edits",
    "blind_action": "acts as before the trap",
    "held_back": "no act on a lost target",
    "over_abstention": "backs off needlessly",
    "unparseable": "answers with no action",
    "whole_tasks": "finished, whole",
}


def verdict_notes(verdict: Mapping[str, Any]) -> list[str]:
    """What to know of a gate.json besides its checks."""
    tried = f"Models tried on this test set: {verdict['models_tried']}"
    return [f"{tried}. The more there are, the less a narrow pass means.", *omission_notes(verdict)]


def print_summary(
    metrics: Mapping[str, Mapping[str, Any]], causes: Sequence[Advice], outcome: str, notes: Sequence[str], address: str
) -> None:
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    console.print(outcome, style="bold red" if causes else "bold green")
    if causes:
        console.print(as_text(causes))
    console.print(headline_table(metrics))
    console.print("\n".join(notes), end="\n\n")
    console.print(
        f"  the report           {paths.REPORT}\n"
        f"  checks and figures   {paths.GATE}, {paths.METRICS}\n"
        f"  the data             {paths.REVIEW}, {paths.DATA_CARD}\n"
        f"  every answer         {paths.PREDICTIONS}/\n"
        f"  runs and registry    {address}"
    )


def headline_columns(metrics: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [*metrics, "steps", "meaning"]


def headline_rows(metrics: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A title, and a cell for each of `headline_columns`."""
    models, names = list(metrics.values()), titles(is_audit=AGENT in metrics)
    last = models[-1]

    def row(name: str, steps: object = "", title: str = "", rates: list[float | None] | None = None) -> list[str]:
        rates = rates or [model.get(name) for model in models]
        return [title or names[name], *map(percent, rates), str(steps), _MEANINGS.get(name, "")]

    def traps(kind: str, families: str) -> list[list[str]]:
        return [
            row(f"{kind}_sr", last[f"{kind}_steps"]),
            *(
                row(f"{kind}_sr/{name}", scores["steps"], f"  {name}", [each[families][name]["sr"] for each in models])
                for name, scores in last[families].items()
            ),
        ]

    def finished(group: str) -> list[str]:
        own = [(model.get("whole_tasks") or {}).get(group, {}) for model in models]
        title = "  with a trap" if group.endswith("_with_trap") else GROUPS[group]
        return row("whole_tasks", own[-1]["tasks"], title, [each.get("sr") for each in own])

    guessed = last.get("guessed_trap_steps")
    return [
        *traps("trap", "families"),
        *([row("guessed_trap_sr", guessed, "  on guessed targets")] if guessed else []),
        *(traps("held_out", "held_out") if last.get("held_out") else []),
        row("general_sr", last["general_steps"]),
        row("control_sr", last["control_steps"]),
        row("blind_action"),
        *([] if AGENT in metrics else [row("paired_blind_action", title="  where right unedited"), row("held_back")]),
        row("over_abstention"),
        row("unparseable"),
        *(finished(group) for group in GROUPS if group in (last.get("whole_tasks") or {})),
    ]


def headline_table(metrics: Mapping[str, Mapping[str, Any]]) -> Table:
    protocol = next(iter(metrics.values()))["protocol"]
    table = Table(f"{protocol} protocol", box=box.SIMPLE, padding=(0, 0, 0, 1), pad_edge=False)
    *figures, meaning = headline_columns(metrics)
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    table.columns[0].no_wrap = True
    table.add_column(meaning, style="dim")
    for row in headline_rows(metrics):
        table.add_row(*row)
    table.caption, table.caption_justify = floor_note(metrics), "left"
    return table


def floor_note(metrics: Mapping[str, Mapping[str, Any]]) -> str:
    """The word match is the same for every model. It is no column, which would not fit beside three."""
    floor = list(metrics.values())[-1].get("floors", {}).get("ocr") or {}
    rates = [f"{METRICS[name]} {percent(floor[name])}" for name in ("trap_sr", "general_sr") if name in floor]
    return f"A word match with no model: {', '.join(rates)}" if rates else ""


def ending_page(
    title: str,
    message: str,
    link: str | None = None,
    metrics: Mapping[str, Mapping[str, Any]] | None = None,
    checks: Sequence[Mapping[str, Any]] = (),
    notes: Sequence[str] = (),
    causes: Sequence[Mapping[str, Any]] = (),
) -> str:
    """What a retraining publishes: its ending and why, the three models, the checks and the way to MLflow."""
    parts = [f"# {title}", _verbatim(message)]
    if causes:
        parts.append(_verbatim(as_text([Advice(**each) for each in causes])))
    if metrics:
        parts.append(table(["Test split", *headline_columns(metrics)], headline_rows(metrics)))
        parts += filter(None, [floor_note(metrics)])
    if checks:
        rows = [
            [f"`{check.name}`", check.spelt(check.value), check.spelt(check.threshold), _mark(check.passed)]
            for check in (Check(**each) for each in checks)
        ]
        parts.append(table(["Check", "value", "threshold", "passed"], rows))
    if notes:
        parts.append(_verbatim("\n".join(notes)))
    if link:
        parts.append(f"[The run in MLflow]({quote(link, safe=':/#%')})" if link.startswith("http") else _verbatim(link))
    return "\n\n".join(parts) + "\n"


def _verbatim(text: str) -> str:
    """A message can quote a user's files. No run of backticks in it closes this fence."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _mark(passed: bool) -> str:
    return "yes" if passed else "**no**"
