"""A stand-in for Google Cloud Storage's JSON API."""

import base64
import gzip
from urllib.parse import parse_qs, unquote, urlparse

import google_crc32c

from tests.data.android_control import SHARD, TAP, record

KEY = f"android_control/{SHARD}"


class Bucket:
    def __init__(self):
        shard = gzip.compress(record(1, TAP) + record(2, TAP))
        self.objects = {KEY: shard, "android_control/splits.json": b'{"test": [2], "train": [1]}', "other": b"?"}
        self.starts = []  # of each request for the shard
        self.send = lambda exchange, rest: exchange.reply(rest, 206)

    def __call__(self, exchange):
        address = urlparse(exchange.path)
        bucket, _, key = address.path.removeprefix("/storage/v1/b/").partition("/o")
        query = {name: value for name, (value,) in parse_qs(address.query).items()}
        if bucket != "public":
            exchange.reply({}, 401)
        elif not key:
            names = [name for name in sorted(self.objects) if name.startswith(query["prefix"])]
            at = int(query.get("pageToken", 0))
            more = {"nextPageToken": str(at + 1)} if names[at + 1 :] else {}
            exchange.reply({"items": [self.describe(name) for name in names[at : at + 1]], **more})
        elif (name := unquote(key[1:])) == KEY:
            self.starts.append(int(exchange.headers["Range"].removeprefix("bytes=").rstrip("-")))
            self.send(exchange, self.objects[KEY][self.starts[-1] :])
        else:
            exchange.reply(self.objects[name])

    def describe(self, name):
        checksum = base64.b64encode(google_crc32c.value(self.objects[name]).to_bytes(4)).decode()
        return {"name": name, "size": str(len(self.objects[name])), "crc32c": checksum}
