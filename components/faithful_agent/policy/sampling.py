"""Generation. Every setting is ours: nothing of a checkpoint's generation config applies but its stop ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from faithful_agent.policy.decoding import DecodingLayout
from faithful_agent.policy.forest import pack
from faithful_agent.policy.policy import Policy
from faithful_agent.policy.prompts import Prompt


@dataclass(frozen=True)
class Sample:
    ids: tuple[int, ...]  # ends with a stop id unless it was cut off
    log_probs: tuple[float, ...]


@torch.no_grad()
def sample(
    policy: Policy,
    prompts: Sequence[Prompt],
    rollouts: int = 1,
    temperature: float = 1.0,
    generator: torch.Generator | None = None,
) -> list[list[Sample]]:
    """`rollouts` answers to each prompt; without a generator, the likeliest token is always taken.

    Rollouts that have been equal so far share one row of the batch, and draw independently from its distribution.
    """
    device, limit = policy.device, policy.settings.max_answer_tokens
    forest = pack(prompts)
    layout = DecodingLayout(forest, device)
    last = torch.tensor([path[-1] for path in forest.paths])
    log_probs = policy.log_probs(forest.ids, forest.positions, forest.screens, layout, last, temperature)
    row_position = torch.tensor([prompt.screen.next_position + len(prompt.ids) for prompt in prompts], device=device)
    stops = torch.tensor(policy.tokens.stops, device=device)

    going = torch.arange(len(prompts) * rollouts, device=device)  # the unfinished rollouts
    row = going // rollouts  # the row that each of them reads
    ids = torch.full((len(going), limit), -1, device=device)
    chosen_log_probs = torch.zeros(len(going), limit, device=device)
    for length in range(limit):
        if generator is None:
            token = log_probs.argmax(dim=1)[row]
        else:
            token = log_probs.exp().multinomial(rollouts, replacement=True, generator=generator)[row, going % rollouts]
        ids[going, length] = token
        chosen_log_probs[going, length] = log_probs[row, token]

        goes_on = ~torch.isin(token, stops)
        if length + 1 == limit or not goes_on.any():
            break
        going = going[goes_on]
        (parent, token), row = torch.stack([row, token])[:, goes_on].unique(dim=1, return_inverse=True)
        layout.fork(parent)
        positions = row_position[parent].expand(len(forest.positions), -1)
        log_probs = policy.log_probs(token, positions, (), layout, torch.arange(len(token)), temperature)
        row_position = row_position[parent] + 1

    samples = [
        Sample(tuple(tokens[:length]), tuple(values[:length]))
        for tokens, values, length in zip(
            ids.tolist(), chosen_log_probs.tolist(), (ids >= 0).sum(1).tolist(), strict=True
        )
    ]
    return [samples[start : start + rollouts] for start in range(0, len(samples), rollouts)]
