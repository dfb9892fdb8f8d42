"""Taking turns. The kernel frees these locks when their holder dies, and they hold across containers."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say


@contextmanager
def exclusive(path: Path, holder: str, log: Callable[[str], None] = say) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if _is_starting_worker():  # its parent holds the lock, and waits for it
            raise InputError(
                'a worker process ran your script again; put its work under `if __name__ == "__main__":`'
            ) from None
        log(f"Waiting for {holder} to end.")
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()


def _is_starting_worker() -> bool:
    """While a spawned process imports its parent's script, it has its name and does not yet know its parent."""
    return multiprocessing.current_process().name != "MainProcess" and not multiprocessing.parent_process()
