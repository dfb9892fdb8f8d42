"""Supervised fine-tuning: the likelihood of thought, action and stop token, and of nothing in the prompt."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise

from faithful_agent.core.agent import Question
from faithful_agent.core.progress import say
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.settings.training import Training
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine import ranks
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.scoring import Completion
from faithful_agent.engine.training import TrainingRun
from faithful_agent.method.batches import batches


def train(
    policy: Policy,
    steps: Sequence[Step],
    thoughts: Mapping[str, str],
    screenshots: Screenshots,
    settings: Sft,
    training: TrainingRun,
) -> None:
    updates = math.ceil(settings.epochs * len(steps) / min(settings.batch_size, len(steps)))
    imitate(policy, steps, thoughts, screenshots, settings, updates, training)


def imitate(
    policy: Policy,
    steps: Sequence[Step],
    thoughts: Mapping[str, str],
    screenshots: Screenshots,
    settings: Training,
    updates: int,
    training: TrainingRun,
) -> None:
    answers = {step.id: policy.answer_ids(thoughts[step.id], step.action, step.size) for step in steps}
    if too_long := sum(len(ids) > policy.settings.max_answer_tokens for ids in answers.values()):
        say(f"{too_long} of {len(steps)} answers are longer than model.max_answer_tokens, and would be cut off in use.")
    with training.optimising(policy, updates) as optimiser:
        training.validate_start()
        left = islice(batches(steps, settings), training.progress.iteration, None)
        for number, (batch, following) in zip(training.iterations(updates), pairwise(left), strict=False):
            if number < updates:
                policy.look_ahead([Question.of(step, screenshots) for step in ranks.share(following)])
            training.record(train_batch(optimiser, batch, answers, screenshots))


def train_batch(
    optimiser: Optimiser, batch: Sequence[Step], answers: Mapping[str, tuple[int, ...]], screenshots: Screenshots
) -> dict[str, float]:
    mine = ranks.share(batch)
    prompts = optimiser.policy.prompts([Question.of(step, screenshots) for step in mine])
    completions = [Completion(prompt, answers[step.id]) for prompt, step in zip(prompts, mine, strict=True)]
    tokens = sum(len(answers[step.id]) for step in batch)  # of all processes
    return optimiser.update(completions, lambda _, log_probs: {"loss": -log_probs.sum() / tokens})
