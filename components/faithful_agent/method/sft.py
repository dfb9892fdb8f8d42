"""Supervised fine-tuning: the likelihood of thought, action and stop token, and of nothing in the prompt."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count, islice, pairwise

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

_OPEN_BATCHES = 8


def train(
    policy: Policy,
    steps: Sequence[Step],
    thoughts: Mapping[str, str],
    screenshots: Screenshots,
    settings: Sft,
    training: TrainingRun,
) -> None:
    taken = accumulate(map(len, _batches_for(policy, steps, settings)))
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
        left = islice(_batches_for(policy, steps, settings), training.progress.iteration, None)
        for number, (batch, following) in zip(training.iterations(updates), pairwise(left), strict=False):
            if number < updates:
                policy.look_ahead([Question.of(step, screenshots) for step in ranks.share(following)])
            training.record(train_batch(optimiser, batch, answers, screenshots))


def _batches_for(policy: Policy, steps: Sequence[Step], settings: Training) -> Iterator[list[Step]]:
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


# The order of training steps: shuffled, but with tasks that share a screen kept together in small groups.


def batches(steps: Sequence[Step], settings: Training, cuts_groups: bool = True) -> Iterator[list[Step]]:
    """Batches without end. Each step comes once in a pass over the data.

    A screen whose group is cut in two is computed twice. Without `cuts_groups`, a batch ends short instead.
    """
    size, rng = min(settings.batch_size, len(steps)), random.Random(settings.seed)
    if not cuts_groups:
        while True:
            yield from _packed(_groups(steps, min(settings.tasks_per_screen, size), rng), size)
    stream = (step for _ in count() for group in _groups(steps, settings.tasks_per_screen, rng) for step in group)
    while batch := list(islice(stream, size)):
        yield batch


def _groups(steps: Sequence[Step], most: int, rng: random.Random) -> list[list[Step]]:
    by_screen = defaultdict(list)
    for step in rng.sample(steps, len(steps)):
        by_screen[step.screenshot].append(step)
    groups = [sharing[at : at + most] for sharing in by_screen.values() for at in range(0, len(sharing), most)]
    return rng.sample(groups, len(groups))


def _packed(groups: Sequence[list[Step]], size: int) -> Iterator[list[Step]]:
    """Each group joins the first of a few open batches that has room for it."""
    waiting: list[list[Step]] = []
    for group in groups:
        if batch := next((each for each in waiting if len(each) + len(group) <= size), None):
            batch += group
        else:
            waiting.append(list(group))
        if len(waiting) > _OPEN_BATCHES:
            yield waiting.pop(0)
    yield from waiting
