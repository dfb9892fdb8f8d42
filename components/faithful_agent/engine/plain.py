"""The plain path: a padded row for each sequence, through the stock model's own attention, cache and `generate`.

It is right for any model, and slower than the forest, since each row computes its whole prompt.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from faithful_agent.core.errors import InputError
from faithful_agent.engine import vision
from faithful_agent.engine.forest import Prompt
from faithful_agent.engine.policy import Policy


def last_log_probs(
    policy: Policy,
    sequences: Sequence[Prompt],
    counts: Sequence[int],
    temperature: float,
    weights: Mapping[str, Tensor] | None,
) -> list[Tensor]:
    """For each sequence, [count, vocabulary]: the distributions after its last tokens. All are on one screen."""
    screen = sequences[0].screen
    if not isinstance(policy.model, transformers.PreTrainedModel) and screen.features and not vision.is_encoded(screen):
        raise InputError(
            "this model runs its vision tower in every pass, which runtime.deepspeed cannot; turn that off"
        )
    inputs = _inputs(policy, sequences, pads_left=False) | {"use_cache": False}
    spans = [(len(sequence.ids) - count, len(sequence.ids)) for sequence, count in zip(sequences, counts, strict=True)]
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    if "logits_to_keep" in policy.arguments:
        inputs["logits_to_keep"] = last - first
    logits = policy.logits(inputs, weights)[:, first - last :]
    wanted = [row[start - first : end - first] for row, (start, end) in zip(logits.unbind(), spans, strict=True)]
    return list(policy.distribution(torch.cat(wanted), temperature).split(list(counts)))


def alike(prompts: Sequence[Prompt]) -> list[list[int]]:
    """Indices, in groups whose screens' arguments can be stacked."""
    groups = defaultdict(list)
    for at, prompt in enumerate(prompts):
        features = sorted(prompt.screen.features.items())
        shapes = [each.shape[2:] if name.startswith(vision.FOR_TOKENS) else each.shape[1:] for name, each in features]
        groups[tuple(shapes)].append(at)
    return list(groups.values())


def generate(policy: Policy, prompts: Sequence[Prompt], choose: Callable[[Tensor], Tensor]) -> None:
    """`choose` gets each step's logits, [prompts, vocabulary], and gives the tokens, until each row has had a stop."""

    def force(_: Tensor, logits: Tensor) -> Tensor:
        policy.before_pass()
        return torch.full_like(logits, -torch.inf).scatter_(1, choose(logits)[:, None], 0)

    classes: Any = transformers
    model, declared, stops = policy.model, policy.model.generation_config, list(policy.tokens.stops)
    # Passed as an argument, it would be filled in with the checkpoint's own settings, such as a repetition penalty.
    model.generation_config = classes.GenerationConfig(
        max_new_tokens=policy.settings.max_answer_tokens, eos_token_id=stops or None, pad_token_id=policy.tokens.filler
    )
    try:
        with policy.autocast():
            inputs = _inputs(policy, prompts, pads_left=True)
            model.generate(**inputs, use_cache=True, logits_processor=classes.LogitsProcessorList([force]))
    finally:
        model.generation_config = declared


def _inputs(policy: Policy, sequences: Sequence[Prompt], pads_left: bool) -> dict[str, Any]:
    longest = max(len(sequence.screen.ids) + len(sequence.ids) for sequence in sequences)

    def padded(row: Tensor, filler: int) -> Tensor:
        padding = row.new_full((longest - len(row), *row.shape[1:]), filler)
        return torch.cat([padding, row] if pads_left else [row, padding])

    rows = defaultdict(list)
    for sequence in sequences:
        ids = torch.cat([sequence.screen.ids, torch.tensor(sequence.ids)])
        rows["input_ids"].append(padded(ids, policy.tokens.filler)[None])
        for name, value in sequence.screen.features.items():
            if name.startswith(vision.FOR_IMAGE):
                rows[name.removeprefix(vision.FOR_IMAGE)].append(value)
            elif name.startswith(vision.FOR_TOKENS):  # text is of type 0, and a mask goes on as it ended
                text = value[0, -1:].repeat_interleave(len(sequence.ids), dim=0)
                if name.endswith("type_ids"):
                    text.zero_()
                rows[name.removeprefix(vision.FOR_TOKENS)].append(padded(torch.cat([value[0], text]), 0)[None])
    inputs = {name: vision.on_device(torch.cat(parts), policy.model) for name, parts in rows.items()}
    return inputs | vision.tower_arguments([sequence.screen for sequence in sequences], policy.device)
