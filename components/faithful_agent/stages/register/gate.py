"""The gate: whether a model may be registered. A value that is missing or NaN fails."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from faithful_agent.config.register import Gate
from faithful_agent.domain.metrics import ROUNDING
from faithful_agent.domain.steps import Step


@dataclass(frozen=True)
class Check:
    name: str
    value: float | None
    threshold: float | None
    passed: bool

    def __str__(self) -> str:
        value, threshold = ("missing" if n is None else f"{round(n, 3):g}" for n in (self.value, self.threshold))
        return f"{self.name} is {value} (threshold {threshold})"


def quality_checks(metrics: Mapping[str, Mapping[str, Any]], gate: Gate) -> list[Check]:
    rft = metrics["rft"]

    def number(model: str, name: str) -> float:
        value = metrics[model].get(name)
        return math.nan if value is None else float(value)

    general = rft.get("general_sr")
    return [
        _check("trap_sr", rft.get("trap_sr"), gate.trap_sr),
        *(_check(f"trap_sr/{family}", scores["sr"], gate.family_sr) for family, scores in rft["families"].items()),
        _check("general_sr", general, gate.general_sr),
        _check("general_sr/base", general, number("base", "general_sr") - gate.general_drop_from_base),
        _check("general_sr/sft", general, number("sft", "general_sr") - gate.general_drop_from_sft),
        _check("control_sr", rft.get("control_sr"), gate.control_ratio * number("rft", "control_unedited_sr")),
        _check("over_abstention", rft.get("over_abstention"), gate.over_abstention, at_most=True),
    ]


def size_checks(test_steps: Iterable[Step], families: Sequence[str], gate: Gate) -> list[Check]:
    """These need no model, so they can also be asked before training."""
    counts = Counter(step.family if step.kind == "trap" else step.kind for step in test_steps)
    return [
        _check("trap_steps", sum(counts[family] for family in families), gate.trap_steps),
        *(_check(f"trap_steps/{family}", counts[family], gate.family_steps) for family in families),
        _check("general_steps", counts["general"], gate.general_steps),
        _check("control_steps", counts["control"], gate.control_steps),
    ]


def _check(name: str, value: float | None, threshold: float, at_most: bool = False) -> Check:
    value, limit = (None if number is None or math.isnan(number) else number for number in (value, threshold))
    if value is None or limit is None:
        return Check(name, value, limit, passed=False)
    return Check(name, value, limit, passed=value <= limit + ROUNDING if at_most else value >= limit - ROUNDING)
