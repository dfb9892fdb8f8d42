"""Attention over a forest, plugged into the stock model as one of transformers' attention functions.

Sharing a prefix here, and not through a KV cache, keeps its gradients and survives gradient checkpointing.
"""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from faithful_agent.policy.forest import Forest

IMPLEMENTATION = "faithful_forest"


class Layout(Protocol):
    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All tensors are [1, heads, tokens, head_dim]; key and value may have fewer heads."""


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query, key, value, scaling).transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)


def masked_attention(query: Tensor, key: Tensor, value: Tensor, visible: Tensor, scale: float) -> Tensor:
    """`visible` is [batch, queries, keys]. Heads that share a key head become extra queries, so keys are not copied."""
    batch, heads, queries, _ = query.shape
    group = heads // key.shape[1]
    folded = query.reshape(batch, key.shape[1], group * queries, -1)
    mask = visible.repeat(1, group, 1)[:, None]
    return scaled_dot_product_attention(folded, key, value, mask, scale=scale).reshape(batch, heads, queries, -1)


class ForestLayout:
    """Each node attends to its ancestors and itself.

    Queries go in blocks. In depth-first order a block's keys are itself and the ancestors of its first node, so the
    cost grows with nodes times depth, not with the square of the forest.
    """

    def __init__(self, forest: Forest, device: torch.device) -> None:
        nodes = torch.arange(len(forest.ids))
        self._block = 128 if device.type == "cpu" else 1024
        keys = []
        self._visible = []
        for queries in nodes.split(self._block):
            seen = nodes[(nodes <= queries[-1]) & (forest.ends > queries[0])]
            keys.append(seen)
            self._visible.append(((seen <= queries[:, None]) & (queries[:, None] < forest.ends[seen]))[None].to(device))
        self._keys = torch.cat(keys).to(device)
        self._key_counts = [len(seen) for seen in keys]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = (tensor.index_select(2, self._keys).split(self._key_counts, dim=2) for tensor in (key, value))
        blocks = zip(query.split(self._block, dim=2), keys, values, self._visible, strict=True)
        return torch.cat([masked_attention(*block, scale) for block in blocks], dim=2)
