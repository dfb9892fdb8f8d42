"""The keys and values of a forest that grows by one token a row.

A tree's keys are stored once, whatever the number of rows that read them. A row is only a mask over its tree's
slots, so a fork copies a mask, and a finished row costs nothing.
"""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from faithful_agent.policy.attention import ForestLayout, Mask
from faithful_agent.policy.forest import Forest

_SPARE_SLOTS = 128


class DecodingLayout:
    """The first forward pass takes the whole forest. Each later one takes a token for each row that `fork` made."""

    def __init__(self, forest: Forest, device: torch.device) -> None:
        self._prefill: ForestLayout | None = ForestLayout(forest, device)
        self._stored: dict[int, Tensor] = {}  # by layer: [key or value, trees, heads, slots, head_dim]
        roots = torch.tensor(forest.roots, device=device)
        self._used = torch.tensor([end - start for start, end in pairwise([*forest.roots, len(forest.ids)])]).to(device)
        # Where the tokens of the coming pass are stored.
        self._tree = torch.repeat_interleave(self._used)
        self._slot = torch.arange(len(forest.ids), device=device) - roots[self._tree]
        # At first, a row for each packed sequence.
        last = torch.tensor([path[-1] for path in forest.paths], device=device)
        self._row_tree = self._tree[last]
        nodes = roots[self._row_tree, None] + torch.arange(int(self._used.max()), device=device)
        ends = forest.ends.to(device)[nodes.clamp(max=len(forest.ids) - 1)]
        self._row_sees = (nodes <= last[:, None]) & (last[:, None] < ends)  # [rows, slots]

    def fork(self, parents: Tensor) -> None:
        """Replace the rows by one child of each row in `parents`, where a row may stand often or not at all."""
        self._prefill = None
        self._tree = self._row_tree = self._row_tree[parents]
        in_tree = self._tree == torch.arange(len(self._used), device=parents.device)[:, None]  # [trees, rows]
        self._seat = (in_tree.cumsum(1) - 1)[self._tree, torch.arange(len(parents))]
        self._slot = self._used[self._tree] + self._seat
        self._used = self._used + in_tree.sum(1)
        self._row_sees = pad(self._row_sees[parents], (0, int(self._used.max()) - self._row_sees.shape[1]))
        self._row_sees[torch.arange(len(parents)), self._slot] = True
        # Empty seats see everything: their output is dropped, but an all-false mask would make it NaN.
        visible = self._row_sees.new_ones(len(self._used), int(self._seat.max()) + 1, self._row_sees.shape[1])
        visible[self._tree, self._seat] = self._row_sees
        self._mask = Mask(visible)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._store(layer, key, value)
        if self._prefill:
            return self._prefill.attend(layer, query, key, value, scale)
        trees, seats, _ = self._mask.visible.shape
        if trees == 1:  # the rows are its seats
            return self._mask.attend(query, keys, values, scale)
        seated = query.new_zeros(trees, query.shape[1], seats, query.shape[3])
        seated[self._tree, :, self._seat] = query[0].transpose(0, 1)
        attended = self._mask.attend(seated, keys, values, scale)
        return attended[self._tree, :, self._seat].transpose(0, 1)[None]

    def _store(self, layer: int, key: Tensor, value: Tensor) -> Tensor:
        slots = self._row_sees.shape[1]
        if layer not in self._stored:
            self._stored[layer] = key.new_zeros(2, len(self._used), key.shape[1], 0, key.shape[3])
        stored = self._stored[layer]
        if stored.shape[3] < slots:
            stored = self._stored[layer] = pad(stored, (0, 0, 0, slots + _SPARE_SLOTS - stored.shape[3]))
        stored[:, self._tree, :, self._slot] = torch.cat([key, value]).permute(2, 0, 1, 3)
        return stored[:, :, :, :slots]
