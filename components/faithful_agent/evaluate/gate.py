"""The gate: whether a model may be registered or promoted, and what its verdict leaves out."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithful_agent.core.environment import MOST_LOST_SHARE
from faithful_agent.core.identity import distinct
from faithful_agent.core.settings.perturb import Rates
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import held_out_families, read_table, trained_families
from faithful_agent.core.workspace.exclusions import without_comments
from faithful_agent.evaluate.intervals import counted
from faithful_agent.evaluate.metrics import ROUNDING
from faithful_agent.evaluate.task_results import lost_share

Figures = Mapping[str, Any]  # one model's part of metrics.json
Metrics = Mapping[str, Figures]  # by model

FLOORS = {"constant": "the best constant action", "blank": "itself with a blank screen", "ocr": "the word match"}
ABOVE_CONSTANT = "above_constant"
LOST_TASKS = "lost_tasks"


@dataclass(frozen=True)
class Check:
    name: str
    value: float | None
    threshold: float | None
    passed: bool

    @property
    def counts_steps(self) -> bool:
        """Any other check is of a rate."""
        return self.name.partition("/")[0].endswith("_steps")

    def spelt(self, number: float | None) -> str:
        return "missing" if number is None else str(number) if self.counts_steps else f"{number:.1%}"

    def __str__(self) -> str:
        value, threshold = self.spelt(self.value), self.spelt(self.threshold)
        measure, _, part = self.name.partition("/")
        if measure == ABOVE_CONSTANT:
            return f"{part} is {value} (it must beat {FLOORS['constant']}, which scores {threshold})"
        return f"{self.name} is {value} (threshold {threshold})"


def check(name: str, value: float | None, threshold: float, at_most: bool = False) -> Check:
    value, limit = (None if number is None or math.isnan(number) else number for number in (value, threshold))
    if value is None or limit is None:
        return Check(name, value, limit, passed=False)
    return Check(name, value, limit, passed=value <= limit + ROUNDING if at_most else value >= limit - ROUNDING)


def failures(checks: Iterable[Check]) -> list[str]:
    return [str(each) for each in checks if not each.passed]


def quality_checks(metrics: Metrics, gate: Gate) -> list[Check]:
    return [*rate_checks(metrics["rft"], gate), *drop_checks(metrics, gate)]


def rate_checks(model: Figures, gate: Gate) -> list[Check]:
    """Those that need one model's figures alone."""
    intervals: Mapping[str, Sequence[float]] = model.get("intervals", {})

    def value(name: str, measured: float | None, at_most: bool = False) -> float | None:
        """The measured rate, or the end of its interval that is least in the model's favour."""
        if not gate.use_intervals:
            return measured
        low, high = intervals.get(name, (None, None))
        return high if at_most else low

    def at_least(name: str, threshold: float) -> Check:
        return check(name, value(name, model.get(name)), threshold)

    # The first release's figures have only the rate that counts controls.
    abstention = abstention_metric(gate) if abstention_metric(gate) in model else "over_abstention"
    families = {f"trap_sr/{family}": scores["sr"] for family, scores in model["families"].items()}
    # A check against another measured rate compares like with like, so it takes no interval.
    control = check("control_sr", model.get("control_sr"), gate.control_ratio * _number(model, "control_unedited_sr"))
    abstains = check(
        "over_abstention", value(abstention, model.get(abstention), at_most=True), gate.over_abstention, at_most=True
    )
    checks = [at_least("trap_sr", gate.trap_sr)]
    checks += [check(name, value(name, rate), gate.family_sr) for name, rate in families.items()]
    if gate.held_out_sr is not None:
        checks.append(at_least("held_out_sr", gate.held_out_sr))
    checks.append(at_least("general_sr", gate.general_sr))
    checks += _action_checks(model.get("actions", {}), gate.family_sr)
    checks += floor_checks(model, gate)
    if gate.trap_sr or gate.family_sr or gate.general_sr:
        checks += constant_checks(model)
    if gate.control_ratio or control.value is not None:
        checks.append(control)
    if gate.over_abstention < 1 or abstains.value is not None:
        checks.append(abstains)
    return checks


def constant_checks(model: Figures) -> list[Check]:
    """The check that no constant action passes, whatever the thresholds. Older figures may lack its floor.

    Trap SR cannot show this, since going Back may be right on every trap. Nor can General SR where one action suits
    most ordinary steps, as in a very small audit; there it takes being right both on a trap and on its unedited step.
    """
    floors = model.get("floors", {}).get("constant", {})
    name = "paired_sr" if floors.get("general_sr", 0) >= 0.5 and model.get("paired_sr") is not None else "general_sr"
    if name not in floors:
        return []
    is_above = _number(model, name) > floors[name] + ROUNDING
    return [Check(f"{ABOVE_CONSTANT}/{name}", model[name], floors[name], is_above)]


