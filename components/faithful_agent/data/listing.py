"""Which files make up a source on disk. Ingest reads them, and the fingerprint watches them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.store.files import visible_files
from faithful_agent.core.store.text import READ_ERRORS, open_text

PICTURES = (".png", ".jpg", ".jpeg", ".webp")
OTHER_LOGS = (
    "Any agent's episodes can be given as a step log: a .jsonl file with `episode`, `step`, `goal`, `screenshot` and "
    "`action` on each line, which `faithful_agent.Recorder` writes from inside the agent's loop. See docs/data.md"
)

_ROTATION = re.compile(r"[._-]\d[\d._t:-]*$")
_GOAL_KEY = re.compile(r'"(goal|task|instruction)" ?:|(^|[,;\t])(goal|task|instruction)[,;\t\n]')  # in JSON or CSV
_NAMED = 5


def check_exists(source: Path) -> None:
    if not source.exists():
        raise InputError(f"the source {source} does not exist")


def source_files(source: Path) -> list[Path]:
    check_exists(source)
    return visible_files(source) if source.is_dir() else [source]


def is_log(path: Path) -> bool:
    """By its name. A `.json` file may be one too, or anything else."""
    return _unrotated(path).endswith((".jsonl", ".ndjson"))


def may_be_log(path: Path) -> bool:
    return is_log(path) or _unrotated(path).endswith(".json")


def _unrotated(path: Path) -> str:
    """The name that a log had before logrotate or Python's logging put a number or a date after it."""
    return _ROTATION.sub("", path.name.lower().removesuffix(".gz"))


def warn_of_unread_logs(unread: Iterable[Path]) -> None:
    """`unread` holds the files of a source that no reader takes."""
    if logs := list(filter(_looks_like_a_log, unread)):
        more = f" and {len(logs) - _NAMED} more" if len(logs) > _NAMED else ""
        say(
            f"warning: not read, though like a step log: {', '.join(map(str, logs[:_NAMED]))}{more}. A step log is "
            "a .jsonl or .json file, plain or gzipped, whose entries have `episode`, `step`, `goal`, `screenshot` "
            "and `action`"
        )


def _looks_like_a_log(path: Path) -> bool:
    name = path.name.lower()
    if ".jsonl" in name or ".ndjson" in name:
        return True
    if path.suffix.lower() in (*PICTURES, ".xml"):
        return False
    with suppress(*READ_ERRORS), open_text(path) as file:
        start = file.read(2**16).lower()
        return "action" in start and ("screenshot" in start or "image" in start) and bool(_GOAL_KEY.search(start))
    return False


def is_named_as_shard(path: Path) -> bool:
    return bool(re.search(r"-\d{5}-of-\d{5}(\.gz)?$|\.tfrecords?(\.gz)?$", path.name))


def root_of(source: Path) -> Path:
    return source if source.is_dir() else source.parent


def is_companion(name: str, file: Path) -> bool:
    """Whether a neighbour is read along with a file: a shard's split lists, an AITZ episode's screenshots."""
    return name.endswith("splits.json") or name.startswith(f"{file.stem}_")


def is_remote(source: str) -> bool:
    return source.lower().startswith(("s3://", "gs://"))
