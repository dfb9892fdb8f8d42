"""The keys and values of a forest that grows by one token a row.

A tree's keys are stored once, whatever the number of rows that read them. A row is only a mask over its tree's
slots, so a fork copies a mask, and a finished row costs nothing.

The store gets all the room that it can come to need at the start. One that grew would leave a trail of blocks, each a
little too small for the next, and would run out of memory in a late step rather than in the first.

The host keeps the books, and only sends indices. So it never waits for the device here.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from faithful_agent.engine.attention import ForestLayout, bias_of
from faithful_agent.engine.forest import Forest

_CLEARED_AHEAD = 128  # slots
_ALIGNMENT = 16  # slots; CUDA's kernel would copy a mask of another width in each layer


class DecodingLayout:
    """The first forward pass takes the whole forest. Each later one takes a token for each row that `fork` made.

    `growth` is the most tokens that will follow one of the forest's sequences, over all its forks.
    """

    def __init__(self, forest: Forest, growth: int, layers: int, device: torch.device) -> None:
        self._prefill: ForestLayout | None = ForestLayout(forest, device)
        last = torch.tensor([path[-1] for path in forest.paths])
        tree = torch.bucketize(last, torch.tensor(forest.roots), right=True) - 1
        tasks, self.order = tree.bincount()[tree].sort(stable=True)  # of the sequences, which are the first rows
        counts, sizes = tasks.unique(return_counts=True)
        self._sizes: list[int] = sizes.tolist()  # a bank's rows stand together
        self._banks = [
            _Bank(forest, tree[rows], last[rows], count * growth, layers, device)
            for count, rows in zip(counts.tolist(), self.order.split(self._sizes), strict=True)
        ]

    def fork(self, parents: Tensor) -> None:
        """Replace the rows by one child of each row in `parents`, which is sorted. A row may stand often or never."""
        edges = torch.tensor([0, *self._sizes]).cumsum(0)
        children = parents.tensor_split(torch.searchsorted(parents, edges[1:-1]))
        going = [(bank, own - edge) for bank, own, edge in zip(self._banks, children, edges, strict=False) if len(own)]
        for bank, own in going:
            bank.fork(own)
        self._prefill, self._banks, self._sizes = None, [bank for bank, _ in going], [len(own) for _, own in going]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        entries = torch.cat([key, value], dim=1)
        if self._prefill:
            for bank in self._banks:
                bank.store(layer, entries[bank.nodes])
            return self._prefill.attend(layer, query, key, value, scale)
        if len(self._banks) == 1:
            return self._banks[0].attend(layer, query, entries, scale)
        parts = zip(self._banks, query.split(self._sizes), entries.split(self._sizes), strict=True)
        return torch.cat([bank.attend(layer, queries, own, scale) for bank, queries, own in parts])


def slots_needed(trees: Sequence[tuple[int, int]], growth: int) -> int:
    """What a layout reserves for trees with these numbers of sequences and of nodes."""
    alike = Counter(tasks for tasks, _ in trees)
    longest = dict(sorted(trees))
    return sum(count * _aligned(longest[tasks] + tasks * growth) for tasks, count in alike.items())


def _aligned(slots: int) -> int:
    return -(-slots // _ALIGNMENT) * _ALIGNMENT


class _Bank:
    """The trees with one number of tasks. They are attended to in one call, and none is padded to a larger one."""

    def __init__(
        self, forest: Forest, tree: Tensor, last: Tensor, growth: int, layers: int, device: torch.device
    ) -> None:
        """`tree` and `last` give each row's tree and last node in the forest."""
        self._layers, self._device = layers, device
        trees, self._row_tree = tree.unique(return_inverse=True)
        roots = torch.tensor(forest.roots)[trees]
        self._used = forest.ends[roots] - roots
        self._slots, self._room = int(self._used.max()), _aligned(int(self._used.max()) + growth)
        nodes = roots[:, None] + torch.arange(self._room)  # [trees, slots]
        is_node = nodes < forest.ends[roots, None]
        ends = forest.ends[nodes.clamp(max=len(forest.ids) - 1)]
        self._sees = self._sent((nodes[self._row_tree] <= last[:, None]) & (last[:, None] < ends[self._row_tree]))
        self.nodes = self._sent(nodes[is_node])
        self._tree, self._slot = self._sent(is_node.nonzero().T)  # where the tokens of the coming pass are stored
        self._stored: Tensor | None = None  # [layers, trees, key heads and value heads, slots, head_dim]
        self._cleared = 0
        self._bias: Tensor | None = None

    def fork(self, parents: Tensor) -> None:
        tree = self._row_tree = self._row_tree[parents]
        rows, in_tree = torch.arange(len(tree)), tree == torch.arange(len(self._used))[:, None]  # [trees, rows]
        seat = (in_tree.cumsum(1) - 1)[tree, rows]
        slot = self._used[tree] + seat
        self._used = self._used + in_tree.sum(1)
        self._slots = _aligned(int(self._used.max()))
        # An empty seat copies row 0, since a query that saw nothing would give NaN.
        seated = rows.new_zeros(len(self._used), int(seat.max()) + 1).index_put_((tree, seat), rows)
        parents, self._tree, self._slot, self._seat = self._sent(torch.stack([parents, tree, slot, seat]))
        self._seated, self._bias = self._sent(seated), None
        self._sees = self._sees[parents].scatter_(1, self._slot[:, None], True)

    def attend(self, layer: int, query: Tensor, entries: Tensor, scale: float) -> Tensor:
        keys, values = self.store(layer, entries).chunk(2, dim=1)
        (trees, seats), group = self._seated.shape, query.shape[1] // keys.shape[1]
        if self._bias is None:
            visible = self._sees[:, : self._slots][self._seated].repeat_interleave(group, dim=1)
            self._bias = bias_of(visible[:, None], values.dtype)
        by_tree = query[None] if trees == 1 else query[self._seated]  # one tree's rows are its seats
        folded = by_tree.unflatten(2, (-1, group)).transpose(1, 2).flatten(2, 3)  # [trees, key heads, seats * group, _]
        attended = scaled_dot_product_attention(folded, keys, values, self._bias, scale=scale)
        by_seat: Tensor = attended.unflatten(2, (seats, group)).transpose(1, 2)
        return (by_seat[0] if trees == 1 else by_seat[self._tree, self._seat]).flatten(1, 2)

    def store(self, layer: int, entries: Tensor) -> Tensor:
        """`entries` is [tokens, key heads and value heads, head_dim]. Returns the layer's slots in use."""
        if self._stored is None:
            self._stored = entries.new_empty(
                self._layers, len(self._used), entries.shape[1], self._room, entries.shape[2]
            )
        if self._cleared < self._slots:  # a stray NaN would get through a mask; a host backs only what is touched
            self._stored[:, :, :, self._cleared : self._slots + _CLEARED_AHEAD] = 0
            self._cleared = self._slots + _CLEARED_AHEAD
        stored = self._stored[layer]
        stored[self._tree, :, self._slot] = entries
        return stored[:, :, : self._slots]

    def _sent(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, non_blocking=True)
