"""Waiting for a service that is down."""

import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from tenacity import RetryError, Retrying, retry_if_exception, wait_exponential

from faithful_agent.core.errors import TransientError, without_passwords
from faithful_agent.core.progress import say

T = TypeVar("T")

_PAUSE = wait_exponential(max=10)


def wait_out(call: Callable[[], T], service: str, is_outage: Callable[[Exception], bool], seconds: float) -> T:
    """Repeat an idempotent `call` until the service answers, or `seconds` have passed since it first did not."""
    service = without_passwords(service)

    @cache
    def deadline() -> float:
        """tenacity's own would count from the call's start, and an upload may run for long before it fails."""
        say(f"{service} does not answer; trying again for {seconds:g} s")
        return time.monotonic() + seconds

    retrying = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, Exception) and is_outage(error)),
        stop=lambda _: deadline() <= time.monotonic(),
        wait=lambda state: max(min(_PAUSE(state), deadline() - time.monotonic()), 0),
    )
    try:
        return retrying(call)
    except RetryError as error:
        cause = without_passwords(str(error.last_attempt.exception()))
        raise TransientError(
            f"{service} has not answered for {seconds:g} s (runtime.outage_seconds); start it or correct its "
            f"address, and run again. Finished stages are kept. Cause: {cause:.300}"
        ) from None
