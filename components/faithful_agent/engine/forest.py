"""Sequences packed as prefix trees, so that whatever they share is computed once.

Each screen is the trunk of one tree. Tasks branch off where their prompts differ, and rollouts where their answers
do. Nodes are stored depth first, so node `j` is an ancestor of `i`, or `i` itself, exactly when `j <= i < ends[j]`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Screen:
    """The start of every prompt about one screenshot, up to the end of the image."""

    ids: Tensor  # [tokens]
    positions: Tensor  # [axes, tokens]: one axis for ordinary RoPE, three for M-RoPE
    features: dict[str, Tensor]  # the vision tower's output; see vision.py
    is_shared: bool = True  # whether the sequences that start with it compute it once

    @property
    def next_position(self) -> int:
        return int(self.positions.max()) + 1


@dataclass(frozen=True)
class Prompt:
    screen: Screen
    ids: tuple[int, ...]  # from the end of the image to the start of the answer


@dataclass(frozen=True)
class Forest:
    ids: Tensor  # [nodes]
    positions: Tensor  # [axes, nodes]
    ends: Tensor  # [nodes]: one past each node's last descendant
    screens: list[Screen]  # one a tree
    roots: list[int]  # each tree's first node
    paths: list[list[int]]  # for each sequence, the nodes of its tokens after the screen


def pack(sequences: Sequence[Prompt]) -> Forest:
    by_screen: dict[Screen, list[int]] = defaultdict(list)
    for at, sequence in enumerate(sequences):
        by_screen[sequence.screen].append(at)

    ids: list[int] = []
    ends: list[int] = []
    positions: list[Tensor] = []
    roots: list[int] = []
    paths: list[list[int]] = [[] for _ in sequences]
    for screen, members in by_screen.items():
        roots.append(len(ids))
        tokens, depths, branch_ends, branch_paths = _branches([sequences[at].ids for at in members])
        first = len(ids) + len(screen.ids)
        ids += screen.ids.tolist() + tokens
        ends += [len(ids)] * len(screen.ids) + [first + end for end in branch_ends]
        positions += [screen.positions, (torch.tensor(depths) + screen.next_position).expand(len(screen.positions), -1)]
        for at, path in zip(members, branch_paths, strict=True):
            paths[at] = [first + node for node in path]
    return Forest(torch.tensor(ids), torch.cat(positions, dim=1), torch.tensor(ends), list(by_screen), roots, paths)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def _branches(texts: list[tuple[int, ...]]) -> tuple[list[int], list[int], list[int], list[list[int]]]:
    """Token, depth and end of each node of one tree, and each text's path. Sorting gives the depth-first order."""
    tokens: list[int] = []
    depths: list[int] = []
    ends: list[int] = []
    paths: list[list[int]] = [[] for _ in texts]
    path: list[int] = []
    for at in sorted(range(len(texts)), key=texts.__getitem__):
        text = texts[at]
        shared = shared_length([tokens[node] for node in path], text)
        path = paths[at] = [*path[:shared], *range(len(tokens), len(tokens) + len(text) - shared)]
        tokens += text[shared:]
        depths += range(shared, len(text))
        ends += [0] * (len(text) - shared)
        for node in path:
            ends[node] = len(tokens)
    return tokens, depths, ends, paths
