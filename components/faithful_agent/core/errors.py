"""The errors that get a message and no traceback, and keeping secrets out of what is shown or stored."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input or settings. The message names the place, the cause and the remedy."""


class NotFiniteError(InputError):
    """A model's numbers have overflowed."""


class TransientError(RuntimeError):
    """A fault that another try may not meet, such as a service that is down. The message names what failed."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file, line or record in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


# Keeping secrets out of text that is shown or stored.

_CREDENTIALS_IN_ADDRESS = re.compile(r"://[^/\s]*@")
_SECRET_NAME = re.compile(r"SECRET|PASSWORD|TOKEN$|_KEY(_ID)?$|AUTH_STRING")
_SHORTEST_SECRET = 8  # hiding a value such as "1" would garble a log and protect nothing


def without_passwords(text: str) -> str:
    return _CREDENTIALS_IN_ADDRESS.sub("://", text)


def redacted(text: str, environment: Mapping[str, str]) -> str:
    """The text with the name of each secret variable in place of its value."""
    for name, value in environment.items():
        if len(value) >= _SHORTEST_SECRET and value in text and _SECRET_NAME.search(name.upper()):
            text = text.replace(value, f"${name}")
    return without_passwords(text)