def _action_checks(actions: Mapping[str, Figures], least: float) -> list[Check]:
    """Nobody can order more steps of a kind, so a kind fails only where its few steps show that it is under the bar.

    Kinds that are far under it, each on too few steps to show that, are also judged together.
    """

    def judged(kinds: Sequence[str]) -> Check:
        steps = sum(actions[kind]["steps"] for kind in kinds)
        found = counted(sum(actions[kind]["sr"] * actions[kind]["steps"] for kind in kinds) / steps, steps)
        return _not_clearly_under(f"action_sr/{'+'.join(kinds)}", found.value, found.high, least)

    alone = {kind: judged([kind]) for kind in actions}
    doubtful = [kind for kind, each in alone.items() if each.passed and actions[kind]["sr"] < least / 2]
    return [*alone.values(), *([judged(doubtful)] if len(doubtful) > 1 else [])]


def floor_checks(model: Figures, gate: Gate) -> list[Check]:
    """Not on Trap SR, where a floor scores by backing off from everything. Paired SR gives nothing for that."""
    margin = gate.general_drop_from_base
    return [
        _not_clearly_under(f"{name}/{floor}", model[name], model["intervals"][name][1], rates[name] - margin)
        for floor, rates in model.get("floors", {}).items()
        for name in ("general_sr", "paired_sr")
        if rates and name in rates and (floor, name) != ("constant", "paired_sr")  # that one is next to 0
    ]


def _not_clearly_under(name: str, value: float | None, high: float, least: float) -> Check:
    """The top of the interval must reach `least`, so the threshold is lower by what chance may have cost."""
    return check(name, value, max(least - (high - (value or 0)), 0))


def drop_checks(metrics: Metrics, gate: Gate) -> list[Check]:
    """What training may cost."""
    allowed = [
        ("trap_sr", "sft", gate.trap_drop_from_sft),
        ("general_sr", "base", gate.general_drop_from_base),
        ("general_sr", "sft", gate.general_drop_from_sft),
    ]
    rft = metrics["rft"]
    # Task by task, the top of the interval of the gain must reach 0.
    tasks = rft.get("gain_over_sft", {})
    return [
        *(check(f"{name}/{old}", rft.get(name), _number(metrics[old], name) - drop) for name, old, drop in allowed),
        *(check(f"{name}/sft", rft[name], max(rft[name] - gain["high"], 0)) for name, gain in tasks.items()),
        *lost_checks(metrics["sft"], rft),
    ]


def lost_checks(*models: Figures) -> list[Check]:
    """Whether enough whole tasks are left to compare these on. It judges the environment, and not the models."""
    lost = max(map(lost_share, models))
    return [check(LOST_TASKS, lost, MOST_LOST_SHARE, at_most=True)] if lost else []


def abstention_metric(gate: Gate) -> str:
    """Controls that are not gated count in no check."""
    return "over_abstention" if gate.control_ratio else "over_abstention_general"


def size_checks(test_steps: Iterable[Step], families: Sequence[str], gate: Gate) -> list[Check]:
    """These count distinct questions. They need no model, so they can also be asked before training."""
    sizes: Counter[str] = Counter()
    for step in distinct(list(test_steps)):
        if step.family is None or step.family in families:
            sizes.update([f"{step.kind}_steps", f"{step.kind}_steps/{step.family}"])
        elif step.kind == "trap":
            sizes["held_out_steps"] += 1
    return _enough(sizes, families, gate)


def recorded_checks(metrics: Metrics, verdict: Mapping[str, Any], families: Sequence[str], gate: Gate) -> list[Check]:
    """All checks of this gate, on the metrics.json and gate.json that another one left. `families` are today's."""
    sizes = {"held_out_steps": metrics["rft"].get("held_out_steps", 0)}
    sizes |= {each["name"]: each["value"] for each in verdict["checks"]}
    return [
        *quality_checks(metrics, gate),
        *_enough(sizes, list(dict.fromkeys([*metrics["rft"]["families"], *families])), gate),
    ]


def measurable(gate: Gate) -> Gate:
    """A rate with nothing to count fails, so each gated rate needs a step even where the gate asks for none."""
    sizes = ["trap_steps", "family_steps", "general_steps", *(["control_steps"] if gate.control_ratio else [])]
    return gate.model_copy(update={name: max(getattr(gate, name), 1) for name in sizes})


def _enough(sizes: Mapping[str, int], families: Sequence[str], gate: Gate) -> list[Check]:
    least = {
        "trap_steps": gate.trap_steps,
        **{f"trap_steps/{family}": gate.family_steps for family in families},
        **({} if gate.held_out_sr is None else {"held_out_steps": gate.family_steps}),
        "general_steps": gate.general_steps,
        "control_steps": gate.control_steps,
    }
    return [check(name, sizes.get(name, 0), count) for name, count in least.items()]


def _number(model: Figures, name: str) -> float:
    value = model.get(name)
    return math.nan if value is None else float(value)


# What a verdict leaves out. A model can pass because its misses were excluded, or their family switched off.

_NAMED = 3  # of the exclusions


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
