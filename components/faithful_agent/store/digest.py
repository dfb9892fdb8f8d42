"""Content hashes of files and folders."""

import hashlib
from pathlib import Path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def visible_files(folder: Path) -> list[Path]:
    """The files below a folder, in a fixed order, without hidden ones such as `.git` and `.DS_Store`."""
    found = []
    for entry in sorted(folder.iterdir()):
        if is_hidden(entry.name):
            continue
        if entry.is_file():
            found.append(entry)
        elif entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve()):  # a link upward would loop
            found += visible_files(entry)
    return found


def digest(path: Path, leave_out: str | None = None) -> str:
    """`leave_out` names an entry of the folder."""
    if path.is_file():
        return file_digest(path)
    names = [file.relative_to(path) for file in visible_files(path)]
    listing = "".join(f"{name.as_posix()} {file_digest(path / name)}\n" for name in names if name.parts[0] != leave_out)
    return hashlib.sha256(listing.encode()).hexdigest()
