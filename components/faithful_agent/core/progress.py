"""Progress with time left: a bar on a terminal, plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 20
_silence = threading.Event()


def be_silent() -> None:
    """For all processes of a job but the first."""
    _silence.set()


def say(message: str) -> None:
    if not _silence.is_set():
        tqdm.write(message, file=sys.stderr)


def track(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    yield from track_batches(([item] for item in items), title, total)


def track_batches(batches: Iterable[Sequence[T]], title: str, total: int | None) -> Iterator[T]:
    """For items that are made together: counted singly, the first of a batch would seem to have taken all its time."""
    if sys.stderr.isatty():
        with tqdm(desc=title, total=total, leave=False, dynamic_ncols=True, smoothing=0.05) as bar:
            for batch in batches:
                yield from batch
                bar.update(len(batch))
        return
    done, start = 0, time.monotonic()
    last_line = start
    for batch in batches:
        yield from batch
        done, now = done + len(batch), time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            say(_line(title, done, total, now - start))


def _line(title: str, done: int, total: int | None, elapsed: float) -> str:
    spent = tqdm.format_interval(elapsed)
    if not total:
        return f"{title}: {done} in {spent}"
    return f"{title}: {done}/{total} in {spent}, {tqdm.format_interval(elapsed / done * (total - done))} left"
