"""What ends a model's work early: a signal, or running out of memory."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from faithful_agent.core.errors import InputError

STOPPED = 128 + signal.SIGTERM  # the exit code


@contextmanager
def on_stop_signal(react: Callable[[], None]) -> Iterator[None]:
    """Call `react` on SIGTERM and on Ctrl-C, in place of what they would do."""
    before = {number: signal.signal(number, lambda *_: react()) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


# Running out of memory, told with the setting to change.

TOO_LARGE = "the model does not fit; free the GPU, or choose a smaller model.name"
_WORDS = ("out of memory", "ALLOC_FAILED", "can't allocate memory")  # of CUDA and NCCL, cuBLAS, and the CPU


@contextmanager
def if_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or any(words in str(error) for words in _WORDS):
            raise InputError(f"out of memory; {remedy}") from None
        raise
