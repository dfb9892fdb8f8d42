"""A source in a public Google Cloud Storage bucket, read over its JSON API without an account.

gcsfs would start a broken download again from its first byte, and a shard can take gigabytes.
"""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import google_crc32c
import requests
import urllib3

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.outages import wait_out
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.data.buckets.bucket import BucketSource, Object

T = TypeVar("T")

_CHUNK = 2**16
_TIMEOUTS = (10, 60)  # to connect, and between two chunks
_BROKEN = (requests.RequestException, urllib3.exceptions.HTTPError)


class GcsSource(BucketSource):
    """An object's `etag` is its CRC32C, which every object has. A download goes on where the last one broke off."""

    def __init__(self, address: str, runtime: Runtime) -> None:
        super().__init__(address)
        self._endpoint = runtime.gcs_endpoint.rstrip("/")
        self._seconds = runtime.outage_seconds

    def listing(self, prefix: str) -> Iterator[Object]:
        query = {"prefix": prefix}
        while True:
            page = self._ask(partial(self._page, query))
            yield from (Object(each["name"], each["crc32c"], int(each["size"])) for each in page.get("items", []))
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def download(self, wanted: Object, file: Path) -> None:
        file.touch()
        while file.stat().st_size < wanted.size:
            if self.abandoned.is_set():
                raise TransientError(f"the download of {wanted.key} was stopped")
            self._ask(partial(self._extend, wanted.key, file))
        if _crc32c(file) != wanted.etag:
            file.unlink()
            raise TransientError(f"gs://{self.bucket}/{wanted.key} arrived damaged, or changed meanwhile; run again")

    def _page(self, query: dict[str, str]) -> Any:
        return self._get("", params=query).json()

    def _extend(self, key: str, file: Path) -> None:
        """A try that gains bytes is no outage, however it ends."""
        had = file.stat().st_size
        # Unless the request accepts gzip, the store would unpack some objects, and then it ignores ranges.
        headers = {"Range": f"bytes={had}-", "Accept-Encoding": "gzip"}
        try:
            with (
                self._get(f"/{quote(key, safe='')}", params={"alt": "media"}, headers=headers, stream=True) as reply,
                file.open("ab" if reply.status_code == 206 else "wb") as out,
            ):
                while not self.abandoned.is_set() and (chunk := reply.raw.read1(_CHUNK, decode_content=False)):
                    out.write(chunk)
        except _BROKEN:
            if file.stat().st_size <= had:
                raise
        if file.stat().st_size <= had and not self.abandoned.is_set():
            raise requests.ConnectionError(f"{key} ends before its listed size")

    def _get(self, path: str, **options: Any) -> requests.Response:
        address = f"{self._endpoint}/storage/v1/b/{quote(self.bucket, safe='')}/o{path}"
        reply = requests.get(address, timeout=_TIMEOUTS, **options)
        if 400 <= reply.status_code < 500 and reply.status_code not in (408, 416, 429):
            raise InputError(
                f"cannot read {self.address}: {reply.status_code} {reply.reason}. Check the address; a gs:// source "
                "must be public"
            )
        reply.raise_for_status()
        return reply

    def _ask(self, call: Callable[[], T]) -> T:
        def is_outage(error: Exception) -> bool:
            return isinstance(error, _BROKEN) and not self.abandoned.is_set()

        return wait_out(call, f"Google Cloud Storage at {self._endpoint}", is_outage, self._seconds)


def _crc32c(file: Path) -> str:
    checksum = google_crc32c.Checksum()
    with file.open("rb") as opened:
        while chunk := opened.read(2**20):
            checksum.update(chunk)
    return base64.b64encode(checksum.digest()).decode()
