"""The errors that get a message and no traceback, and keeping secrets out of what is shown or stored."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote

# From this length a secret is hidden in an agent's answers too. A shorter one, such as "anything", may be a word there.
NO_WORD = 16

_CREDENTIALS_IN_ADDRESS = re.compile(r"://[^/\s]*@")
_SECRET_NAME = re.compile(r"SECRET|PASSW(OR)?D|TOKEN$|(_|API)KEY(_ID|_?\d+|S)?$|AUTH_STRING")
_SHORTEST_SECRET = 8  # hiding a value such as "1" would garble a log and protect nothing
_TELLING = 20  # characters from the start of a secret
# A key may come from the user's code or a file. It is known by what precedes it, or by its maker's prefix.
_LIKE_A_KEY = re.compile(
    r"""(?P<lead>(?i:[?&](?:key|token|sig)=|\bbearer\s|(?:api.?key|access.?token|secret|signature)['"]?\s?[:=]\s?['"]?))"""
    r"(?=[\w%+/.~-]{0,200}\d)[\w%+/.~-]{12,}=*"
    r"|\b(?:sk-|hf_|gsk_|xai-|AIza)(?=[\w-]{0,200}\d)[\w-]{20,}",
    re.ASCII,
)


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


def without_passwords(text: str) -> str:
    return _CREDENTIALS_IN_ADDRESS.sub("://", text)


def redacted(text: str, environment: Mapping[str, str]) -> str:
    """The text with the name of each secret variable in place of its value, and without what looks like a key.

    Shorten a text only afterwards, since half a key may not be known for one.
    """
    for name, value in environment.items():
        if _SECRET_NAME.search(name.upper()):
            text = without_secret(text, name, value)
    return without_passwords(_LIKE_A_KEY.sub(lambda found: f"{found['lead'] or ''}[key]", text))


def without_secret(text: str, name: str, value: str) -> str:
    """Also where the value is escaped for an address or for JSON, or a library has cut it short."""
    value = value.strip()
    if len(value) < _SHORTEST_SECRET:
        return text
    for spelling in dict.fromkeys((value, quote(value, safe=""), quote(value), value.replace("/", "\\/"))):
        text = text.replace(spelling, f"${name}")
        head, rest = spelling[:_TELLING], spelling[_TELLING:]
        if head in text:
            cut_short = re.escape(head) + "".join(f"{re.escape(char)}?" for char in rest)
            text = re.sub(cut_short, lambda _: f"${name}", text)
    return text
