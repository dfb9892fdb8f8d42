"""What the benchmarks share: clocks, and a fresh process for each side."""

import multiprocessing
import os
import platform
import re
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from statistics import median
from typing import TypeVar
from unittest.mock import patch

import torch

from faithful_agent.cli.main import tune_process

T = TypeVar("T")


class Clock:
    """Seconds by phase, for each of a series of steps."""

    def __init__(self) -> None:
        self.laps: list[dict[str, float]] = []
        self._start = 0.0

    def start(self) -> None:
        self.laps.append(defaultdict(float))
        self._start = _now()

    def stop(self) -> None:
        self.laps[-1]["step"] = _now() - self._start

    @contextmanager
    def lap(self) -> Iterator[None]:
        self.start()
        yield
        self.stop()

    def watch(self, owner: object, function: str, phase: str) -> None:
        original = getattr(owner, function)

        @wraps(original)  # transformers reads the signature
        def timed(*arguments: object, **options: object) -> object:
            start = _now()
            result = original(*arguments, **options)
            self.laps[-1][phase] += _now() - start
            return result

        setattr(owner, function, timed)

    def medians(self, laps: slice) -> dict[str, float]:
        return {phase: median(lap[phase] for lap in self.laps[laps]) for phase in self.laps[laps][0]}


def apart(side: Callable[..., T], *arguments: object, is_ours: bool = True) -> T:
    """In a process of its own, so that its peak memory is its own.

    Only our side gets our command's settings, such as the small oneDNN cache, which could slow another library down.
    """
    with patch.dict(os.environ):
        if is_ours:
            tune_process()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), tune_process if is_ours else None) as pool:
            return pool.submit(side, *arguments).result()


def peak_gb() -> float:
    """Of the GPU where there is one, else of the whole process."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated() / 1e9
    status = Path("/proc/self/status")
    if status.exists():  # Linux lets a child's ru_maxrss start at its parent's
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} threads"


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
