"""The files that ingest will read, by relative name and hash or ETag."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import track
from faithful_agent.core.settings.ingest import Ingest, Limits, PathSource
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import file_digest, write_json
from faithful_agent.data.buckets.mirror import bucket_source
from faithful_agent.data.listing import is_companion, is_log, is_remote, root_of, source_files
from faithful_agent.data.log_lines import Losses, good_lines
from faithful_agent.data.logs import entries, exists, is_step_log, linked_file


def source_fingerprints(settings: Ingest, runtime: Runtime, memo_file: Path) -> list[dict[str, str]]:
    """Hashes are remembered by size and times of change, so only new or changed files are read."""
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
        if isinstance(source, PathSource) and is_remote(source.path):
            fingerprints.append({each.key: each.etag for each in bucket_source(source.path, runtime).objects()})
        elif isinstance(source, PathSource):
            files = sorted(_files(source, settings.limits).items())
            fingerprints.append({name: content_hash(path) for name, path in track(files, f"hash {source.path}")})
    write_json(memo_file, current)
    return fingerprints


def _files(source: PathSource, limits: Limits) -> dict[str, Path]:
    path = Path(source.path).expanduser()
    files, root = source_files(path), root_of(path)
    if path.is_file() and not is_log(path):
        files += (neighbour for neighbour in root.iterdir() if is_companion(neighbour.name, path))
    for log in list(filter(is_step_log, files)):
        files += _linked(log, root, source, limits)
    return {_name(file, root): file for file in files if exists(file) and file.is_file()}


def _name(file: Path, root: Path) -> str:
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def _linked(log: Path, root: Path, source: PathSource, limits: Limits) -> Iterator[Path]:
    """What a log points to, which may lie outside its folder. Ingest is the one to report a bad entry."""
    for _, _, line in good_lines(log, entries(log, limits), Losses()):
        for written in filter(None, (line.screenshot, line.hierarchy)):
            with suppress(InputError):
                yield linked_file(log, written, root, source)
