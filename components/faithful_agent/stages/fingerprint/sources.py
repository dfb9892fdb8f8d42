"""The files that ingest will read, by relative name and hash or ETag."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from faithful_agent.config.ingest import Ingest, PathSource
from faithful_agent.config.runtime import Runtime
from faithful_agent.progress import track
from faithful_agent.store.atomic import write_json
from faithful_agent.store.digest import file_digest
from faithful_agent.store.sources import is_companion, is_log, is_s3, linked_file, source_files


def source_fingerprints(settings: Ingest, runtime: Runtime) -> list[dict[str, str]]:
    """Hashes are remembered by size and times of change, so only new or changed files are read."""
    memo_file = runtime.cache / "source-hashes.json"
    remembered: dict[str, str] = {}
    with suppress(FileNotFoundError, ValueError):
        remembered = json.loads(memo_file.read_bytes())
    current: dict[str, str] = {}

    def content_hash(path: Path) -> str:
        status = path.stat()
        key = f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        current[key] = current.get(key) or remembered.get(key) or file_digest(path)
        return current[key]

    fingerprints = []
    for source in settings.sources:
        if isinstance(source, PathSource) and is_s3(source.path):
            from faithful_agent.store.s3 import S3Source

            fingerprints.append({each.key: each.etag for each in S3Source(source.path, runtime).objects()})
        elif isinstance(source, PathSource):
            files = sorted(_files(Path(source.path).expanduser(), settings).items())
            fingerprints.append({name: content_hash(path) for name, path in track(files, f"hash {source.path}")})
    write_json(memo_file, current)
    return fingerprints


def _files(source: Path, settings: Ingest) -> dict[str, Path]:
    files = source_files(source)
    root = source if source.is_dir() else source.parent
    if source.is_file() and not is_log(source):
        files += (neighbour for neighbour in root.iterdir() if is_companion(neighbour.name, source))
    for log in list(filter(is_log, files)):
        files += _linked(log, int(settings.limits.line_mib * 2**20))
    return {_name(file, root): file for file in files if file.is_file()}


def _name(file: Path, root: Path) -> str:
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def _linked(log: Path, longest_line: int) -> Iterator[Path]:
    """What a log points to, which may lie outside its folder. Ingest is the one to report a bad line."""
    with log.open("rb") as file:
        while line := file.readline(longest_line):
            with suppress(ValueError, AttributeError, RecursionError):
                step = json.loads(line)
                yield from (linked_file(log, step[key]) for key in ("screenshot", "hierarchy") if step.get(key))
