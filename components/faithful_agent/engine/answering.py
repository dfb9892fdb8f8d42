"""Answers to many steps, the work spread over a job's processes."""

from collections.abc import Sequence

from faithful_agent.domain.answers import Answer
from faithful_agent.domain.steps import Step
from faithful_agent.engine import ranks
from faithful_agent.policy.agent import Agent
from faithful_agent.policy.observation import Observation
from faithful_agent.store.screenshots import Screenshots


def answer_steps(agent: Agent, steps: Sequence[Step], screenshots: Screenshots, title: str) -> dict[str, Answer]:
    """By step id, in the order of `steps`, on every process."""
    by_screen = sorted(steps, key=lambda step: step.screenshot)
    mine = agent.answer([Observation.of(step, screenshots) for step in ranks.share(by_screen)], title)
    answers = {step.id: answer for step, answer in zip(by_screen, ranks.joined(mine), strict=True)}
    return {step.id: answers[step.id] for step in steps}
