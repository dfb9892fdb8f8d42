"""A folder of screenshots, each with or without a hierarchy of the same name. See docs/data.md."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store.text import READ_ERRORS, open_text
from faithful_agent.data.hierarchy import Hierarchy, read_hierarchy
from faithful_agent.data.listing import OTHER_LOGS, PICTURES
from faithful_agent.data.recording import Found, Origin, Reader, read_file, register_format
from faithful_agent.data.screen_tasks import screen_recording

_HIERARCHIES = (".xml", ".XML", ".uix")
_TABLES = {"json", "jsonl", "ndjson", "csv", "tsv", "xlsx", "parquet", "yaml", "yml", "pkl", "pickle", "tfrecord"}
_JSON_START = re.compile(r"\s*(\[\s*)?\{")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def check_holds_no_log(source: str, files: Iterable[Path]) -> None:
    """A log that no reader takes must not leave its pictures to be read as screens, with goals that nobody set."""
    others = (file for file in files if not is_picture(file) and file.suffix not in _HIERARCHIES)
    if suspect := next(filter(_may_hold_steps, others), None):
        raise InputError(
            f"{source} holds no step log, but its {suspect.name} may be a log. If the screenshots are screens without "
            f"goals, move it elsewhere; if it is a log, convert it or add its reader. {OTHER_LOGS}"
        )


def read(path: Path, origin: Origin) -> Iterator[Found]:
    yield partial(screen_recording, "screens", path, partial(_hierarchy, path, origin.limits), origin)


def _hierarchy(picture: Path, limits: Limits, size: Size) -> Hierarchy:
    dump = next(filter(Path.is_file, map(picture.with_suffix, _HIERARCHIES)), None)
    if dump is None:
        return Hierarchy()
    content = read_file(dump)
    with located(str(dump)):
        return read_hierarchy(content, size, limits)


def _may_hold_steps(file: Path) -> bool:
    """By its name, or because it starts as JSON does."""
    if _TABLES.intersection(file.name.lower().split(".")[1:]):
        return True
    try:
        with open_text(file) as text:
            return bool(_JSON_START.match(text.read(1000)))
    except READ_ERRORS:
        return False


register_format("screens", Reader(is_picture, read))
