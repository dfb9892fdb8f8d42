"""Stored files: writes that leave the whole result or nothing, lists of records, kept results, and hashes."""

import csv
import glob
import hashlib
import io
import json
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from faithful_agent.core.errors import InputError

GITIGNORE = ".gitignore"

_IGNORE_ALL = b"# Written by faithful-agent: screenshots and typed text are private.\n*\n"
_SCRATCH_SUFFIX = ".????????.partial"
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)\s*[-=+@－＝＋＠]")


def _scratch(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    scratch = _scratch(path)
    try:
        with scratch.open("wb") as file:
            yield file
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as file:
        file.write(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `path` when the block ends well. A second writer is refused."""
    scratch, replaced = _scratch(path), _scratch(path)
    with _sole_writer(path):
        scratch.mkdir()
        try:
            yield scratch
            if path.exists():
                path.replace(replaced)
            scratch.replace(path)
            for leftover in path.parent.glob(f".{glob.escape(path.name)}{_SCRATCH_SUFFIX}"):  # a killed writer's too
                shutil.rmtree(leftover, ignore_errors=True)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    """The kernel frees the lock of a writer that is killed. Its file is named as scratch is, and counts as none."""
    from filelock import FileLock, Timeout  # Recorder runs without it

    file = path.with_name(f".{path.name}.lockfile.partial")
    try:
        held = FileLock(file, blocking=False).acquire()
    except Timeout:
        raise InputError(f"another process is writing {path}; wait for it to end, or name another folder") from None
    with held:
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def is_vacant(folder: Path) -> bool:
    """Whether a folder is missing, or holds nothing but what a killed writer or `keep_out_of_git` left."""
    if not folder.is_dir():
        return not folder.exists()
    left = (entry for entry in folder.iterdir() if not entry.match(f".*{_SCRATCH_SUFFIX}"))
    return all(entry.name == GITIGNORE and entry.read_bytes() == _IGNORE_ALL for entry in left)


def keep_out_of_git(folder: Path, *ours: str) -> None:
    """Call it before writing there. A vacant folder is hidden whole; in any other, only the entries named `ours`."""
    file = folder / GITIGNORE
    if is_vacant(folder):
        write_bytes(file, _IGNORE_ALL)
        return
    lines = file.read_bytes().splitlines() if file.exists() else []
    if b"*" not in lines and (missing := [line for name in ours if (line := f"/{name}".encode()) not in lines]):
        with file.open("ab") as appended:
            appended.write(b"\n".join([b"", *missing, b""]))


# Lists of flat records: JSON Lines between stages, CSV for plots.


def write_records(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    with new_file(path) as file:
        file.writelines(json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records)


def read_records(path: Path) -> list[dict[str, Any]]:
    with path.open("rb") as file:
        return [json.loads(line) for line in file]


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    text, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    lines: list[Sequence[object]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(map(_inert, line) for line in lines)
    write_bytes(path, text.getvalue().encode())


def _inert(cell: object) -> object:
    """A spreadsheet takes what follows an apostrophe as text. `csv` may leave a carriage return unquoted."""
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(cell) else text


# Results that cost money or hours, kept in a file each under a hash of their question. A kill loses none.


@dataclass(frozen=True)
class Memo:
    folder: Path

    def path(self, question: object) -> Path:
        name = hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()[:32]
        return self.folder / name[:2] / f"{name}.json"

    def get(self, question: object) -> Any:
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave a file empty
            return json.loads(self.path(question).read_bytes())
        return None

    def put(self, question: object, result: object) -> None:
        write_json(self.path(question), result)


# Content hashes of files and folders.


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
