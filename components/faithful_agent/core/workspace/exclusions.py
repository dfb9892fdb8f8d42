"""The user's list of steps to leave out: an id a line, and comments after `#`."""

import re
from collections.abc import Iterable, Set
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.steps import Step
from faithful_agent.core.store.text import open_text

_COMMENT = re.compile(r"(^#|\s#(\s|$)|(\s\s|\t)#).*")
_QUOTED = re.compile(r'"(.+?)"(\s+#.*)?')
_MAY_BE_COMMENT = re.compile(r"\s+#")


def read_exclusions(path: Path) -> frozenset[str]:
    """The `#` of `log/Order #12` may be part of an id, so it is left for `without_comments` to judge."""
    if not path.exists():
        return frozenset()
    try:
        with open_text(path) as file:
            text = file.read()
        text.encode()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} ({error}); save it as UTF-8 text") from None
    return frozenset(_entry(line.strip()) for line in text.split("\n")) - {""}


def without_comments(entries: Set[str], steps: Iterable[Step]) -> frozenset[str]:
    """Each entry up to the first `#` that is no part of the name of an episode of `steps`."""
    if not any(map(_MAY_BE_COMMENT.search, entries)):
        return frozenset(entries)
    episodes = {step.episode_id for step in steps}

    def cut(entry: str) -> str:
        ends = (found.start() for found in re.finditer(r"/|\s+#|$", entry))
        named = max((end for end in ends if entry[:end] in episodes), default=None)
        comment = None if named is None else _MAY_BE_COMMENT.search(entry, named)
        return entry[: comment.start()] if comment else entry

    return frozenset(map(cut, entries))


def _entry(line: str) -> str:
    quoted = _QUOTED.fullmatch(line)
    return quoted[1] if quoted else _COMMENT.sub("", line).strip()
