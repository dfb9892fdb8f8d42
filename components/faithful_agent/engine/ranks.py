"""The processes of one job. Where there is only one, all of this does the obvious thing."""

from collections.abc import Sequence
from typing import Any, TypeVar

from torch import distributed

T = TypeVar("T")


class Halted(BaseException):
    """One of the processes has called `halt`."""


def _are_launched() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def count() -> int:
    return distributed.get_world_size() if _are_launched() else 1


def rank() -> int:
    return distributed.get_rank() if _are_launched() else 0


def is_first() -> bool:
    return rank() == 0


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's part, which may be empty. Neighbours stay together."""
    start, end = (-(-len(items) * edge // count()) for edge in (rank(), rank() + 1))
    return items[start:end]


def gathered(mine: T) -> list[T]:
    """Each process's value, in order of rank. All must call this at the same point, and wait for each other."""
    everyones: list[Any] = [mine] * count()
    if count() > 1:
        distributed.all_gather_object(everyones, mine)
    if any(theirs is Halted for theirs in everyones):
        raise Halted
    return everyones


def joined(mine: Sequence[T]) -> list[T]:
    """The inverse of `share`."""
    return [item for part in gathered(mine) for item in part]


def meet() -> None:
    gathered(None)


def halt() -> None:
    """Raise `Halted` in all processes. The others must next wait in this module, and not inside DeepSpeed."""
    gathered(Halted)
