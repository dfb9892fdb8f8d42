"""Scoring a policy on the validation split, by which a training picks its checkpoint."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from faithful_agent.core.matching import matches
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.training import Training
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine.agent import PolicyAgent, answer_steps
from faithful_agent.engine.policy import Policy

Verdicts = list[tuple[Step, bool]]  # whether each step was answered rightly


def validate(policy: Policy, steps: Sequence[Step], screenshots: Screenshots, settings: Training) -> Verdicts:
    # Sampling whole screens costs fewer vision passes than sampling steps.
    steps = sorted(steps, key=lambda step: draw("validation", step.screenshot))[: settings.validation_steps]
    answers = answer_steps(PolicyAgent(policy, settings.answer_batch_size), steps, screenshots, "validate")
    return [(step, matches(answers[step.id].action, step)) for step in steps]


def success_rates(verdicts: Verdicts) -> dict[str, float]:
    """Trap, general and control SR, and as `score` their mean. Nothing, if there are no steps."""
    rates = {
        f"{kind}_sr": fmean(own)
        for kind in ("trap", "general", "control")
        if (own := [is_right for step, is_right in verdicts if step.kind == kind])
    }
    return {**rates, "score": fmean(rates.values())} if rates else {}


def beats_start(rates: Mapping[str, float], start: Mapping[str, float], min_gain: float) -> bool:
    """The mean alone would trade traps for ordinary steps, and a gain of a step or two is mostly chance."""
    gain = round(rates["score"] - start["score"], 9)  # 0.3 - 0.28 falls just short of 0.02
    return gain >= min_gain and rates.get("trap_sr", 0) >= start.get("trap_sr", 0)
