"""Progress with time left: a bar on a terminal, plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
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
    if sys.stderr.isatty():
        yield from tqdm(items, desc=title, total=total, leave=False, dynamic_ncols=True, smoothing=0.05)
        return
    start = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            say(_line(title, done, total, now - start))


def _line(title: str, done: int, total: int | None, elapsed: float) -> str:
    spent = tqdm.format_interval(elapsed)
    if not total:
        return f"{title}: {done} in {spent}"
    return f"{title}: {done}/{total} in {spent}, {tqdm.format_interval(elapsed / done * (total - done))} left"
