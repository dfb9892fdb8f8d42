"""Whether a folder that the user names may be filled."""

from pathlib import Path

_LEFT_BY_A_KILLED_WRITER = ".*.????????.partial"  # see store/atomic.py


def is_vacant(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return all(entry.match(_LEFT_BY_A_KILLED_WRITER) for entry in folder.iterdir())
