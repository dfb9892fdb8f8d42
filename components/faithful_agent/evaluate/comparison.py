"""Two agents, or a version and the champion, step by step on the steps that both have answered."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.errors import TransientError
from faithful_agent.core.identity import key_of, marks_of
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.evaluate.gate import Figures, abstention_metric, failures, lost_checks
from faithful_agent.evaluate.intervals import Estimate, counted
from faithful_agent.evaluate.metrics import ROUNDING, by_action
from faithful_agent.evaluate.results import Results
from faithful_agent.evaluate.task_results import RATES, paired, task_summary

Keyed = Mapping[str, ParsedAnswer]  # by `key_of` a step

A, B = "A", "B"
_SUCCESSES = ("paired_sr", "general_sr", "control_sr", "held_back")
_MISTAKES = ("blind_action", "over_abstention", "unparseable")
_COLLAPSE = 0.2  # where a group's steps lie in few episodes, no interval rules out chance
_RARE = 20  # a kind of action with fewer steps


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
        count = f"{self.change.steps} {'tasks' if self.name in RATES else 'steps'}"
        return f"{self.name} is {self.version:.1%} against {self.champion:.1%} ({interval}; {count})"


def current_steps(datasets: Sequence[Path]) -> list[Step]:
    """The test steps, less traps whose recorded step is gone, as it is where only ingest has run since a change."""
    steps = list(read_steps(*datasets, split="test"))
    recorded = {step.id for step in steps}
    return [step for step in steps if step.origin in recorded]


def unlearnt(steps: Sequence[Step], learnt: Set[str]) -> list[Step]:
    """Without the recorded steps that have one of these marks, and without what was made from them."""
    known = {step.id for step in steps if step.is_recorded and not learnt.isdisjoint(marks_of(step))}
    return [step for step in steps if step.origin not in known]


def differences(results: Results, gate: Gate, margin: float) -> list[Difference]:
    """`results` holds the predictions of "champion" and then of "version".

    Trailing by more than the margin makes a version worse on a headline rate. A family or a kind of action has few
    steps, so there the paired interval must also rule out chance, unless the loss is very large.
    """

    def compared(name: str, metric: str, steps: Sequence[Step], enough: int | None = None) -> Iterator[Difference]:
        """`enough` is for a group: from so many steps on, a very large loss needs no interval."""
        ours, theirs = (results.rate(model, metric, steps) for model in ("version", "champion"))
        if ours and theirs and (change := results.difference("champion", "version", metric, steps)):
            loss = change.value if name == "over_abstention" else -change.value
            is_sure = enough is None or change.high < 0 or (loss > _COLLAPSE + ROUNDING and change.steps >= enough)
            is_gated = name != "control_sr" or gate.control_ratio > 0
            yield Difference(name, ours.value, theirs.value, change, loss > margin + ROUNDING and is_sure and is_gated)

    seen = results.not_held_out
    found = [each for name in ("trap_sr", "general_sr", "control_sr") for each in compared(name, name, seen)]
    found += compared("over_abstention", abstention_metric(gate), seen)
    for name, traps in _by_family(results).items():
        if name != "trap_sr":
            found += compared(name, "trap_sr", traps, gate.family_steps)
    kinds = by_action(seen)
    if len(rare := [kind for kind, steps in kinds.items() if len(steps) < _RARE]) > 1:
        kinds["+".join(rare)] = [step for kind in rare for step in kinds[kind]]
    if len(kinds) > 1:
        for kind, steps in kinds.items():
            found += compared(f"action_sr/{kind}", "general_sr", steps, _RARE)
    return [*found, *_task_differences(results.predictions, margin)]


def _task_differences(made: Mapping[str, Predictions], margin: float) -> Iterator[Difference]:
    if failed := failures(lost_checks(task_summary(made, "champion"), task_summary(made, "version"))):
        raise TransientError(
            f"the environment lost too many whole tasks to compare the two on: {failed[0]}. Mend it, and promote again"
        )
    for name, (rate, change) in paired(made["champion"].tasks, made["version"].tasks).items():
        is_worse = change.high < 0 and -change.value > margin + ROUNDING
        yield Difference(name, rate, rate - change.value, change, is_worse)


def clear_losses(ours: Figures, theirs: Figures, margin: float, with_controls: bool) -> list[str]:
    """By the figures of two registrations. Their test steps may differ, so the two intervals must lie apart."""
    mine, other = _recorded_rates(ours, with_controls), _recorded_rates(theirs, with_controls)
    return [
        f"{name} is {own.value:.1%} against {best.value:.1%}"
        for name, own in mine.items()
        if (best := other.get(name)) and own.high < best.low and best.value - own.value > margin + ROUNDING
    ]


def _recorded_rates(model: Figures, with_controls: bool) -> dict[str, Estimate]:
    kinds = ("trap", "general", "control") if with_controls else ("trap", "general")
    rates = {f"{kind}_sr": (model[f"{kind}_sr"], model[f"{kind}_steps"]) for kind in kinds}
    for key, name in (("families", "trap_sr"), ("held_out", "held_out_sr"), ("actions", "action_sr")):
        rates |= {f"{name}/{group}": (each["sr"], each["steps"]) for group, each in model.get(key, {}).items()}
    return {name: counted(rate, steps) for name, (rate, steps) in rates.items() if steps}


def _by_family(results: Results) -> dict[str, list[Step]]:
    """By the names in metrics.json: the trained families together and each alone, then the same for those held out."""
    groups: dict[str, Sequence[str]] = {}
    for name, families in (("trap_sr", results.families), ("held_out_sr", results.held_out)):
        groups |= {name: families, **{f"{name}/{family}": [family] for family in families}}
    return {name: [step for step in results.counted if step.family in group] for name, group in groups.items()}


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
        seen = self.results.not_held_out
        found = {name: self._change("trap_sr", steps) for name, steps in _by_family(self.results).items()}
        for metric in (*_SUCCESSES, *_MISTAKES):
            found[metric] = self._change(metric, seen)
            if metric == "general_sr" and len(kinds := by_action(seen)) > 1:
                found |= {f"action_sr/{kind}": self._change(metric, group) for kind, group in kinds.items()}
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
