"""Text and JSON as people save them."""

import gzip
import io
import json
import zlib
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError

READ_ERRORS = (EOFError, OSError, UnicodeError, zlib.error)  # of a file from `open_text`

_DEEPEST = 200  # levels; pickling and validation recurse, and fail well before the parser does


def open_text(path: Path) -> io.TextIOWrapper:
    """Bytes that are not UTF-8 come through as surrogates, so that they spoil only their own line."""
    with path.open("rb") as file:
        raw = gzip.GzipFile(path) if file.read(2) == b"\x1f\x8b" else path.open("rb")
    return io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), errors="surrogateescape")


def parse_json(content: bytes | str) -> Any:
    try:
        value = json.loads(content)
        _check_depth(value)
        json.dumps(value, ensure_ascii=False).encode()  # an escape can spell half a surrogate pair
    except UnicodeError:
        raise InputError("the text is not valid UTF-8; save it with that encoding") from None
    except RecursionError:
        raise InputError(f"the JSON is nested over {_DEEPEST} levels deep; flatten it") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None
    return value


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(_DEEPEST + 1):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise RecursionError
