"""Step logs as files: their entries however they were saved, and the files that those point to."""

import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.ingest import Limits, PathSource
from faithful_agent.core.spellings import folded_keys
from faithful_agent.core.store.text import READ_ERRORS, open_text, parse_json
from faithful_agent.data.listing import is_log, may_be_log

_BLANK = "\ufeff \t\n"  # joined files have a BOM in the middle
_BETWEEN = re.compile(f"[{_BLANK},]*")
_CHUNK = 2**16
_OTHER_NAMES = {
    "episode": ("episode_id",),
    "step": ("step_id", "step_index"),
    "goal": ("task",),
    "time": ("timestamp", "date"),
    "screenshot": ("screenshot_path", "image", "image_path"),
}


def _json_values(file: io.TextIOWrapper, limits: Limits) -> Iterator[tuple[str, Any]]:
    """Each value's place, and the value or an `InputError`."""
    longest, is_first = int(limits.line_mib * 2**20), True
    for number in count(1):
        if not (line := file.readline(longest + 1)):
            return
        text = line.strip(_BLANK)
        if is_first and (text.startswith("[") or _opens_an_object(text, file)):
            yield from _spread_over_lines(line.lstrip(_BLANK), file, limits)
            return
        if len(line) > longest:
            yield f"line {number}", InputError(f"the line is {_over(limits)}")
            return
        if text:
            is_first = False
            yield f"line {number}", _parsed(text)


def _opens_an_object(line: str, file: io.TextIOWrapper) -> bool:
    """Unlike a line that was cut off, it goes on with a key."""
    if not (line.startswith("{") and line.endswith(",")):
        return line == "{"
    at, following = file.tell(), file.readline(_CHUNK)
    file.seek(at)
    return following.lstrip().startswith('"')


def _spread_over_lines(text: str, file: io.TextIOWrapper, limits: Limits) -> Iterator[tuple[str, Any]]:
    """`text` is what has been read of the file. Memory holds one entry, however long an array is."""
    decoder, at, number, total, in_array = json.JSONDecoder(), 0, 1, len(text), False
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            _, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):  # damaged, or only not yet read to its end
            text, at = text[at:], 0
            if len(text) > limits.line_mib * 2**20:
                yield f"entry {number}", InputError(f"the entry is not valid JSON, or is {_over(limits)}")
                return
            if not (more := file.read(max(len(text), _CHUNK))):
                if text or in_array:
                    yield f"entry {number}", _parsed(text) if text else InputError("the array is cut off; end it")
                return
            text, total = text + more, total + len(more)
            if total > limits.record_mib * 2**20:
                over = f"it is over the limit of {limits.record_mib:g} MiB (ingest.limits.record_mib)"
                yield "the array", InputError(f"{over}; write a step a line")
                return
        else:
            yield f"entry {number}", _parsed(text[at:end])
            at, number = end, number + 1


def _over(limits: Limits) -> str:
    return f"over the limit of {limits.line_mib:g} MiB (ingest.limits.line_mib), so the rest of the file was not read"


def _parsed(text: str) -> Any:
    try:
        return parse_json(text)
    except InputError as error:
        return error


def is_step_log(path: Path) -> bool:
    if is_log(path):
        return True
    if not may_be_log(path):
        return False
    try:
        with open_text(path) as file:
            start = file.read(2**20).lower()
    except READ_ERRORS:
        return True  # so that the damage is reported
    return '"action"' in start and '"episode' in start


def entries(path: Path, limits: Limits) -> Iterator[tuple[str, dict[str, Any] | InputError]]:
    """Each entry's place, and its keys under our names or what is wrong with it."""
    try:
        with open_text(path) as file:
            for place, value in _json_values(file, limits):
                yield f"{path}, {place}", value if isinstance(value, InputError) else _entry(value)
    except READ_ERRORS as error:
        yield str(path), InputError(f"the file is cut off, damaged or unreadable ({error})")


def linked_file(log: Path, written: str, root: Path, source: PathSource) -> Path:
    """A path in a log is relative to it, with either kind of separator, and stays below `root`."""
    path = log.parent / written.strip().replace("\\", "/")
    allowed = [root, *(Path(folder).expanduser() for folder in source.also_read)]
    is_stored = path.parent.name == "screenshots" and exists(path.parent.parent / "dataset.json")  # as `steps` prints
    if not is_stored and not any(_tidy(path).is_relative_to(_tidy(folder)) for folder in allowed):
        raise InputError(f"{written!r:.200} lies outside the source; list its folder in the source's `also_read`")
    # macOS and other systems spell an accent in two ways.
    spellings = (log.parent / unicodedata.normalize(form, os.path.relpath(path, log.parent)) for form in ("NFC", "NFD"))
    return path if exists(path) else next(filter(exists, spellings), path)


def exists(path: Path) -> bool:
    return os.access(path, os.F_OK) if "\0" not in str(path) else False  # `Path.exists` raises on too long a name


def _tidy(path: Path) -> Path:
    """Without following links, which only the source's owner can have made."""
    return Path(os.path.normpath(path.absolute()))


def _entry(value: object) -> dict[str, Any] | InputError:
    if not isinstance(value, dict):
        return InputError(f"expected a JSON object, found {value!r:.60}")
    given = folded_keys(value)
    return {ours: given[other] for ours, others in _OTHER_NAMES.items() for other in others if other in given} | given
