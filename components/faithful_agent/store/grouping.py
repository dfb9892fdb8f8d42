"""Gathering a stream into groups on disk, so that memory holds one group at a time."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from tempfile import TemporaryFile
from typing import TypeVar

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[list[T]]:
    """Groups come in the order of their first items. All items have been read before the first group comes."""
    with TemporaryFile() as file:
        offsets: dict[Hashable, list[int]] = defaultdict(list)
        for item in items:
            offsets[key(item)].append(file.tell())
            pickle.dump(item, file)

        def load(offset: int) -> T:
            file.seek(offset)
            item: T = pickle.load(file)
            return item

        for group in offsets.values():
            yield list(map(load, group))
