"""A local copy of a source in a bucket. Only new or changed objects are fetched, and deleted ones are dropped."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

from faithful_agent.core.progress import say, track
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import write_records
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.data.buckets.bucket import BucketSource, Object

_DOWNLOADS_AT_ONCE = 8


def bucket_source(address: str, runtime: Runtime) -> BucketSource:
    if address.lower().startswith("gs://"):
        from faithful_agent.data.buckets.gcs import GcsSource

        return GcsSource(address, runtime)
    from faithful_agent.data.buckets.s3 import S3Source

    return S3Source(address, runtime)


@contextmanager
def mirrored(source: BucketSource, cache: Path) -> Iterator[Path]:
    """The source as a local path, which no other run changes meanwhile."""
    home = cache / source.address.partition(":")[0] / hashlib.sha256(source.address.encode()).hexdigest()[:16]
    bucket = home / "objects"
    with exclusive(home / "lock", f"another reader of {source.address}"):
        (home / "unfinished").mkdir(exist_ok=True)
        _update(source, bucket, home / "etags.jsonl", home / "unfinished")
        shutil.rmtree(home / "unfinished")
        yield bucket / source.key


def _update(source: BucketSource, bucket: Path, ledger: Path, unfinished: Path) -> None:
    """The ledger gains a line after each download, so an interrupted update loses none."""
    wanted, etags = source.objects(), _read_ledger(ledger)
    kept = {each.key: each for each in wanted if etags.get(each.key) == each.etag and _is_whole(bucket, each)}
    write_records(ledger, map(vars, kept.values()))
    for path in sorted(bucket.rglob("*"), reverse=True):
        if path.is_dir():
            with suppress(OSError):  # it still holds something
                path.rmdir()
        elif path.relative_to(bucket).as_posix() not in kept:
            path.unlink()

    recording = Lock()

    def fetch(each: Object) -> None:
        partial = unfinished / hashlib.sha256(repr(each).encode()).hexdigest()[:32]
        source.download(each, partial)
        (bucket / each.key).parent.mkdir(parents=True, exist_ok=True)
        with recording, ledger.open("a", encoding="utf-8") as lines:
            partial.replace(bucket / each.key)
            lines.write(json.dumps(vars(each)) + "\n")

    pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
    try:
        downloads = [pool.submit(fetch, each) for each in wanted if each.key not in kept]
        for download in track(as_completed(downloads), f"fetch {source.address}", len(downloads)):
            download.result()
    except BaseException:
        source.abandoned.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    dropped = len(etags.keys() - {each.key for each in wanted})
    say(f"{source.address}: {len(downloads)} objects fetched, {len(kept)} unchanged, {dropped} dropped")


def _is_whole(bucket: Path, each: Object) -> bool:
    return (bucket / each.key).is_file() and (bucket / each.key).stat().st_size == each.size


def _read_ledger(ledger: Path) -> dict[str, str]:
    etags = {}
    with suppress(FileNotFoundError, ValueError), ledger.open("rb") as lines:  # the last line may be cut off
        for entry in map(json.loads, lines):
            etags[entry["key"]] = entry["etag"]
    return etags
