"""The keys and values of a forest that grows by one token a row.

A tree's keys are stored once, whatever the number of rows that read them. A row is only a mask over its tree's
slots, so a fork copies a mask, and a finished row costs nothing.

The store gets all the room that it can come to need at the start. One that grew would leave a trail of blocks, each a
little too small for the next, and would run out of memory in a late step rather than in the first.
"""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from faithful_agent.engine.attention import ForestLayout, Mask
from faithful_agent.engine.forest import Forest

_CLEARED_AHEAD = 128  # slots


class DecodingLayout:
    """The first forward pass takes the whole forest. Each later one takes a token for each row that `fork` made.

    `growth` is the most tokens that will follow one of the forest's sequences, over all its forks.
    """

    def __init__(self, forest: Forest, growth: int, device: torch.device) -> None:
        self._prefill: ForestLayout | None = ForestLayout(forest, device)
        # At first, a row for each packed sequence.
        last = torch.tensor([path[-1] for path in forest.paths])
        tree = torch.bucketize(last, torch.tensor(forest.roots), right=True) - 1
        tasks = tree.bincount()
        counts, self._row_bank = tasks[tree].unique(return_inverse=True)
        self._row_place = torch.empty_like(last)  # among the rows of its bank
        self._banks = []
        for number, count in enumerate(counts.tolist()):
            rows = self._rows_of(number)
            self._banks.append(_Bank(forest, tree[rows], last[rows], count * growth, device))
            self._row_place[rows] = torch.arange(len(rows))
        self._active: list[tuple[_Bank, Tensor]] = []  # with the rows of each

    def fork(self, parents: Tensor) -> None:
        """Replace the rows by one child of each row in `parents`, where a row may stand often or not at all."""
        self._prefill, self._active = None, []
        self._row_bank, self._row_place = (each[parents.cpu()] for each in (self._row_bank, self._row_place))
        for number, bank in enumerate(self._banks):
            if len(rows := self._rows_of(number)):
                bank.fork(self._row_place[rows].to(parents.device))
                self._row_place[rows] = torch.arange(len(rows))
                self._active.append((bank, rows.to(parents.device)))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        entries = torch.cat([key.to(value.dtype), value])
        if self._prefill:
            for bank in self._banks:
                bank.store(layer, entries[:, :, bank.nodes])
            return self._prefill.attend(layer, query, key, value, scale)
        if len(self._active) == 1:
            return self._active[0][0].attend(layer, query, entries, scale)
        attended = torch.empty_like(query, dtype=value.dtype)
        for bank, rows in self._active:
            attended[:, :, rows] = bank.attend(layer, query[:, :, rows], entries[:, :, rows], scale)
        return attended

    def _rows_of(self, bank: int) -> Tensor:
        return torch.nonzero(self._row_bank == bank)[:, 0]


def slots_needed(trees: Sequence[tuple[int, int]], growth: int) -> int:
    """What a layout reserves for trees with these numbers of sequences and of nodes."""
    alike = Counter(tasks for tasks, _ in trees)
    longest = dict(sorted(trees))
    return sum(count * (longest[tasks] + tasks * growth) for tasks, count in alike.items())


class _Bank:
    """The trees with one number of tasks. They are attended to in one call, and none is padded to a larger one."""

    def __init__(self, forest: Forest, tree: Tensor, last: Tensor, growth: int, device: torch.device) -> None:
        """`tree` and `last` give each row's tree and last node in the forest."""
        trees, row_tree = tree.unique(return_inverse=True)
        roots = torch.tensor(forest.roots)[trees]
        used = forest.ends[roots] - roots
        nodes = roots[:, None] + torch.arange(int(used.max()))  # [trees, slots]
        is_node = nodes < forest.ends[roots, None]
        ends = forest.ends[nodes.clamp(max=len(forest.ids) - 1)]
        sees = (nodes[row_tree] <= last[:, None]) & (last[:, None] < ends[row_tree])
        self.nodes = nodes[is_node].to(device)
        self._tree, self._slot = is_node.nonzero().T.to(device)  # where the tokens of the coming pass are stored
        self._used, self._row_tree, self._row_sees = used.to(device), row_tree.to(device), sees.to(device)
        self._room = nodes.shape[1] + growth
        self._stored: dict[int, Tensor] = {}  # by layer: [key or value, trees, heads, slots, head_dim]
        self._cleared = Counter[int]()

    def fork(self, parents: Tensor) -> None:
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

    def attend(self, layer: int, query: Tensor, entries: Tensor, scale: float) -> Tensor:
        keys, values = self.store(layer, entries)
        trees, seats, _ = self._mask.visible.shape
        if trees == 1:  # the rows are its seats
            return self._mask.attend(query, keys, values, scale)
        seated = query.new_zeros(trees, query.shape[1], seats, query.shape[3])
        seated[self._tree, :, self._seat] = query[0].transpose(0, 1)
        attended = self._mask.attend(seated, keys, values, scale)
        return attended[self._tree, :, self._seat].transpose(0, 1)[None]

    def store(self, layer: int, entries: Tensor) -> Tensor:
        """`entries` is [key or value, heads, tokens, head_dim]. Returns the slots in use."""
        slots = self._row_sees.shape[1]
        if layer not in self._stored:
            self._stored[layer] = entries.new_empty(2, len(self._used), entries.shape[1], self._room, entries.shape[3])
        stored = self._stored[layer]
        if self._cleared[layer] < slots:  # a stray NaN would get through a mask; a host backs only what is touched
            stored[:, :, :, self._cleared[layer] : slots + _CLEARED_AHEAD] = 0
            self._cleared[layer] = slots + _CLEARED_AHEAD
        stored[:, self._tree, :, self._slot] = entries.permute(2, 0, 1, 3)
        return stored[:, :, :, :slots]
