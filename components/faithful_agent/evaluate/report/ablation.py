"""An ablation's tables and plot: each variant's mean and spread over seeds, and its runs' paired differences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from faithful_agent.core.store.files import new_folder, write_table
from faithful_agent.core.store.predictions import Predictions, write_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.comparison import Keyed, Pairing
from faithful_agent.evaluate.metrics import METRICS
from faithful_agent.evaluate.report.terms import table, with_interval
from faithful_agent.evaluate.results import Results

MEASURES = {
    "validation": "Validation",
    **{name: METRICS[name] for name in ("trap_sr", "paired_sr", "held_back")},
    "held_out_sr": "Held-out SR",
    **{name: METRICS[name] for name in ("general_sr", "control_sr", "over_abstention")},
}
_PAIRED = ("trap_sr", "paired_sr", "held_back", "general_sr")
_CAVEAT = (
    "In %, the mean and the standard deviation over seeds. All runs start from one SFT checkpoint and meet one test "
    "set, so the spread is that of RFT alone. Choose a recipe by its validation score; the rest are test figures."
)


@dataclass(frozen=True)
class Run:
    variant: str
    seed: int | None  # None for the SFT model, from which all start
    scores: Mapping[str, float | None]  # by the keys of MEASURES
    answers: Keyed
    seconds: float | None = None  # of training
    kept_sft: bool = False

    @property
    def name(self) -> str:
        return self.variant if self.seed is None else f"{self.variant}-{self.seed}"

    def row(self) -> dict[str, object]:
        kept = None if self.seed is None else self.kept_sft
        return {"variant": self.variant, "seed": self.seed, **self.scores, "kept_sft": kept, "seconds": self.seconds}


def write_ablation(folder: Path, runs: Sequence[Run], test: Results | None) -> str:
    """The SFT model is the first of the runs. `test` holds the steps that they answered."""
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))  # by measure, then variant
    for name in MEASURES:
        for run in runs:
            if (score := run.scores[name]) is not None:
                scores[name][run.variant].append(100 * score)
    variants = list(dict.fromkeys(run.variant for run in runs))

    def row(variant: str) -> list[str]:
        own = [run for run in runs if run.variant == variant]
        seconds = _cell([run.seconds for run in own if run.seconds is not None])
        return [variant, str(len(own)), *(_cell(each[variant]) for each in scores.values()), seconds]

    headings = ["Variant", "runs", *map(MEASURES.__getitem__, scores), "training seconds"]
    parts = [table(headings, map(row, variants)), _CAVEAT]
    if unchanged := [run.name for run in runs if run.kept_sft]:
        parts.append(f"These did not beat their start on validation, and have its figures: {'; '.join(unchanged)}.")
    if test and len(runs) > 1:
        parts += _differences(runs, test)
    text = "\n\n".join(parts) + "\n"
    with new_folder(folder) as scratch:
        write_table(scratch / "runs.csv", [run.row() for run in runs])
        (scratch / "table.md").write_text(text, encoding="utf-8")
        _figure(scores, variants).savefig(scratch / "plot.png", dpi=130)
        for run in runs[1:]:
            file = scratch / paths.ABLATION_ANSWERS.name / f"{run.name}.jsonl"
            write_predictions(file, Predictions(None, run.answers, {}, []))
    return text


def _differences(runs: Sequence[Run], test: Results) -> list[str]:
    """Each run against its start, and against the first variant's run of its seed."""
    start, *trained = runs
    firsts = {run.seed: run for run in reversed(trained)}
    pairs = [(start, run) for run in trained]
    pairs += [(firsts[run.seed], run) for run in trained if run is not firsts[run.seed]]

    def row(a: Run, b: Run) -> list[str]:
        paired = Pairing.of(test, a.answers, b.answers)
        cells = [with_interval(change.difference if (change := paired.changes.get(n)) else None) for n in _PAIRED]
        return [b.name, a.name, *cells, str(len(paired.mended)), str(len(paired.broken))]

    return [
        table(["Run", "against", *map(MEASURES.__getitem__, _PAIRED), "mended", "broken"], (row(*p) for p in pairs)),
        "In points, step by step, with the 95% interval; one that holds 0 may be chance. "
        f"`faithful-agent compare .:sft .:{trained[0].name}` shows the steps.",
    ]


def _cell(values: Sequence[float]) -> str:
    if not values:
        return "-"
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def _figure(scores: Mapping[str, Mapping[str, Sequence[float]]], variants: Sequence[str]) -> Figure:
    figure = Figure((1.8 + 2 * len(scores), 1.3 + 0.35 * len(variants)), layout="constrained")
    figure.suptitle("Mean and standard deviation over seeds, in %; dots are runs")
    panels = figure.subplots(1, max(len(scores), 1), sharey=True, squeeze=False)[0]
    for panel, (name, by_variant) in zip(panels, scores.items(), strict=False):
        panel.set_title(MEASURES[name], fontsize="medium")
        panel.grid(axis="x", alpha=0.3)
        for at, values in ((at, by_variant[variant]) for at, variant in enumerate(variants) if by_variant[variant]):
            panel.errorbar(
                fmean(values), at, xerr=stdev(values) if len(values) > 1 else 0, fmt="s", color="C0", capsize=3
            )
            panel.plot(values, [at + 0.2] * len(values), ".", color="grey")
    panels[0].set_yticks(range(len(variants)), variants)
    panels[0].set_ylim(len(variants) - 0.4, -0.6)
    return figure
