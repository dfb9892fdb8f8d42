"""Supervised fine-tuning: the likelihood of thought, action and stop token, and of nothing in the prompt."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice, pairwise

from faithful_agent.core.agent import Question
from faithful_agent.core.claims import taught_action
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
    taken = accumulate(map(len, _batches(policy, steps, settings)))
    updates = next(number for number, seen in enumerate(taken, 1) if seen >= settings.epochs * len(steps))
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
    told = ((step, thoughts[step.id]) for step in steps)
    answers = {step.id: policy.answer_ids(text, taught_action(step, text), step.size) for step, text in told}
    if too_long := sum(len(ids) > policy.settings.max_answer_tokens for ids in answers.values()):
        say(f"{too_long} of {len(steps)} answers are longer than model.max_answer_tokens, and would be cut off in use.")
    with training.optimising(policy, updates) as optimiser:
        training.validate_start()
        left = islice(_batches(policy, steps, settings), training.progress.iteration, None)
        for number, (batch, following) in zip(training.iterations(updates), pairwise(left), strict=False):
            if number < updates:
                policy.look_ahead([Question.of(step, screenshots) for step in ranks.share(following)])
            training.record(train_batch(optimiser, batch, answers, screenshots))


def _batches(policy: Policy, steps: Sequence[Step], settings: Training) -> Iterator[list[Step]]:
    """A screen's list costs as much as eight of its tasks, so it is not computed twice to fill a batch."""
    return batches(steps, settings, cuts_groups=not policy.settings.elements)


def train_batch(
    optimiser: Optimiser, batch: Sequence[Step], answers: Mapping[str, tuple[int, ...]], screenshots: Screenshots
) -> dict[str, float]:
    mine = ranks.share(batch)
    prompts = optimiser.policy.prompts([Question.of(step, screenshots) for step in mine])
    completions = [Completion(prompt, answers[step.id]) for prompt, step in zip(prompts, mine, strict=True)]
    tokens = sum(len(answers[step.id]) for step in batch)  # of all processes
    return optimiser.update(completions, lambda _, log_probs: {"loss": -log_probs.sum() / tokens})
