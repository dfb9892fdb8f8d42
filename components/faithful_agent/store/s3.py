"""A source in S3: which objects it has, and how to fetch one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import boto3
from boto3.exceptions import RetriesExceededError
from botocore import exceptions as faults
from botocore.config import Config

from faithful_agent.config.runtime import Runtime
from faithful_agent.domain.errors import InputError, PassingError
from faithful_agent.store.digest import is_hidden
from faithful_agent.store.outages import wait_out
from faithful_agent.store.sources import is_companion, may_be_log

T = TypeVar("T")

_CONFIG = Config(connect_timeout=10, max_pool_connections=64, retries={"mode": "standard", "max_attempts": 2})
_LONGEST_NAME = 240  # bytes; a file system's 255, less the suffix of an unfinished download


@dataclass(frozen=True)
class S3Object:
    key: str
    etag: str
    size: int


class S3Source:
    """`s3://bucket/prefix` is read as a folder is, and `s3://bucket/key` as a file is, with the neighbours it needs."""

    def __init__(self, address: str, runtime: Runtime) -> None:
        self.bucket, _, key = address[len("s3://") :].partition("/")
        self.key = key.strip("/")
        self.address = f"s3://{self.bucket}/{self.key}"
        self._seconds = runtime.outage_seconds
        try:
            self._client = boto3.Session().client("s3", endpoint_url=runtime.s3_endpoint, config=_CONFIG)
        except (faults.BotoCoreError, ValueError) as error:
            raise InputError(f"cannot use S3: {error}; check runtime.s3_endpoint and the AWS_ variables") from None

    def objects(self) -> list[S3Object]:
        found = self._ask(self._list)
        if not found:
            raise InputError(f"the source {self.address} holds no object; check its spelling")
        keys = {each.key for each in found}
        for key in keys:
            parts = key.split("/")
            folders = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
            is_unfit = any(part in ("", ".", "..") or len(part.encode()) > _LONGEST_NAME for part in parts)
            if is_unfit or not keys.isdisjoint(folders):
                raise InputError(
                    f"s3://{self.bucket}/{key} cannot be a file: a part of its key is empty, only dots, over "
                    f"{_LONGEST_NAME} bytes or an object itself; rename it"
                )
        return found

    def download(self, key: str, file: Path) -> None:
        def fetch() -> None:
            try:
                self._client.download_file(self.bucket, key, str(file))
            except faults.ClientError as error:
                if _status(error) in (404, 412):
                    raise PassingError(f"s3://{self.bucket}/{key} changed while it was read; run again") from None
                raise

        self._ask(fetch)

    def _list(self) -> list[S3Object]:
        if inside := list(self._below(self.key and f"{self.key}/")):
            return inside
        first = self._client.list_objects_v2(Bucket=self.bucket, Prefix=self.key, MaxKeys=1).get("Contents", [])
        if [entry["Key"] for entry in first] != [self.key]:
            return []
        file = Path(self.key)
        folder = self.key.removesuffix(file.name)
        return [
            each
            for each in self._below(folder)
            if may_be_log(file) or each.key == self.key or is_companion(each.key.removeprefix(folder), file)
        ]

    def _below(self, prefix: str) -> Iterator[S3Object]:
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix):
            for entry in page.get("Contents", []):
                name = entry["Key"].removeprefix(prefix)
                is_folder_marker = entry["Key"].endswith("/")
                if not is_folder_marker and not any(map(is_hidden, name.split("/"))):
                    yield S3Object(entry["Key"], entry["ETag"].strip('"'), entry["Size"])

    def _ask(self, call: Callable[[], T]) -> T:
        try:
            return wait_out(call, f"S3 at {self._client.meta.endpoint_url}", is_outage, self._seconds)
        except (faults.ClientError, faults.BotoCoreError) as error:
            raise InputError(
                f"cannot read {self.address}: {error}. Check the address, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "
                "or your AWS profile, and that they may list and get objects"
            ) from None


def is_outage(error: Exception) -> bool:
    if isinstance(error, faults.ClientError):
        return _status(error) >= 500 or _status(error) in (408, 429)
    return isinstance(error, faults.ConnectionError | faults.HTTPClientError | RetriesExceededError)


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
