"""A source in S3."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import boto3
from boto3.exceptions import RetriesExceededError
from botocore import exceptions as faults
from botocore.config import Config

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.outages import wait_out
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.data.buckets.bucket import BucketSource, Object

T = TypeVar("T")

_CONFIG = Config(connect_timeout=10, max_pool_connections=64, retries={"mode": "standard", "max_attempts": 2})


class S3Source(BucketSource):
    def __init__(self, address: str, runtime: Runtime) -> None:
        super().__init__(address)
        self._seconds = runtime.outage_seconds
        try:
            self._client = boto3.Session().client("s3", endpoint_url=runtime.s3_endpoint, config=_CONFIG)
        except (faults.BotoCoreError, ValueError) as error:
            raise InputError(f"cannot use S3: {error}; check runtime.s3_endpoint and the AWS_ variables") from None

    def download(self, wanted: Object, file: Path) -> None:
        def fetch() -> None:
            try:
                self._client.download_file(self.bucket, wanted.key, str(file))
            except faults.ClientError as error:
                if _status(error) in (404, 412):
                    raise TransientError(
                        f"s3://{self.bucket}/{wanted.key} changed while it was read; run again"
                    ) from None
                raise

        self._ask(fetch)

    def listing(self, prefix: str) -> Iterator[Object]:
        paginate = partial(self._client.get_paginator("list_objects_v2").paginate, Bucket=self.bucket, Prefix=prefix)
        # Each try gets new pages: used ones would go on where they broke off, and lose what came before.
        listed = self._ask(lambda: paginate().build_full_result()).get("Contents", [])
        return (Object(each["Key"], each["ETag"].strip('"'), each["Size"]) for each in listed)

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
