"""Log-probabilities of given answers, with everything that they share computed once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from faithful_agent.policy.attention import ForestLayout
from faithful_agent.policy.forest import pack, shared_length
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.prompts import Prompt, Screen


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


def micro_batches(completions: Sequence[Completion], max_tokens: int) -> Iterator[list[int]]:
    """Indices, in parts of at most `max_tokens` after sharing. A screen is split only if it is over that by itself."""
    by_screen: dict[Screen, list[int]] = {}
    for at, completion in enumerate(completions):
        by_screen.setdefault(completion.prompt.screen, []).append(at)
    part: list[int] = []
    tokens = 0
    for screen, sharing in by_screen.items():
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
