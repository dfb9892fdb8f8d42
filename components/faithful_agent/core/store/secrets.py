"""The passwords that were typed in stored steps, and keeping them out of what is shown or uploaded."""

import html
import json
import re
from collections.abc import Iterable
from functools import lru_cache

from faithful_agent.core.steps import Step

MASK = "[password]"

_SHORT = 6  # characters, below which a password may also be a part of other words and numbers


def secrets_of(steps: Iterable[Step]) -> frozenset[str]:
    """All that was typed into a password field in these steps' episodes."""
    return frozenset(secret for step in steps for secret in step.secrets)


def masked(text: str, secrets: frozenset[str]) -> str:
    """With `MASK` in place of each secret, also where JSON, Python or HTML has escaped it.

    Mask a page's or a record's texts, and not the finished file: a PIN can look like one of its numbers.
    """
    return _pattern(secrets).sub(MASK, text) if secrets else text


@lru_cache(maxsize=8)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str]:
    forms = {form for secret in secrets for form in _spellings(secret.strip())} | {MASK}
    longest_first = sorted(filter(None, forms), key=lambda form: (-len(form), form))
    whole = "(?<![A-Za-z0-9]){}(?![A-Za-z0-9])"
    return re.compile("|".join((whole if len(f) < _SHORT else "{}").format(re.escape(f)) for f in longest_first))


def _spellings(secret: str) -> set[str]:
    quoted = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1]}
    written = {secret, secret.replace("'", "\\'"), *quoted}
    return written | {json.dumps(each)[1:-1] for each in written} | set(map(html.escape, written))
