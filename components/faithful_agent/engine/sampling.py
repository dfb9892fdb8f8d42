"""Generation. Every setting is ours: nothing of a checkpoint's generation config applies but its stop ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor

from faithful_agent.core.errors import NotFiniteError
from faithful_agent.engine import plain
from faithful_agent.engine.decoding import DecodingLayout
from faithful_agent.engine.forest import Prompt, pack
from faithful_agent.engine.policy import Policy


@dataclass(frozen=True)
class Sample:
    ids: tuple[int, ...]  # ends with a stop id unless it was cut off
    log_probs: tuple[float, ...]


@torch.inference_mode()
def sample(
    policy: Policy,
    prompts: Sequence[Prompt],
    rollouts: int = 1,
    temperature: float = 1.0,
    seeds: Sequence[int] | None = None,
) -> list[list[Sample]]:
    """`rollouts` answers to each prompt; without `seeds`, the likeliest token is always taken.

    A prompt's draws follow from its own seed, so they do not depend on its batch or on the process that has it.
    """
    limit = policy.settings.max_answer_tokens
    uniforms = None if seeds is None else torch.cat([_uniform(rollouts, limit, seed) for seed in seeds])
    answers = _Answers(policy, len(prompts) * rollouts, uniforms)
    generate = _grow_forest if policy.architecture.shares_prefixes else _fill_rows
    generate(policy, prompts, rollouts, temperature, answers)
    samples = answers.samples()
    return [samples[start : start + rollouts] for start in range(0, len(samples), rollouts)]


class _Answers:
    """All rollouts' tokens, kept on the host as they are chosen. `uniforms` has their throws, [rollouts, tokens]."""

    def __init__(self, policy: Policy, rollouts: int, uniforms: Tensor | None) -> None:
        shape = rollouts, policy.settings.max_answer_tokens
        self._uniforms = uniforms
        self._stops = torch.tensor(policy.tokens.stops)
        self._ids = torch.full(shape, -1)
        self._log_probs = torch.zeros(shape)

    def extend(self, going: Tensor, length: int, log_probs: Tensor, row: Tensor, seats: int) -> tuple[Tensor, Tensor]:
        """The next token of each rollout in `going`, from its row of `log_probs`, and whether it goes on after that.

        Rollouts that read one row must differ in their number modulo `seats`.
        """
        row = row.to(log_probs.device, non_blocking=True)
        if self._uniforms is None:
            chosen = log_probs.argmax(dim=1)[row]
        else:
            seat, throws = (
                each.to(row.device, non_blocking=True) for each in (going % seats, self._uniforms[going, length])
            )
            chosen = _draw(log_probs, row, seat, throws, seats)
        found = torch.stack([chosen.double(), log_probs[row, chosen].double()]).cpu()  # a token's one wait for a GPU
        self._ids[going, length] = token = found[0].long()
        self._log_probs[going, length] = found[1].float()
        return token, ~torch.isin(token, self._stops)

    def samples(self) -> list[Sample]:
        if not self._log_probs.isfinite().all():
            raise NotFiniteError("the model's output is not finite")
        rows = zip(self._ids.tolist(), self._log_probs.tolist(), (self._ids >= 0).sum(1).tolist(), strict=True)
        return [Sample(tuple(tokens[:length]), tuple(values[:length])) for tokens, values, length in rows]


def _grow_forest(
    policy: Policy, prompts: Sequence[Prompt], rollouts: int, temperature: float, answers: _Answers
) -> None:
    """Rollouts that have been equal so far share one row, and draw independently from its distribution."""
    limit, forest, forward = policy.settings.max_answer_tokens, pack(prompts), policy.passes()
    layout = DecodingLayout(forest, rollouts * limit, policy.layers, policy.device)
    last = torch.tensor([path[-1] for path in forest.paths])[layout.order]
    logits = forward(forest.ids, forest.positions, forest.screens, layout, last)
    row_position = torch.tensor([prompt.screen.next_position + len(prompt.ids) for prompt in prompts])[layout.order]
    going = torch.arange(len(prompts) * rollouts)  # the unfinished rollouts
    row = layout.order.argsort()[going // rollouts]  # the row that each of them reads
    for length in range(limit):
        token, goes_on = answers.extend(going, length, policy.distribution(logits, temperature), row, rollouts)
        if length + 1 == limit or not goes_on.any():
            break
        going, vocabulary = going[goes_on], logits.shape[1]
        children, row = (row * vocabulary + token)[goes_on].unique(return_inverse=True)
        parent = children // vocabulary
        layout.fork(parent)
        logits = forward(
            children % vocabulary, row_position[parent].expand(len(forest.positions), -1), (), layout, None
        )
        row_position = row_position[parent] + 1


def _fill_rows(policy: Policy, prompts: Sequence[Prompt], rollouts: int, temperature: float, answers: _Answers) -> None:
    def fill(members: list[int]) -> None:
        numbers = torch.tensor(members)
        row, lengths = torch.arange(len(members)), count()  # of the unfinished rollouts

        def choose(logits: Tensor) -> Tensor:
            nonlocal row
            tokens = torch.full_like(numbers, policy.tokens.filler)
            log_probs = policy.distribution(logits, temperature)
            tokens[row], goes_on = answers.extend(numbers[row], next(lengths), log_probs, row, seats=1)
            row = row[goes_on]
            return tokens.to(logits.device, non_blocking=True)

        plain.generate(policy, [prompts[at // rollouts] for at in members], choose)

    for alike in plain.alike(prompts):
        fill([at * rollouts + seat for at in alike for seat in range(rollouts)])


def _uniform(rollouts: int, length: int, seed: int) -> Tensor:
    return torch.rand(rollouts, length, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def _draw(log_probs: Tensor, row: Tensor, seat: Tensor, uniforms: Tensor, seats: int) -> Tensor:
    """For each rollout, the token at which its row's cumulative probability passes its throw."""
    cumulative = log_probs.exp().cumsum(dim=1, dtype=torch.float64)
    throws = cumulative.new_zeros(len(cumulative), seats)
    throws[row, seat] = uniforms * cumulative[row, -1]
    return torch.searchsorted(cumulative, throws, right=True)[row, seat].clamp(max=log_probs.shape[1] - 1)
