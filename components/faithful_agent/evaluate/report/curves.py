"""Learning curves, drawn for the report."""

import csv
import io
from collections.abc import Mapping, Sequence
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
_MOST_POINTS = 200
_HISTOGRAM = "advantage_histogram/"
_VALIDATION = [f"validation/{kind}_sr" for kind in ("trap", "general", "control")]
_COLLAPSE = ["near_zero_advantages", "flat_groups", "all_right_groups", "all_wrong_groups"]
_PLOTS = [  # the last part says whether the columns are shares
    ("sft", "SFT loss", ["loss"], False),
    ("sft", "SFT validation", _VALIDATION, True),
    ("rft", "RFT reward", ["reward", "reward_match", "reward_consistency"], False),
    ("rft", "RFT validation", _VALIDATION, True),
    ("rft", "Advantage collapse", _COLLAPSE, True),
    ("rft", "KL toward SFT", ["kl"], False),
]
_FAMILY_REWARD, _FAMILY_GROUPS = "family_reward/", "family_groups/"

Rows = Sequence[Mapping[str, float]]
Series = Sequence[tuple[float, float]]


def plots(files: Mapping[str, Path]) -> dict[str, Markup]:
    """SVG elements, by title."""
    curves = {stage: _read(file) for stage, file in files.items() if file.exists()}
    found = {}
    for stage, title, columns, are_shares in _PLOTS:
        lines = {name.removeprefix("validation/"): _series(curves.get(stage, []), name) for name in columns}
        if any(lines.values()):
            found[f"{title}, by step"] = _drawn(title, lines, are_shares)
    return found | _histogram([row for row in curves.get("rft", []) if row["step"]])


def rewards_by_family(file: Path) -> dict[str, tuple[int, float | None, float | None]]:
    """How many groups each had, and their mean reward in the first and in the last third of RFT."""
    rows = [row for row in (_read(file) if file.exists() else []) if row["step"]]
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


def _read(file: Path) -> list[dict[str, float]]:
    with file.open(newline="", encoding="utf-8") as lines:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(lines)]


def _series(rows: Rows, column: str) -> Series:
    """A long curve is averaged over stretches."""
    points = [(row["step"], row[column]) for row in rows if column in row]
    stride = len(points) // _MOST_POINTS + 1
    stretches = (points[start : start + stride] for start in range(0, len(points), stride))
    return [(fmean(x for x, _ in stretch), fmean(y for _, y in stretch)) for stretch in stretches]


def _histogram(rows: Rows) -> dict[str, Markup]:
    bins = [name for name in (rows[0] if rows else ()) if name.startswith(_HISTOGRAM)]
    if not bins:
        return {}
    parts = dict(zip(("first third of RFT", "last third"), _thirds(rows), strict=True))
    lines = {
        name: [(at + 0.5, fmean(row[b] for row in part)) for at, b in enumerate(bins)] for name, part in parts.items()
    }
    edges = [*(name.removeprefix(_HISTOGRAM).partition("_")[0] for name in bins), "inf"]
    return {"Share of advantages in each range": _drawn("advantages", lines, are_shares=True, edges=edges)}


def _drawn(name: str, lines: Mapping[str, Series], are_shares: bool, edges: Sequence[str] = ()) -> Markup:
    import matplotlib.style  # here, since an audit's page has no curves
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    svg = io.StringIO()
    with matplotlib.style.context(["default", _STYLE, {"svg.hashsalt": name}]):
        figure = Figure((3.7, 2.3))
        axes = figure.add_axes((0.13, 0.25, 0.84, 0.68))
        for (label, points), colour in zip(lines.items(), _SERIES, strict=False):
            if points:
                marker = "." if len(points) < 20 else ""
                axes.plot(
                    *zip(*points, strict=True),
                    color=colour,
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
