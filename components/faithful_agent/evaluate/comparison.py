"""Two agents, or a version and the champion, step by step on the steps that both have answered."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.evaluate.gate import abstention_metric
from faithful_agent.evaluate.intervals import Estimate, marks_of, question_of
from faithful_agent.evaluate.metrics import ROUNDING
from faithful_agent.evaluate.results import Results

_COLLAPSE = 0.2  # where a family's traps lie in few episodes, no interval rules out chance


@dataclass(frozen=True)
class Difference:
    name: str
    version: float
    champion: float
    change: Estimate  # the version's rate less the champion's
    is_worse: bool

    def __str__(self) -> str:
        value, low, high = (f"{100 * each:+.1f}" for each in (self.change.value, self.change.low, self.change.high))
        interval = f"{value} points, 95% interval {low} to {high}"
        return f"{self.name} is {self.version:.1%} against {self.champion:.1%} ({interval}; {self.change.steps} steps)"


def current_steps(datasets: Sequence[Path]) -> list[Step]:
    """The test steps, less traps whose recorded step is gone, as it is where only ingest has run since a change."""
    steps = list(read_steps(*datasets, split="test"))
    recorded = {step.id for step in steps}
    return [step for step in steps if step.origin in recorded]


def key_of(step: Step) -> str:
    """By this, an answer that was given in one audit or run finds its step in another, whatever its id is there."""
    return f"{question_of(step)}/{step.kind}/{step.family or ''}"


def unlearnt(steps: Sequence[Step], learnt: Set[str]) -> list[Step]:
    """Without the recorded steps that have one of these marks, and without what was made from them."""
    known = {step.id for step in steps if step.kind == "general" and not learnt.isdisjoint(marks_of(step))}
    return [step for step in steps if step.origin not in known]


def differences(results: Results, gate: Gate, margin: float) -> list[Difference]:
    """`results` holds the predictions of "champion" and then of "version".

    Trailing by more than the margin makes a version worse on a headline rate. A family has few steps, so there, and on
    the held-out traps, the paired interval must also rule out chance, unless the loss is very large.
    """
    decisive = {"trap_sr", "general_sr", abstention_metric(gate), *(["control_sr"] if gate.control_ratio else [])}
    found = []
    for row in results.rows:
        ours, theirs, change = row.models["version"], row.models["champion"], row.differences["version - champion"]
        if not (ours and theirs and change):
            continue
        trails = (change.value if row.metric == abstention_metric(gate) else -change.value) > margin + ROUNDING
        if row.by == "all" and row.metric in {*decisive, "control_sr"}:
            name = "over_abstention" if row.metric == abstention_metric(gate) else row.metric
            found.append(Difference(name, ours.value, theirs.value, change, trails and row.metric in decisive))
        elif row.by in ("family", "held_out") and row.metric == "trap_sr":
            name = f"{'trap_sr' if row.by == 'family' else 'held_out_sr'}/{row.group}".removesuffix("/all")
            collapses = -change.value > _COLLAPSE + ROUNDING and change.steps >= gate.family_steps
            found.append(Difference(name, ours.value, theirs.value, change, trails and (change.high < 0 or collapses)))
    return found


# Two agents on the steps that both have answered: how each rate differs, and which steps changed.

Keyed = Mapping[str, ParsedAnswer]  # by `key_of` a step

A, B = "A", "B"
_SUCCESSES = ("paired_sr", "general_sr", "control_sr", "held_back")
_MISTAKES = ("blind_action", "over_abstention", "unparseable")


def keyed(steps: Sequence[Step], answers: Mapping[str, ParsedAnswer]) -> dict[str, ParsedAnswer]:
    """From answers by step id."""
    return {key_of(step): answers[step.id] for step in steps if step.id in answers}


@dataclass(frozen=True)
class Change:
    a: float
    b: float
    difference: Estimate  # B less A, over the steps that count for both
    reading: Literal["better", "worse", "unclear", "the same"]


@dataclass(frozen=True)
class Pairing:
    results: Results  # of A and B

    @classmethod
    def of(cls, test: Results, a: Keyed, b: Keyed) -> Self:
        """`test` gives the steps, their families and the protocol. A trap counts only with its unedited step."""
        keys = {step.id: key for step in test.steps if (key := key_of(step)) in a and key in b}
        steps = [step for step in test.steps if step.id in keys and step.origin in keys]
        made = {
            name: Predictions(None, {step.id: given[keys[step.id]] for step in steps}, {}, [])
            for name, given in ((A, a), (B, b))
        }
        return cls(replace(test, steps=steps, predictions=made, ocr_answers={}))

    @cached_property
    def changes(self) -> dict[str, Change]:
        """By the names in metrics.json. A rate with nothing to count is left out."""
        steps = self.results.counted
        seen = [step for step in steps if step.family not in self.results.held_out]

        def traps(name: str, families: Sequence[str]) -> dict[str, Change | None]:
            groups = {name: families, **{f"{name}/{family}": [family] for family in families}}
            return {
                key: self._change("trap_sr", [step for step in steps if step.family in group])
                for key, group in groups.items()
            }

        found = traps("trap_sr", self.results.families) | traps("held_out_sr", self.results.held_out)
        found |= {metric: self._change(metric, seen) for metric in (*_SUCCESSES, *_MISTAKES)}
        return {name: change for name, change in found.items() if change}

    @property
    def mended(self) -> list[Step]:
        return self._right_for(B, not_for=A)

    @property
    def broken(self) -> list[Step]:
        return self._right_for(A, not_for=B)

    def _right_for(self, model: str, not_for: str) -> list[Step]:
        ours, theirs = self.results.outcomes[model], self.results.outcomes[not_for]
        return [step for step in self.results.counted if ours[step.id]["sr"] and not theirs[step.id]["sr"]]

    def _change(self, metric: str, steps: Sequence[Step]) -> Change | None:
        """Both rates are over the steps of the difference, so that they subtract to it."""
        steps = [step for step in steps if all(metric in each[step.id] for each in self.results.outcomes.values())]
        a, b = (self.results.rate(model, metric, steps) for model in (A, B))
        if not (a and b and (difference := self.results.difference(A, B, metric, steps))):
            return None
        if difference.low <= 0 <= difference.high:
            return Change(a.value, b.value, difference, "unclear" if difference.value else "the same")
        is_better = (difference.value > 0) != (metric in _MISTAKES)
        return Change(a.value, b.value, difference, "better" if is_better else "worse")
