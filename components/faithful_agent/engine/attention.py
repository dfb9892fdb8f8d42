"""Attention over a forest, plugged into the stock model as one of transformers' attention functions.

Sharing a prefix here, and not through a KV cache, keeps its gradients and survives gradient checkpointing.
"""

from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from faithful_agent.engine.forest import Forest

IMPLEMENTATION = "faithful_forest"
_KEYS_AT_A_TIME = 64  # so that shapes repeat: a CPU compiles a kernel for each, and CUDA copies an unaligned mask


class Layout(Protocol):
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All tensors are [tokens, heads, head_dim]; key and value may have fewer heads."""


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    query, key, value = (each[0].transpose(0, 1).to(value.dtype) for each in (query, key, value))
    return layout.attend(module.layer_idx, query, key, value, scaling)[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)


def bias_of(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def attend_block(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """For many queries. All are [heads, tokens, head_dim], and `bias` is [queries, keys]."""
    if not _fused_kernel_is_slow(value):
        return scaled_dot_product_attention(query[None], key[None], value[None], bias, scale=scale)[0]
    scores = (query * scale) @ key.mT
    return (scores if bias is None else scores.add_(bias)).softmax(dim=-1) @ value


def _fused_kernel_is_slow(value: Tensor) -> bool:
    """Without AMX, torch's fused kernel multiplies bf16 at less than the speed of fp32."""
    return value.is_cpu and value.dtype == torch.bfloat16 and not _has_amx()


@cache
def _has_amx() -> bool:
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


class ForestLayout:
    """Each node attends to its ancestors and itself.

    Queries go in blocks. In depth-first order a block's keys are itself and the ancestors of its first node, so the
    cost grows with nodes times depth, not with the square of the forest.
    """

    def __init__(self, forest: Forest, device: torch.device) -> None:
        nodes = torch.arange(len(forest.ids))
        self._block = 128 if device.type == "cpu" else 1024
        keys = []
        self.visible = []  # for each block, [queries, keys]
        for queries in nodes.split(self._block):
            seen = nodes[(nodes <= queries[-1]) & (forest.ends > queries[0])]
            visible = (seen <= queries[:, None]) & (queries[:, None] < forest.ends[seen])
            padding = 0, -len(seen) % _KEYS_AT_A_TIME
            keys.append(pad(seen, padding))
            self.visible.append(pad(visible, padding).to(device))
        self._keys = torch.cat(keys).to(device)
        self._key_counts = [len(seen) for seen in keys]
        self._biases: list[Tensor] = []  # all layers share them

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Heads that share a key head become extra queries, so keys are not copied for them."""
        group = query.shape[1] // key.shape[1]
        self._biases = self._biases or [bias_of(each.repeat_interleave(group, 0), value.dtype) for each in self.visible]
        folded = query.unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)  # [key heads, tokens * group, head_dim]
        seen = torch.cat([key, value], dim=1).index_select(0, self._keys).split(self._key_counts)
        halves = (each.transpose(0, 1).chunk(2) for each in seen)
        attended = [
            attend_block(queries, entries[0], entries[1], bias, scale)
            for queries, entries, bias in zip(
                folded.split(self._block * group, dim=1), halves, self._biases, strict=True
            )
        ]
        return torch.cat([each.unflatten(1, (-1, group)).transpose(0, 1) for each in attended]).flatten(1, 2)
