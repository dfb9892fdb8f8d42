"""Log-probabilities of given answers, with everything that they share computed once where the model allows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from faithful_agent.engine import plain
from faithful_agent.engine.attention import ForestLayout
from faithful_agent.engine.forest import Prompt, Screen, pack, shared_length
from faithful_agent.engine.policy import Policy

_VALUES_AT_A_TIME = 2**21  # of logits, on a CPU, so that their copies in fp32 stay in its cache


@dataclass(frozen=True)
class Completion:
    prompt: Prompt
    ids: tuple[int, ...]

    @property
    def inputs(self) -> Prompt:
        """The tokens that the model reads: nothing is predicted from the last one."""
        return Prompt(self.prompt.screen, self.prompt.ids + self.ids[:-1])


def score(
    policy: Policy,
    completions: Sequence[Completion],
    temperature: float = 1.0,
    weights: Mapping[str, Tensor] | None = None,
) -> list[Tensor]:
    """For each completion, the log-probability of each of its tokens."""
    if not policy.architecture.shares_prefixes:
        return _score_plainly(policy, completions, temperature, weights)
    forest = pack([completion.inputs for completion in completions])
    predictors = [node for path, c in zip(forest.paths, completions, strict=True) for node in path[-len(c.ids) :]]
    nodes, row_of_token = torch.tensor(predictors).unique(return_inverse=True)
    layout = ForestLayout(forest, policy.device)
    logits = policy.passes(weights, is_scoring=True)(forest.ids, forest.positions, forest.screens, layout, nodes)
    tokens = torch.tensor([token for completion in completions for token in completion.ids])
    height = len(logits) if logits.is_cuda else max(_VALUES_AT_A_TIME // logits.shape[1], 1)
    order = row_of_token.argsort(stable=True)
    parts = order.split((row_of_token // height).bincount().tolist())
    chosen = [
        _Chosen.apply(
            some, *(each[part].to(some.device) for each in (row_of_token % height, tokens)), policy, temperature
        )
        for some, part in zip(logits.split(height), parts, strict=True)
    ]
    return list(torch.cat(chosen)[order.argsort()].split([len(completion.ids) for completion in completions]))


class _Chosen(torch.autograd.Function):
    """The log-probabilities of some tokens. Autograd would go back through five copies of [rows, vocabulary]."""

    @staticmethod
    def forward(
        context: Any, logits: Tensor, rows: Tensor, tokens: Tensor, policy: Policy, temperature: float
    ) -> Tensor:
        log_probs = policy.distribution(logits, temperature)
        context.kept = log_probs, rows, tokens, temperature, logits.dtype
        return log_probs[rows, tokens]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        log_probs, rows, tokens, temperature, dtype = vars(context).pop("kept")
        of_chosen = gradients[0] / temperature
        of_rows = of_chosen.new_zeros(len(log_probs)).index_add_(0, rows, of_chosen)
        of_logits = log_probs.exp_().mul_(-of_rows[:, None]).index_put_((rows, tokens), of_chosen, accumulate=True)
        return of_logits.to(dtype), None, None, None, None


def _score_plainly(
    policy: Policy, completions: Sequence[Completion], temperature: float, weights: Mapping[str, Tensor] | None
) -> list[Tensor]:
    """A pass for each screen, in which equal completions are one row."""
    scored = {}
    for sharing in _by_screen(completions).values():
        rows = list(dict.fromkeys(completions[at] for at in sharing))
        inputs, counts = [row.inputs for row in rows], [len(row.ids) for row in rows]
        for row, each in zip(rows, plain.last_log_probs(policy, inputs, counts, temperature, weights), strict=True):
            scored[row] = each[torch.arange(len(row.ids)), torch.tensor(row.ids)]
    return [scored[completion] for completion in completions]


def micro_batches(completions: Sequence[Completion], max_tokens: int) -> Iterator[list[int]]:
    """Indices, in parts that `score` takes in one pass of at most `max_tokens`, or else of one sequence."""
    is_shared = all(completion.prompt.screen.is_shared for completion in completions)
    return (_forests if is_shared else _padded_rows)(completions, max_tokens)


def _by_screen(completions: Sequence[Completion]) -> dict[Screen, list[int]]:
    by_screen: dict[Screen, list[int]] = {}
    for at, completion in enumerate(completions):
        by_screen.setdefault(completion.prompt.screen, []).append(at)
    return by_screen


def _padded_rows(completions: Sequence[Completion], max_tokens: int) -> Iterator[list[int]]:
    for screen, sharing in _by_screen(completions).items():
        part: list[int] = []
        for at in sorted(sharing, key=lambda at: (len(completions[at].inputs.ids), completions[at].inputs.ids)):
            rows = {completions[each] for each in part}
            tokens = (len(rows) + 1) * (len(screen.ids) + len(completions[at].inputs.ids))
            if rows and completions[at] not in rows and tokens > max_tokens:
                yield part
                part = []
            part.append(at)
        yield part


def _forests(completions: Sequence[Completion], max_tokens: int) -> Iterator[list[int]]:
    """A screen is split only if it is over the limit by itself."""
    part: list[int] = []
    tokens = 0
    for screen, sharing in _by_screen(completions).items():
        texts = sorted((completions[at].inputs.ids, at) for at in sharing)
        costs = [len(screen.ids) + len(texts[0][0])]
        costs += (len(text) - shared_length(before, text) for (before, _), (text, _) in pairwise(texts))
        for number, ((text, at), cost) in enumerate(zip(texts, costs, strict=True)):
            if part and cost and tokens + (cost if number else sum(costs)) > max_tokens:
                yield part
                part, tokens, cost = [], 0, len(screen.ids) + len(text)
            part.append(at)
            tokens += cost
    if part:
        yield part
