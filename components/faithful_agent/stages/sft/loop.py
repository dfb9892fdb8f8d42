"""Supervised fine-tuning: the likelihood of thought, action and stop token, and of nothing in the prompt."""

import math
from collections.abc import Mapping, Sequence

import torch

from faithful_agent.config.sft import Sft
from faithful_agent.domain.steps import Step
from faithful_agent.engine.batches import batches
from faithful_agent.engine.curve import Log
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.selection import Selection
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.prompts import Observation
from faithful_agent.policy.scoring import Completion, micro_batches, score
from faithful_agent.progress import say, track
from faithful_agent.store.screenshots import Screenshots


def train(
    policy: Policy,
    steps: Sequence[Step],
    thoughts: Mapping[str, str],
    validation: Sequence[Step],
    screenshots: Screenshots,
    settings: Sft,
    log: Log,
) -> dict[str, float | None]:
    """Train in place, and leave the policy at its best checkpoint."""
    answers = {step.id: policy.answer_ids(thoughts[step.id], step.action, step.size) for step in steps}
    if too_long := sum(len(ids) > policy.settings.max_answer_tokens for ids in answers.values()):
        say(f"{too_long} of {len(steps)} answers are longer than model.max_answer_tokens, and would be cut off in use.")
    updates = math.ceil(settings.epochs * len(steps) / min(settings.batch_size, len(steps)))
    optimiser = Optimiser(policy.trainable().values(), settings, updates)
    selection = Selection(policy, validation, screenshots, settings, updates)

    for number, batch in zip(track(range(1, updates + 1), "sft"), batches(steps, settings), strict=False):
        prompts = policy.prompts([Observation.of(step, screenshots) for step in batch])
        completions = [Completion(prompt, answers[step.id]) for prompt, step in zip(prompts, batch, strict=True)]
        # Dividing by the whole step's tokens makes the gradient the same for any split into micro-batches.
        tokens = sum(len(completion.ids) for completion in completions)
        total = 0.0
        for part in micro_batches(completions, lambda completion: completion, settings.micro_batch_tokens):
            loss = -torch.cat(score(policy, part)).sum() / tokens
            optimiser.backward(loss)
            total += loss.item()
        log(number, {"loss": total, **optimiser.step(), **selection.validate(number)})
    return selection.restore_best()
