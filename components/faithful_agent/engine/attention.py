"""Attention over a forest, plugged into the stock model as one of transformers' attention functions.

Sharing a prefix here, and not through a KV cache, keeps its gradients and survives gradient checkpointing.
"""

from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from faithful_agent.engine.forest import Forest

IMPLEMENTATION = "faithful_forest"


class Layout(Protocol):
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All tensors are [1, heads, tokens, head_dim]; key and value may have fewer heads."""


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query, key, value, scaling).transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)


class Mask:
    """Which keys each query sees. All layers share the one tensor that the attention kernel wants of it."""

    def __init__(self, visible: Tensor, is_block: bool = False) -> None:
        self.visible = visible  # [batch, queries, keys]
        self._is_block = is_block  # of many queries, in a batch of one
        self._bias: Tensor | None = None

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Heads that share a key head become extra queries, so keys are not copied."""
        batch, heads, queries, _ = query.shape
        group = heads // key.shape[1]
        if self._bias is None:
            hidden = ~self.visible.repeat(1, group, 1)[:, None]
            self._bias = torch.zeros_like(hidden, dtype=value.dtype).masked_fill_(hidden, -torch.inf)
        folded = query.reshape(batch, key.shape[1], group * queries, -1)
        if self._is_block and _fused_kernel_is_slow(value):
            scores = torch.baddbmm(self._bias[0], folded[0], key[0].mT, alpha=scale)
            attended = scores.softmax(dim=-1) @ value[0]
        else:
            attended = scaled_dot_product_attention(folded, key, value, self._bias, scale=scale)
        return attended.reshape(batch, heads, queries, -1)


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
        self.masks = []
        for queries in nodes.split(self._block):
            seen = nodes[(nodes <= queries[-1]) & (forest.ends > queries[0])]
            keys.append(seen)
            visible = (seen <= queries[:, None]) & (queries[:, None] < forest.ends[seen])
            self.masks.append(Mask(visible[None].to(device), is_block=True))
        self._keys = torch.cat(keys).to(device)
        self._key_counts = [len(seen) for seen in keys]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = (tensor.index_select(2, self._keys).split(self._key_counts, dim=2) for tensor in (key, value))
        blocks = zip(self.masks, query.split(self._block, dim=2), keys, values, strict=True)
        return torch.cat([mask.attend(q, k, v, scale) for mask, q, k, v in blocks], dim=2)
