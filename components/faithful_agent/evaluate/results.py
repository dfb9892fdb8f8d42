"""Everything that is measured of some models' predictions: rates with intervals, differences and floors."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, Self

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.identity import clusters, distinct
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import held_out_families, read_steps, trained_families
from faithful_agent.core.store.predictions import Predictions, read_predictions
from faithful_agent.evaluate.constant_floor import Hits, constant_hits, hits_if_constant
from faithful_agent.evaluate.intervals import Estimate, estimate
from faithful_agent.evaluate.metrics import METRICS, Outcome, judge, share, summarise
from faithful_agent.evaluate.task_results import task_summary

_WITH_FLOORS = ("trap_sr", "general_sr", "control_sr", "paired_sr")
_MOST_APPS = 20  # that get a slice; a public dataset has hundreds, most with a few steps


@dataclass(frozen=True)
class Row:
    """One metric on one slice of the steps."""

    by: str
    group: str
    metric: str
    models: dict[str, Estimate | None]
    differences: dict[str, Estimate | None]  # such as "rft - sft", step by step
    constant: tuple[float, str] | None  # the best constant action's rate, and that action
    blank: dict[str, float | None]
    ocr: float | None = None  # the rate of the word match


@dataclass(frozen=True)
class Results:
    steps: Sequence[Step]
    predictions: Mapping[str, Predictions]  # by model, earliest first
    families: Sequence[str]
    held_out: Sequence[str]
    protocol: str
    ocr_answers: Mapping[str, ParsedAnswer] = field(default_factory=dict)  # of the word match, where it is measured
    breakdown: Path | None = None  # what `table` gave for these predictions; the rows are then read from it

    @classmethod
    def read(
        cls, datasets: tuple[Path, ...], files: Mapping[str, Path], protocol: str, breakdown: Path | None = None
    ) -> Self:
        steps = list(read_steps(*datasets, split="test"))
        predictions = {model: read_predictions(path) for model, path in files.items()}
        for model, made in predictions.items():
            if made.answers.keys() != {step.id for step in steps}:
                raise InputError(f"{files[model]} was made for other test steps; run `dvc repro`")
        families = trained_families(*datasets), held_out_families(*datasets)
        return cls(steps, predictions, *families, protocol, breakdown=breakdown)

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Outcome]]:
        return {model: judge(self.steps, made.answers, self.protocol) for model, made in self.predictions.items()}

    @cached_property
    def rows(self) -> list[Row]:
        if self.breakdown:
            return self._stored_rows(self.breakdown)
        hits = constant_hits(self.steps, self.protocol)
        for made in self.predictions.values():
            hits += hits_if_constant(self.steps, made.answers, self.protocol)
        blank = {
            name: judge(self.steps, made.blank, self.protocol) for name, made in self.predictions.items() if made.blank
        }
        rows = (self._row(*key, metric, group, hits, blank) for key, group in self._slices() for metric in METRICS)
        return [row for row in rows if any(row.models.values())]

    @cached_property
    def counted(self) -> list[Step]:
        """An easy task that is logged again and again must not lift a rate."""
        return distinct(self.steps)

    @cached_property
    def not_held_out(self) -> list[Step]:
        """The counted steps behind the headline rates."""
        return [step for step in self.counted if step.family not in self.held_out]

    @property
    def has_ocr_floor(self) -> bool:
        return any(row.ocr is not None for row in self.rows)

    @cached_property
    def _clusters(self) -> dict[str, str]:
        return clusters(self.steps)

    @cached_property
    def _origins(self) -> dict[str, str]:
        return {step.id: step.origin for step in self.steps}

    @cached_property
    def _ocr_outcomes(self) -> dict[str, Outcome]:
        return judge(self.steps, self.ocr_answers, self.protocol) if self.ocr_answers else {}

    def rate(self, model: str, metric: str, steps: Sequence[Step]) -> Estimate | None:
        return self._rate(self._scores(model, metric, [step.id for step in steps]))

    def difference(self, earlier: str, later: str, metric: str, steps: Sequence[Step]) -> Estimate | None:
        """Step by step, over the steps that count for both models."""
        ids = [step.id for step in steps]
        return self._difference(self._scores(earlier, metric, ids), self._scores(later, metric, ids))

    def summary(self, model: str) -> dict[str, Any]:
        """A model's part of metrics.json."""
        named = {name: row for row in self.rows if (name := _summary_name(row))}
        floored = {name: row for name, row in named.items() if row.constant}
        made = self.predictions[model]
        return {
            **summarise(self.counted, self.outcomes[model], self.families, self.held_out),
            "intervals": {name: [found.low, found.high] for name, row in named.items() if (found := row.models[model])},
            "floors": {
                "constant": {name: row.constant[0] for name, row in floored.items() if row.constant},
                "blank": {name: row.blank[model] for name, row in floored.items()} if made.blank else None,
                "ocr": {name: row.ocr for name, row in floored.items()} if self.ocr_answers else None,
            },
            **task_summary(self.predictions, model),
            "protocol": self.protocol,
            "weights": made.weights,
        }

    def table(self) -> list[dict[str, object]]:
        """The rows of breakdown.csv."""
        return [
            {
                "by": row.by,
                "group": row.group,
                "metric": row.metric,
                "model": model,
                **vars(found),
                "constant_floor": row.constant[0] if row.constant and model in row.models else None,
                "blank_floor": row.blank.get(model),
                "ocr_floor": row.ocr if model in row.models else None,
                "constant_action": row.constant[1] if row.constant and model in row.models else None,
            }
            for row in self.rows
            for model, found in (row.models | row.differences).items()
            if found
        ]

    def _stored_rows(self, breakdown: Path) -> list[Row]:
        if not breakdown.exists():
            raise InputError(f"{breakdown} is missing; run `dvc repro`")
        groups = {group for (_, group), _ in self._slices()}
        lines: dict[tuple[str, str, str], dict[str, dict[str, str]]] = defaultdict(dict)
        with breakdown.open(encoding="utf-8", newline="") as file:
            for line in csv.DictReader(file):
                # An apostrophe was put before any name that a spreadsheet would take for a formula.
                group = line["group"] if line["group"] in groups else line["group"].removeprefix("'")
                lines[line["by"], group, line["metric"]][line["model"]] = line
        return [_stored_row(*key, own, list(self.predictions)) for key, own in lines.items()]

    def _scores(self, model: str, metric: str, ids: Sequence[str]) -> dict[str, bool]:
        outcomes = self.outcomes[model]
        return {name: outcomes[name][metric] for name in ids if metric in outcomes[name]}

    def _rate(self, scores: Mapping[str, bool]) -> Estimate | None:
        return estimate((self._clusters[name], score) for name, score in scores.items())

    def _difference(self, old: Mapping[str, bool], new: Mapping[str, bool]) -> Estimate | None:
        return estimate(((self._clusters[n], new[n] - old[n]) for n in new if n in old), is_difference=True)

    def _slices(self) -> Iterator[tuple[tuple[str, str], list[str]]]:
        """A trap's action and app are the recorded ones. Held-out families are only in the slices that name them."""
        recorded = {step.id: step for step in self.steps}
        apps = Counter(step.app for step in self.counted if step.is_recorded and step.app)
        commonest = {app for app, _ in apps.most_common(_MOST_APPS)}
        slices: dict[str, dict[str, list[str]]] = {
            by: defaultdict(list) for by in ("all", "family", "held_out", "source", "app", "action", "subsplit")
        }
        for step in self.counted:
            if step.family and step.family in self.held_out:
                keys = [("held_out", "all"), ("held_out", step.family)]
            else:
                origin = recorded[step.origin]
                keys = [("all", "all"), ("source", step.source), ("action", origin.action.name)]
                keys += [("app", origin.app)] if origin.app and origin.app in commonest else []
                keys += [("subsplit", name) for name in step.subsplits]
                keys += [("family", step.family)] if step.family else []
            for by, group in keys:
                slices[by][group].append(step.id)
        return (((by, group), groups[group]) for by, groups in slices.items() for group in sorted(groups))

    def _row(
        self,
        by: str,
        group: str,
        metric: str,
        ids: list[str],
        hits: Hits,
        blank: Mapping[str, Mapping[str, Outcome]],
    ) -> Row:
        scores = {model: self._scores(model, metric, ids) for model in self.predictions}
        models = {model: self._rate(own) for model, own in scores.items()}
        differences = {
            f"{later} - {earlier}": self._difference(old, new)
            for (earlier, old), (later, new) in combinations(scores.items(), 2)
        }
        counted = next(iter(scores.values())).keys()
        if metric not in _WITH_FLOORS or not counted:
            return Row(by, group, metric, models, differences, None, {})
        scored = [(action, right & counted) for action, right in hits]
        if metric == "paired_sr":
            scored = [(action, {n for n in right & counted if self._origins[n] in right}) for action, right in hits]
        best, right = max(scored, key=lambda each: len(each[1]))
        unseeing = {model: share(outcomes[name][metric] for name in counted) for model, outcomes in blank.items()}
        constant = len(right) / len(counted), best
        ocr = share(self._ocr_outcomes[name][metric] for name in counted) if self.ocr_answers else None
        return Row(by, group, metric, models, differences, constant, unseeing, ocr)


def _stored_row(by: str, group: str, metric: str, lines: Mapping[str, Mapping[str, str]], models: Sequence[str]) -> Row:
    """`lines` are by model or difference."""

    def found(name: str) -> Estimate | None:
        if not (line := lines.get(name)):
            return None
        return Estimate(float(line["value"]), float(line["low"]), float(line["high"]), int(line["steps"]))

    first = next(iter(lines.values()))
    changes = [f"{later} - {earlier}" for earlier, later in combinations(models, 2)]
    return Row(
        by,
        group,
        metric,
        {model: found(model) for model in models},
        {name: found(name) for name in changes},
        (float(first["constant_floor"]), first.get("constant_action", "")) if first["constant_floor"] else None,
        {model: float(line["blank_floor"]) for model, line in lines.items() if line["blank_floor"]},
        float(first["ocr_floor"]) if first["ocr_floor"] else None,
    )


def _summary_name(row: Row) -> str | None:
    """What metrics.json and the gate call it."""
    if row.by == "all":
        return row.metric
    if row.metric != "trap_sr" or row.by not in ("family", "held_out"):
        return None
    name = "trap_sr" if row.by == "family" else "held_out_sr"
    return name if row.group == "all" else f"{name}/{row.group}"
