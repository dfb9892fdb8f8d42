"""Reinforcement fine-tuning: sample groups of answers, reward them, and move toward the better ones."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from faithful_agent.core.agent import Question
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine import ranks
from faithful_agent.engine.forest import Prompt
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion, micro_batches, score
from faithful_agent.engine.training import TrainingRun
from faithful_agent.method.advantages import preset_of
from faithful_agent.method.curriculum import Curriculum, State
from faithful_agent.method.groups import Group, Rollout, diagnostics, examples
from faithful_agent.method.loss import divisor, token_terms
from faithful_agent.method.reward.terms import reward, reward_terms

Weights = Mapping[str, Tensor]
Attempting = Callable[[Policy, Sequence[Step], Rft, int, int], list[Group]]  # see outcomes.py


def train(
    policy: Policy,
    curriculum: Curriculum,
    screenshots: Screenshots,
    settings: Rft,
    training: TrainingRun,
    play: Attempting | None = None,
) -> None:
    """With `play`, the curriculum's steps stand for whole tasks, and a group is attempts at one of them."""

    def groups_of(batch: Sequence[Step], number: int, first: int = 0) -> list[Group]:
        if play:
            return play(policy, batch, settings, number, first)
        return sample_groups(policy, batch, screenshots, settings, number, first)

    reference = reference_of(policy, settings)
    redraws = settings.resamples if preset_of(settings).replaces_flat_groups else 0
    with training.optimising(policy, settings.steps * settings.updates_per_rollout) as optimiser:
        saved = training.progress.curriculum
        validated = training.validate_start(needs_verdicts=settings.uniform_share < 1)
        state = State.from_json(saved) if saved else curriculum.start(validated)
        batch: list[Step] = []
        for number in training.iterations(settings.steps):
            batch = batch or curriculum.batch(state, number)

            # Sample and reward. DAPO puts new prompts in the place of groups whose rewards are flat.
            with optimiser.backend.whole():
                asked = groups = groups_of(batch, number)
                for attempt in range(1, 1 + redraws):
                    more = curriculum.more(state, number, attempt, sum(group.is_flat for group in groups), asked)
                    new = groups_of(more, number, first=len(asked))
                    asked, groups = asked + new, sorted(groups + new, key=lambda group: group.is_flat)[: len(groups)]
                rollouts = [rollout for group in groups for rollout in group.rollouts]
                if reference:
                    score_reference(policy, reference, rollouts, settings)

            # The rewards decide the next batch, whose screens the host prepares during the update.
            state = curriculum.after(state, number, asked)
            batch = curriculum.batch(state, number + 1) if number < settings.steps else []
            if not play:
                policy.look_ahead([Question.of(step, screenshots) for step in ranks.share(batch)])

            # Move toward the better answers of each group.
            advantages = advantages_of(groups, settings)
            own = [advantages[at, each.seat].item() for at, group in enumerate(groups) for each in group.rollouts]
            metrics = diagnostics(groups, advantages) | learn(optimiser, rollouts, own, settings)
            training.record(metrics, state.to_json(), examples(groups, advantages, number, settings))


def reference_of(policy: Policy, settings: Rft) -> Weights:
    """The policy as it comes from SFT. Switching the adapter off would give the base model instead."""
    is_needed = settings.kl_weight and preset_of(settings).kl
    trained = policy.trainable() if is_needed else {}
    return {name: weight.detach().to(policy.dtype, copy=True) for name, weight in trained.items()}


def sample_groups(
    policy: Policy, steps: Sequence[Step], screenshots: Screenshots, settings: Rft, iteration: int, first: int = 0
) -> list[Group]:
    """Each process samples its share. `first` counts the prompts that this iteration has asked before."""
    places = ranks.share(range(len(steps)))
    mine = [steps[at] for at in places]
    prompts = policy.prompts([Question.of(step, screenshots) for step in mine])
    seeds = [generator(settings.seed, "rollouts", iteration, first + at).getrandbits(62) for at in places]
    own = dict(zip(places, roll_out(policy, mine, prompts, seeds, settings), strict=True))
    judged = ranks.joined(
        [([each.answer for each in group], [each.reward for each in group]) for group in own.values()]
    )
    return [Group(steps[at], answers, rewards, own.get(at, [])) for at, (answers, rewards) in enumerate(judged)]


def roll_out(
    policy: Policy, steps: Sequence[Step], prompts: Sequence[Prompt], seeds: Sequence[int], settings: Rft
) -> list[list[Rollout]]:
    terms, groups = reward_terms(settings), []
    for start in range(0, len(steps), settings.answer_batch_size):
        part = slice(start, start + settings.answer_batch_size)
        samples = sample(policy, prompts[part], settings.rollouts, settings.temperature, seeds[part])
        for step, prompt, drawn in zip(steps[part], prompts[part], samples, strict=True):
            group = []
            for seat, each in enumerate(drawn):
                answer = policy.read_answer(each.ids, step.size)
                sampled = torch.tensor(each.log_probs, device=policy.device)
                earned = reward(answer, step, terms)
                group.append(Rollout(Completion(prompt, each.ids), answer, earned, sampled, seat=seat))
            groups.append(group)
    return groups


def advantages_of(groups: Sequence[Group], settings: Rft) -> Tensor:
    """[groups, K], the same on every process."""
    preset = preset_of(settings)
    returns = torch.tensor([[each.total for each in group.rewards] for group in groups])
    if preset.kl == "reward":
        drifts = [
            (at, rollout.seat, float((rollout.sampled - rollout.reference).sum()))
            for at, group in enumerate(groups)
            for rollout in group.rollouts
            if rollout.reference is not None
        ]
        for at, seat, drift in ranks.joined(drifts):
            returns[at, seat] -= settings.kl_weight * drift
    return preset.advantages(returns)


@torch.no_grad()
def score_reference(policy: Policy, reference: Weights, rollouts: Sequence[Rollout], settings: Rft) -> None:
    completions = [rollout.completion for rollout in rollouts]
    for part in micro_batches(completions, settings.micro_batch_tokens):
        scored = score(policy, [completions[at] for at in part], settings.temperature, reference)
        for at, log_probs in zip(part, scored, strict=True):
            rollouts[at].reference = log_probs


def learn(
    optimiser: Optimiser, rollouts: Sequence[Rollout], advantages: Sequence[float], settings: Rft
) -> dict[str, float]:
    """Returns the measures of the last update."""
    preset = preset_of(settings)
    lengths = ranks.joined([len(rollout.completion.ids) for rollout in rollouts])  # of all processes

    def shares(at: int, log_probs: Tensor) -> dict[str, Tensor]:
        rollout = rollouts[at]
        if rollout.old is None:
            rollout.old = log_probs.detach()
        terms = token_terms(preset, settings.kl_weight, log_probs, rollout.old, rollout.reference, advantages[at])
        terms["sampler_gap"] = (rollout.old - rollout.sampled).abs()
        size = divisor(preset, len(log_probs), lengths, optimiser.policy.settings.max_answer_tokens)
        return {name: term.sum() / (size if name == "loss" else sum(lengths)) for name, term in terms.items()}

    completions = [rollout.completion for rollout in rollouts]
    for _ in range(settings.updates_per_rollout):
        measures = optimiser.update(completions, shares, settings.temperature)
    return measures | {"answer_tokens": sum(lengths) / len(lengths)}
