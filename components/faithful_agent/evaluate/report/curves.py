"""Learning curves, drawn for the report."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import cycle, product
from pathlib import Path
from statistics import fmean
from typing import Any

from markupsafe import Markup

# What is drawn in one of these takes that colour of the page, which follows the reader's light or dark scheme.
_FAINT, _RULE, _SERIES = "#0000fa", "#0000fb", ("#000001", "#000002", "#000003", "#000004")
_PAGE_COLOURS = {_FAINT: "faint", _RULE: "rule", **{each: f"series{(n + 1) % 4}" for n, each in enumerate(_SERIES)}}
_STYLE: Any = {
    **{"svg.fonttype": "none", "font.size": 8, "legend.frameon": False, "xtick.major.size": 0, "ytick.major.size": 0},
    **dict.fromkeys(("text.color", "xtick.color", "ytick.color"), _FAINT),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _RULE),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
}
_DASHES = ("-", "--", ":", "-.")
_MOST_POINTS = 200
_HISTOGRAM = "advantage_histogram/"
_VALIDATION = [f"validation/{kind}_sr" for kind in ("trap", "general", "control")]
_COLLAPSE = ["near_zero_advantages", "flat_groups", "all_right_groups", "all_wrong_groups"]
_PLOTS = [  # the last part says whether the columns are shares
    ("sft", "SFT loss", ["loss"], False),
    ("sft", "SFT validation", _VALIDATION, True),
    ("rft", "RFT reward", ["reward", "reward_match", "reward_consistency"], False),
    ("rft", "RFT validation", [*_VALIDATION, "validation/whole_tasks"], True),
    ("rft", "Advantage collapse", _COLLAPSE, True),
    ("rft", "KL toward SFT, and entropy", ["kl", "entropy"], False),
    ("rft", "Clipped tokens and cut-off answers", ["clipped", "cut_off"], True),
]
_FAMILY_REWARD, _FAMILY_GROUPS = "family_reward/", "family_groups/"
_GIVEN, _WANTED = "actions_given/", "actions_wanted/"

Rows = Sequence[Mapping[str, float]]
Series = Sequence[tuple[float, float]]


def plots(files: Mapping[str, Path]) -> dict[str, Markup]:
    """SVG elements, by title."""
    curves = {stage: read_curve(file) for stage, file in files.items() if file.exists()}
    found = {}
    for stage, title, columns, are_shares in _PLOTS:
        lines = {name.removeprefix("validation/"): series(curves.get(stage, []), name) for name in columns}
        if any(lines.values()):
            found[f"{title}, by step"] = _drawn(title, lines, are_shares)
    steps = [row for row in curves.get("rft", []) if row["step"]]
    return found | _action_mix(steps) | _histogram(steps)


def rewards_by_family(file: Path) -> dict[str, tuple[int, float | None, float | None]]:
    """How many groups each had, and their mean reward in the first and in the last third of RFT."""
    rows = [row for row in (read_curve(file) if file.exists() else []) if row["step"]]
    families = {name.removeprefix(_FAMILY_REWARD) for row in rows for name in row if name.startswith(_FAMILY_REWARD)}

    def groups(part: Rows, family: str) -> list[float]:
        return [row.get(_FAMILY_GROUPS + family, 0) for row in part]

    def mean(part: Rows, family: str) -> float | None:
        rewards, weights = [row.get(_FAMILY_REWARD + family, 0) for row in part], groups(part, family)
        return fmean(rewards, weights) if any(weights) else None

    first, last = _thirds(rows)
    return {name: (int(sum(groups(rows, name))), mean(first, name), mean(last, name)) for name in sorted(families)}


def _thirds(rows: Rows) -> tuple[Rows, Rows]:
    third = max(len(rows) // 3, 1)
    return rows[:third], rows[-third:]


def read_curve(file: Path) -> list[dict[str, float]]:
    with file.open(newline="", encoding="utf-8") as lines:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(lines)]


def series(rows: Rows, column: str) -> Series:
    """A long curve is averaged over stretches."""
    points = [(row["step"], row[column]) for row in rows if column in row]
    stride = len(points) // _MOST_POINTS + 1
    stretches = (points[start : start + stride] for start in range(0, len(points), stride))
    return [(fmean(x for x, _ in stretch), fmean(y for _, y in stretch)) for stretch in stretches]


def histograms(curves: Sequence[Rows]) -> tuple[list[str], dict[str, list[float]]]:
    """The edges of the advantages' ranges, and each range's share early and late in these trainings."""
    thirds = [_thirds([row for row in rows if row["step"]]) for rows in curves]
    first, last = ([row for part in parts for row in part] for parts in zip(*thirds, strict=True))
    bins = [name for name in (first[0] if first else ()) if name.startswith(_HISTOGRAM)]
    edges = [*(name.removeprefix(_HISTOGRAM).partition("_")[0] for name in bins), "inf"]
    parts = {"first third of RFT": first, "last third": last}
    return edges, {name: [fmean(row[each] for row in part) for each in bins] for name, part in parts.items() if bins}


def _histogram(rows: Rows) -> dict[str, Markup]:
    edges, parts = histograms([rows])
    if not parts:
        return {}
    lines = {name: [(at + 0.5, share) for at, share in enumerate(shares)] for name, shares in parts.items()}
    return {"Share of advantages in each range": _drawn("advantages", lines, are_shares=True, edges=edges)}


def _action_mix(rows: Rows) -> dict[str, Markup]:
    """A step has no column for an action that was neither given nor wanted in it."""
    actions = sorted({name.removeprefix(_GIVEN) for row in rows for name in row if name.startswith(_GIVEN)})
    if not actions:
        return {}
    wanted = {action: fmean(row.get(_WANTED + action, 0) for row in rows) for action in actions}
    lines = {
        f"{action} ({wanted[action]:.0%})": series([{_GIVEN + action: 0, **row} for row in rows], _GIVEN + action)
        for action in sorted(actions, key=lambda action: -wanted[action])
    }
    return {"Actions given, by step (and how often each is wanted)": _drawn("actions", lines, are_shares=True)}


def _drawn(name: str, lines: Mapping[str, Series], are_shares: bool, edges: Sequence[str] = ()) -> Markup:
    import matplotlib.style  # here, since an audit's page has no curves
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    svg = io.StringIO()
    with matplotlib.style.context(["default", _STYLE, {"svg.hashsalt": name}]):
        legend = 0.24 + 0.17 * max(-(-len(lines) // 2), 2)  # inches, as all here
        height = legend + 1.72
        figure = Figure((3.7, height))
        axes = figure.add_axes((0.13, legend / height, 0.84, 1.56 / height))
        for (label, points), (dashes, colour) in zip(lines.items(), cycle(product(_DASHES, _SERIES))):
            if points:
                marker = "." if len(points) < 20 else ""
                axes.plot(
                    *zip(*points, strict=True),
                    color=colour,
                    linestyle=dashes,
                    marker=marker,
                    label=label.replace("_", " "),
                    clip_on=False,
                )
        axes.set_ylim(bottom=min(0, axes.dataLim.y0))
        axes.grid(axis="y")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if edges:
            axes.set_xticks(range(len(edges)), edges)
        if are_shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="lower center", ncols=2)
        figure.savefig(
            svg, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    text = svg.getvalue()
    for colour, variable in _PAGE_COLOURS.items():
        text = text.replace(colour, f"var(--{variable})")
    return Markup(text[text.index("<svg") :])
