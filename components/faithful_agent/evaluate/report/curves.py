"""Learning curves, as coordinates for the report's SVG."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 330, 10, 160  # of the drawing area; see templates/run.html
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


@dataclass(frozen=True)
class Plot:
    title: str
    lines: dict[str, Series]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]


def plots(files: Mapping[str, Path]) -> list[Plot]:
    curves = {stage: _read(file) for stage, file in files.items() if file.exists()}
    found = []
    for stage, title, columns, are_shares in _PLOTS:
        rows = curves.get(stage, [])
        lines = {name.removeprefix("validation/"): _series(rows, name) for name in columns}
        if lines := {name: points for name, points in lines.items() if points}:
            last = rows[-1]["step"]
            ticks = {f"{step:g}": step for step in (0, last // 2, last)}
            found.append(_plot(f"{title}, by step", lines, ticks, are_shares))
    return found + _histogram([row for row in curves.get("rft", []) if row["step"]])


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


def _histogram(rows: Rows) -> list[Plot]:
    bins = [name for name in (rows[0] if rows else ()) if name.startswith(_HISTOGRAM)]
    if not bins:
        return []
    parts = dict(zip(("first third of RFT", "last third"), _thirds(rows), strict=True))
    lines = {
        name: [(at + 0.5, fmean(row[b] for row in part)) for at, b in enumerate(bins)] for name, part in parts.items()
    }
    edges = {name.removeprefix(_HISTOGRAM).partition("_")[0]: at for at, name in enumerate(bins)}
    return [_plot("Share of advantages in each range", lines, {**edges, "inf": len(bins)}, are_shares=True)]


def _plot(title: str, lines: Mapping[str, Series], x_ticks: Mapping[str, float], are_shares: bool) -> Plot:
    highest = max(y for points in lines.values() for _, y in points)
    top, width = 1 if 0.2 < highest <= 1 else highest or 1, max(x_ticks.values())

    def across(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * x / width, 1)

    def up(y: float) -> float:
        return round(_BOTTOM + (_TOP - _BOTTOM) * y / top, 1)

    placed: dict[str, Series] = {name: [(across(x), up(y)) for x, y in points] for name, points in lines.items()}
    y_ticks = {f"{100 * y:.3g}%" if are_shares else f"{y:.2g}": up(y) for y in (0, top / 2, top)}
    return Plot(title, placed, {label: across(x) for label, x in x_ticks.items()}, y_ticks)
