"""Work on all cores, or on several threads, with results in order and few items in flight.

joblib's generators run ahead of a slow reader without bound, so the pools are the standard library's.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from itertools import chain
from typing import TypeVar

from faithful_agent.core import plugins
from faithful_agent.core.errors import TransientError

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_ALONE = 1.0  # about what starting the other processes costs
_AHEAD = 4  # items for each worker, so that one slow item idles nobody


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item], workers: int | None) -> Iterator[Result]:
    """`work`, items and results must pickle. A short job never leaves this process."""
    workers = workers or core_count()
    items, start = iter(items), time.monotonic()
    for item in items:
        if workers > 1 and time.monotonic() - start >= _SECONDS_ALONE:
            # A forked child would inherit the locks of MLflow's and Arrow's threads.
            spawning = multiprocessing.get_context("spawn")
            pool = ProcessPoolExecutor(workers, spawning, _start_worker, (plugins.loaded_files(),))
            try:
                yield from _in_order(pool, partial(_in_worker, work), chain([item], items), _AHEAD * workers)
            except BrokenProcessPool:
                raise TransientError("a worker died, perhaps for want of memory; lower runtime.workers") from None
            return
        yield work(item)


def on_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    return _in_order(ThreadPoolExecutor(threads), work, items, _AHEAD * threads)


def _in_order(pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """`Executor.map` would take all items at once."""
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        # A process may still write into a folder that the caller is about to remove. A thread may be asleep for long.
        pool.shutdown(wait=isinstance(pool, ProcessPoolExecutor), cancel_futures=True)


def _in_worker(work: Callable[[Item], Result], item: Item) -> Result:
    with plugins.exits_refused():  # the parent would get the exit without its traceback, and take it for its own
        return work(item)


def _start_worker(plugin_files: list[str]) -> None:
    """It ends with its parent."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=watch, daemon=True).start()
    plugins.load(plugin_files)
