"""Log-probabilities of given answers, with everything that they share computed once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from faithful_agent.policy.attention import ForestLayout
from faithful_agent.policy.forest import pack
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.prompts import Prompt, Screen

T = TypeVar("T")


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
    forest = pack([completion.inputs for completion in completions])
    predictors = [node for path, c in zip(forest.paths, completions, strict=True) for node in path[-len(c.ids) :]]
    nodes, row_of_token = torch.tensor(predictors).unique(return_inverse=True)
    layout = ForestLayout(forest, policy.device)
    log_probs = policy.log_probs(forest.ids, forest.positions, forest.screens, layout, nodes, temperature, weights)
    tokens = torch.tensor([token for completion in completions for token in completion.ids])
    return list(log_probs[row_of_token, tokens].split([len(completion.ids) for completion in completions]))


def micro_batches(items: Sequence[T], completion: Callable[[T], Completion], max_tokens: int) -> Iterator[list[T]]:
    """Whole screens' worth of items, up to `max_tokens` after sharing. A screen over that goes alone."""
    by_screen: dict[Screen, list[T]] = {}
    for item in items:
        by_screen.setdefault(completion(item).prompt.screen, []).append(item)
    batch: list[T] = []
    tokens = 0
    for sharing in by_screen.values():
        size = len(pack([completion(item).inputs for item in sharing]).ids)
        if batch and tokens + size > max_tokens:
            yield batch
            batch, tokens = [], 0
        batch += sharing
        tokens += size
    if batch:
        yield batch
