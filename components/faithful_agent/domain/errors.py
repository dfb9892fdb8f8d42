"""The one error that is the user's to fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or settings. The message names the place, the cause and the remedy."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file, line or record in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
