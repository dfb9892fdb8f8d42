"""Picking the checkpoint that does best on the validation split."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from faithful_agent.config.training import Training
from faithful_agent.domain.chance import draw
from faithful_agent.domain.metrics import share
from faithful_agent.domain.steps import Step
from faithful_agent.domain.strict import matches
from faithful_agent.policy.agent import Agent
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.prompts import Observation
from faithful_agent.progress import say
from faithful_agent.store.screenshots import Screenshots


def snapshot(policy: Policy) -> dict[str, Tensor]:
    return {name: weight.detach().clone() for name, weight in policy.trainable().items()}


class Selection:
    """Validates at evenly spaced steps, the last among them. The score is the mean of trap, general and control SR."""

    def __init__(
        self, policy: Policy, steps: Sequence[Step], screenshots: Screenshots, settings: Training, last_step: int
    ) -> None:
        self._policy = policy
        # Sampling whole screens costs fewer vision passes than sampling steps.
        self._steps = sorted(steps, key=lambda step: draw("validation", step.screenshot))[: settings.validation_steps]
        self._observations = [Observation.of(step, screenshots) for step in self._steps]
        self._due = {-(-last_step * n // settings.validations) for n in range(1, settings.validations + 1)}
        self._best: dict[str, Tensor] = {}
        self._best_step = last_step
        self._best_score: float | None = None
        if not steps:
            say("There is no validation step, so the last checkpoint will be kept.")

    def validate(self, step: int) -> dict[str, float]:
        """The metrics after a training step; none unless a validation is due."""
        if step not in self._due or not self._steps:
            return {}
        answers = Agent(self._policy).answer(self._observations, "validate")
        outcomes = [(s.kind, matches(answer.action, s)) for s, answer in zip(self._steps, answers, strict=True)]
        rates = {
            f"{kind}_sr": rate
            for kind in ("trap", "general", "control")
            if (rate := share(right for of_kind, right in outcomes if of_kind == kind)) is not None
        }
        score = fmean(rates.values())
        say(f"validation at step {step}: " + ", ".join(f"{name} {rate:.2f}" for name, rate in rates.items()))
        if self._best_score is None or score >= self._best_score:
            self._best, self._best_step, self._best_score = snapshot(self._policy), step, score
        return {f"validation/{name}": value for name, value in {**rates, "score": score}.items()}

    @torch.no_grad()
    def restore_best(self) -> dict[str, float | None]:
        weights = self._policy.trainable()
        for name, best in self._best.items():
            weights[name].copy_(best)
        return {"step": self._best_step, "validation_score": self._best_score}
