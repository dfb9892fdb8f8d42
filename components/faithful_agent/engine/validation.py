"""Scoring a policy on the validation split, by which a training picks its checkpoint."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from faithful_agent.core.identity import distinct
from faithful_agent.core.matching import matches
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.training import Training
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine.agent import PolicyAgent, answer_steps
from faithful_agent.engine.policy import Policy

Verdicts = list[tuple[Step, bool]]  # whether each step was answered rightly

_FULL_WEIGHT = 20  # steps


def validate(policy: Policy, steps: Sequence[Step], screenshots: Screenshots, settings: Training) -> Verdicts:
    steps = stratified(steps, settings.validation_steps)
    answers = answer_steps(PolicyAgent(policy, settings.answer_batch_size), steps, screenshots, "validate")
    return [(step, matches(answers[step.id].action, step)) for step in steps]


def stratified(steps: Sequence[Step], most: int) -> list[Step]:
    """Distinct questions from every family of traps, every kind of ordinary action, and the controls.

    Each group gives one, and then more by the square root of its size, so a rare one is heard and does not rule.
    All take their screens in one order, since each screen costs a vision pass.
    """

    def by_screen(step: Step) -> float:
        return draw("validation", step.screenshot)

    groups: dict[str, dict[str | None, list[Step]]] = {"trap": {}, "general": {}, "control": {}}
    for step in sorted(distinct(steps), key=by_screen):
        name = {"trap": step.family, "general": step.action.name, "control": None}[step.kind]
        groups[step.kind].setdefault(name, []).append(step)
    turns = [
        (taken / math.sqrt(len(group)), rank, step)  # by `rank` the kinds take turns where not every group gets one
        for own in groups.values()
        for rank, group in enumerate(sorted(own.values(), key=len, reverse=True))
        for taken, step in enumerate(group)
    ]
    return sorted((step for *_, step in sorted(turns, key=lambda turn: turn[:2])[:most]), key=by_screen)


def success_rates(verdicts: Verdicts) -> dict[str, float]:
    """Trap, general and control SR, and a `score`. Nothing, if there are no steps.

    Traps make half of the score, and all other steps together the other half. A handful of steps weighs less.
    """

    def marks(*kinds: str) -> list[bool]:
        return [is_right for step, is_right in verdicts if step.kind in kinds]

    rates = {f"{kind}_sr": fmean(own) for kind in ("trap", "general", "control") if (own := marks(kind))}
    halves = [own for own in (marks("trap"), marks("general", "control")) if own]
    weights = [min(len(own), _FULL_WEIGHT) for own in halves]
    return {**rates, "score": fmean([fmean(own) for own in halves], weights)} if halves else {}


def beats_start(rates: Mapping[str, float], start: Mapping[str, float], min_gain: float) -> bool:
    """The score alone would trade traps for ordinary steps, and a gain of a step or two is mostly chance.

    Without a trap to validate on, nothing shows that no trap was lost, so only a gain in whole tasks counts.
    """
    gain = round(rates["score"] - start["score"], 9)  # 0.3 - 0.28 falls just short of 0.02
    if "trap_sr" not in rates:
        return gain >= min_gain and "whole_tasks" in rates
    return gain >= min_gain and rates["trap_sr"] >= start["trap_sr"]
