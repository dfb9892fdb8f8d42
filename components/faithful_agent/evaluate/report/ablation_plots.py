"""An ablation's plots: its scores, and the paper's of how the estimators train."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from faithful_agent.evaluate.report.ablation_runs import FURTHER, PAPER, Run, by_variant, mean_and_spread, percents
from faithful_agent.evaluate.report.curves import Rows, histograms, series

_SCORES = {"general_sr": PAPER["general_sr"], "trap_sr": PAPER["trap_sr"], **FURTHER}
_CURVES = {"near_zero_advantages": "Near-zero advantages", "grad_norm": "Gradient norm, before clipping"}
_ACROSS = 3  # histograms


def write_plots(folder: Path, runs: Sequence[Run]) -> None:
    """Only variants that reinforce have advantages to show."""
    figures = {"plot": _scores([run for run in runs if run.trained])}
    curves = {
        variant: [run.trained.curve for run in own if run.trained]
        for variant, own in by_variant(runs).items()
        if any(run.trained and series(run.trained.curve, "near_zero_advantages") for run in own)
    }
    if curves:
        figures |= {"training": _training(curves), "advantages": _advantages(curves)}
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=150)


def _scores(runs: Sequence[Run]) -> Figure:
    variants, measured = by_variant(runs), [measure for measure in _SCORES if percents(runs, measure)]
    names = 0.08 * max(map(len, variants), default=0)
    figure = Figure((max(1 + names + 2 * len(measured), 7), 1.3 + 0.35 * len(variants)), layout="constrained")
    figure.suptitle("Mean and standard deviation over seeds, in %; dots are runs")
    panels = figure.subplots(1, max(len(measured), 1), sharey=True, squeeze=False)[0]
    for panel, measure in zip(panels, measured, strict=False):
        panel.set_title(_SCORES[measure], fontsize="medium")
        panel.grid(axis="x", alpha=0.3)
        for at, own in enumerate(variants.values()):
            if values := percents(own, measure):
                mean, spread = mean_and_spread(values)
                panel.errorbar(mean, at, xerr=spread, fmt="s", color="C0", capsize=3)
                panel.plot(values, [at + 0.2] * len(values), ".", color="grey")
    panels[0].set_yticks(range(len(variants)), list(variants))
    panels[0].set_ylim(len(variants) - 0.4, -0.6)
    return figure


def _training(curves: Mapping[str, Sequence[Rows]]) -> Figure:
    figure = Figure((9, 3.3 + 0.22 * len(curves)), layout="constrained")
    figure.suptitle("Mean and range over seeds")
    panels = figure.subplots(1, len(_CURVES))
    for panel, (column, title) in zip(panels, _CURVES.items(), strict=True):
        for at, (variant, own) in enumerate(curves.items()):
            points = list(zip(*(series(curve, column) for curve in own), strict=True))  # by step, then seed
            steps, values = [seeds[0][0] for seeds in points], [[y for _, y in seeds] for seeds in points]
            style = ("-" if at < 10 else "--") + ("o" if len(steps) < 3 else "")  # there are ten colours
            panel.plot(steps, list(map(fmean, values)), style, color=f"C{at}", label=variant)
            panel.fill_between(steps, list(map(min, values)), list(map(max, values)), color=f"C{at}", alpha=0.15, lw=0)
        below_zero = -0.03 * panel.get_ylim()[1]  # GuAE has no near-zero advantages, and the axis would hide its line
        panel.set(title=title, xlabel="step", ylim=(below_zero, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.grid(axis="y", alpha=0.3)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(handles=panels[0].get_lines(), loc="outside lower center", frameon=False)
    return figure


def _advantages(curves: Mapping[str, Sequence[Rows]]) -> Figure:
    across, down = min(len(curves), _ACROSS), -(-len(curves) // _ACROSS)
    figure = Figure((4.6 * across, 0.7 + 2.6 * down), layout="constrained")
    figure.suptitle("Share of advantages in each range")
    panels = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for panel, (variant, own) in zip(panels, curves.items(), strict=False):
        edges, parts = histograms(own)
        for at, (name, shares) in enumerate(parts.items()):
            panel.bar([n + 0.3 + 0.4 * at for n in range(len(shares))], shares, 0.4, label=name)
        panel.set_title(variant.replace(",", ", "), fontsize="medium", wrap=True)
        panel.set_xticks(range(len(edges)), edges, fontsize="small")
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    for unused in panels[len(curves) :]:
        unused.remove()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure
