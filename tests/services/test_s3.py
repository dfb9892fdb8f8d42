"""Sources in a real S3 server."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import digest, visible_files
from faithful_agent.data.buckets.mirror import mirrored
from faithful_agent.data.buckets.s3 import S3Source
from tests.builders import ingest, log_line, write_log


class Prefix:
    def __init__(self, stack, cache):
        self.s3, self.name = stack.s3, f"{uuid.uuid4().hex} é"
        self.address = f"s3://episodes/{self.name}"
        self.runtime = Runtime(cache_dir=str(cache), s3_endpoint=stack.host["AWS_ENDPOINT_URL"])

    def put(self, key, content=b"x"):
        self.s3.put_object(Bucket="episodes", Key=f"{self.name}/{key}", Body=content)

    def put_folder(self, folder):
        for file in visible_files(folder):
            self.put(file.relative_to(folder).as_posix(), file.read_bytes())

    def mirror(self):
        with mirrored(S3Source(self.address, self.runtime), self.runtime.cache) as folder:
            return {file.relative_to(folder).as_posix(): file.read_bytes() for file in visible_files(folder)}


@pytest.fixture
def prefix(stack, tmp_path, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, stack.host[name])
    return Prefix(stack, tmp_path / "cache")


def test_only_new_and_changed_objects_are_fetched_and_deleted_ones_go(prefix, capsys):
    for key in ("kept", "changed", "gone/a b+c%20.png", ".DS_Store"):
        prefix.put(key)
    prefix.s3.put_object(Bucket="episodes", Key=f"{prefix.name}-old/other", Body=b"x")
    assert prefix.mirror() == dict.fromkeys(["changed", "gone/a b+c%20.png", "kept"], b"x")
    prefix.put("changed", b"y")
    prefix.put("new")
    prefix.s3.delete_object(Bucket="episodes", Key=f"{prefix.name}/gone/a b+c%20.png")
    assert prefix.mirror() == {"changed": b"y", "kept": b"x", "new": b"x"}
    assert "2 objects fetched, 1 unchanged, 1 dropped" in capsys.readouterr().err


def test_a_listing_goes_past_its_first_page(prefix):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(prefix.put, map(str, range(1003))))
    assert len(S3Source(prefix.address, prefix.runtime).objects()) == 1003


@pytest.mark.parametrize("suffix", ["", "/", "/steps.jsonl"])
def test_a_bucket_gives_the_dataset_that_its_files_do(prefix, tmp_path, suffix):
    prefix.put_folder(write_log(tmp_path / "log", log_line(), log_line(step=1)).parent)
    ingest(tmp_path / "local", tmp_path / "log")
    ingest(tmp_path / "remote", prefix.address + suffix, runtime=prefix.runtime)
    assert digest(tmp_path / "remote") == digest(tmp_path / "local")


def test_so_do_the_real_samples(prefix, tmp_path, shared):
    prefix.put_folder(shared / "samples")
    assert ingest(tmp_path / "remote", prefix.address, runtime=prefix.runtime) == ingest(
        tmp_path / "local", shared / "samples"
    )


def test_a_bad_record_is_named_by_its_address(prefix, tmp_path):
    prefix.put_folder(write_log(tmp_path / "log", log_line(), {"episode": "e"}).parent)
    with pytest.raises(InputError, match=f"^{prefix.address}/steps.jsonl, line 2"):
        ingest(tmp_path / "out", prefix.address, runtime=prefix.runtime)


def test_wrong_keys_and_addresses_are_refused_without_waiting(prefix, monkeypatch):
    with pytest.raises(InputError, match="holds no object"):
        prefix.mirror()
    with pytest.raises(InputError, match="NoSuchBucket"):
        S3Source("s3://no-such-bucket/logs", prefix.runtime).objects()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY"):
        prefix.mirror()
