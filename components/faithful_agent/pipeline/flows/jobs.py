"""A piece of work as the flows get it, and how its failure is told."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.runtime import Retrain
from faithful_agent.pipeline.runners.process import Log


@dataclass(frozen=True)
class Job:
    name: str
    after: Sequence[str]  # the jobs whose results it uses
    run: Callable[[Log], bool]  # takes a function that logs a line; returns False if its result was cached
    retry_delays: Sequence[float]  # seconds
    timeout_seconds: float


def job_for(settings: Retrain, name: str, after: Sequence[str], work: Callable[[Log], bool | None], gpu: bool) -> Job:
    delays = [settings.retry_seconds * 2**number for number in range(settings.retries)]
    hours = settings.gpu_timeout_hours if gpu else settings.timeout_hours
    return Job(name, after, lambda log: work(log) is not False, delays, 3600 * hours)


def explains_itself(error: BaseException | None) -> bool:
    return isinstance(error, InputError | TransientError | TimeoutError)


def hide_needless_tracebacks() -> None:
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and explains_itself(record.exc_info[1]):
        record.exc_info = None
    return True
