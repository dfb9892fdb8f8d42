"""A public bucket, against a local server that speaks the JSON API."""

import pytest

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.runtime import Runtime
from tests.builders import ingest
from tests.data.android_control import SHARD
from tests.data.gcs import KEY, Bucket
from tests.servers import scripted

BOTH = [("1", "train"), ("2", "test")]


@pytest.fixture
def bucket(tmp_path):
    with scripted(bucket := Bucket()) as address:
        runtime = Runtime(gcs_endpoint=address, cache_dir=str(tmp_path / "cache"), outage_seconds=0)
        bucket.read = lambda source="gs://public/android_control": [
            (step.episode, step.split)
            for step in ingest(tmp_path / "out", source, runtime=runtime, drop_near_duplicates=False)
        ]
        yield bucket


@pytest.mark.parametrize("source", ["gs://public/android_control/", f"gs://public/{KEY}"])
def test_it_is_fetched_once(bucket, source):
    assert bucket.read(source) == bucket.read(source) == BOTH
    assert bucket.starts == [0]


def test_a_connection_that_keeps_breaking_loses_nothing(bucket):
    bucket.send = lambda exchange, rest: exchange.reply(rest, 206, cut_at=1000)
    assert bucket.read() == BOTH
    assert bucket.starts == list(range(0, len(bucket.objects[KEY]), 1000))


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_later_run_goes_on_where_an_outage_stopped_it(bucket, honours_ranges):
    bucket.send = lambda exchange, rest: exchange.reply(rest, 503 if bucket.starts[-1] else 206, cut_at=700)
    with pytest.raises(TransientError, match="has not answered"):
        bucket.read()
    whole = bucket.objects[KEY]
    bucket.send = lambda exchange, rest: exchange.reply(rest, 206) if honours_ranges else exchange.reply(whole)
    assert bucket.read() == BOTH
    assert bucket.starts == [0, 700, 700]


def test_a_damaged_download_is_refused_and_fetched_anew(bucket):
    sound, bucket.send = bucket.send, lambda exchange, rest: exchange.reply(rest[::-1], 206)
    with pytest.raises(TransientError, match=f"{SHARD} arrived damaged"):
        bucket.read()
    bucket.send = sound
    assert bucket.read() == BOTH


def test_errors_name_the_bucket_and_not_the_copy(bucket):
    with pytest.raises(InputError, match=r"gs://private/x: 401.*must be public"):
        bucket.read("gs://private/x")
    bucket.objects[KEY] = bucket.objects[KEY][:-30]
    with pytest.raises(InputError, match=f"gs://public/{KEY}, record 2: the shard is cut off"):
        bucket.read()
