"""Supervised fine-tuning: the likelihood of thought, action and stop token, and of nothing in the prompt."""

import math
from collections.abc import Mapping, Sequence

from faithful_agent.config.sft import Sft
from faithful_agent.domain.steps import Step
from faithful_agent.engine import ranks
from faithful_agent.engine.course import Course
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.policy.observation import Observation
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.scoring import Completion
from faithful_agent.progress import say
from faithful_agent.store.screenshots import Screenshots


def train(
    policy: Policy,
    steps: Sequence[Step],
    thoughts: Mapping[str, str],
    screenshots: Screenshots,
    settings: Sft,
    course: Course,
) -> None:
    updates = math.ceil(settings.epochs * len(steps) / min(settings.batch_size, len(steps)))
    imitate(policy, steps, thoughts, screenshots, updates, course)


def imitate(
    policy: Policy,
    steps: Sequence[Step],
    thoughts: Mapping[str, str],
    screenshots: Screenshots,
    updates: int,
    course: Course,
) -> None:
    answers = {step.id: policy.answer_ids(thoughts[step.id], step.action, step.size) for step in steps}
    if too_long := sum(len(ids) > policy.settings.max_answer_tokens for ids in answers.values()):
        say(f"{too_long} of {len(steps)} answers are longer than model.max_answer_tokens, and would be cut off in use.")
    with course.training(policy, updates) as optimiser:
        for _, batch in course.batches(steps, updates):
            course.record(train_step(optimiser, batch, answers, screenshots))


def train_step(
    optimiser: Optimiser, batch: Sequence[Step], answers: Mapping[str, tuple[int, ...]], screenshots: Screenshots
) -> dict[str, float]:
    mine = ranks.share(batch)
    prompts = optimiser.policy.prompts([Observation.of(step, screenshots) for step in mine])
    completions = [Completion(prompt, answers[step.id]) for prompt, step in zip(prompts, mine, strict=True)]
    tokens = sum(len(answers[step.id]) for step in batch)  # of all processes
    return optimiser.update(completions, lambda _, log_probs: {"loss": -log_probs.sum() / tokens})
