"""Keeping secrets out of text that is shown or stored."""

import re
from collections.abc import Mapping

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
