"""Content hashes of files and folders."""

import hashlib
from pathlib import Path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def visible_files(folder: Path) -> list[Path]:
    """The files below a folder, in a fixed order, without hidden ones such as `.git` and `.DS_Store`."""
    found = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_file():
            found.append(entry)
        elif entry.is_dir() and not folder.resolve().is_relative_to(entry.resolve()):  # a link upward would loop
            found += visible_files(entry)
    return found


def digest(path: Path) -> str:
    if path.is_file():
        return file_digest(path)
    listing = "".join(f"{file.relative_to(path).as_posix()} {file_digest(file)}\n" for file in visible_files(path))
    return hashlib.sha256(listing.encode()).hexdigest()
