import gzip

import pytest

from faithful_agent.core.errors import InputError
from tests.builders import SIZE, ingest
from tests.data.android_control import SHARD, TAP, record


def read(tmp_path, content, **settings):
    (tmp_path / SHARD).write_bytes(content)
    return ingest(tmp_path / "out", tmp_path / SHARD, **settings)


@pytest.mark.parametrize("compress", [gzip.compress, bytes], ids=["gzip", "plain"])
def test_an_episode(tmp_path, compress):
    (tmp_path / "splits.json").write_text('{"train": [1], "test": [7]}')
    (tmp_path / "test_subsplits.json").write_text('{"task_unseen": [7], "app_unseen": [7], "IDD": []}')
    (step,) = read(tmp_path, compress(record(7, TAP)))
    assert (step.id, step.split, step.subsplits) == ("android_control/7/0", "test", ("app_unseen", "task_unseen"))
    assert (step.app, step.goal_app, step.target) == ("com.acme.notes", "Acme", (0, 100, 380, 180))
    assert [element.text for element in step.elements if element.text] == ["Save"]


def test_scrolls_become_the_fingers_direction(tmp_path):
    scrolls = [{"action_type": "scroll", "direction": way} for way in ("down", "up", "left", "right")]
    steps = read(tmp_path, record(1, *scrolls))
    assert [step.action.direction for step in steps] == ["up", "down", "right", "left"]
    assert steps[-1].history == tuple(step.action for step in steps[:-1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-30], "record 2: the shard is cut off"),
        (lambda whole: gzip.compress(whole)[:-30], "record 2: the shard is cut off"),
        (lambda whole: whole[:-9] + b"?" + whole[-8:], "record 2: bad checksum"),
        (lambda whole: b"<html>Not found</html>", "record 1: bad checksum"),
        (lambda whole: whole + record(3, {"action_type": "shake"}), "record 3: step 0: unknown action_type 'shake'"),
        (lambda whole: whole + record(2, TAP), "episode android_control/2 also stands in"),
    ],
)
def test_damage_is_named_with_its_record(tmp_path, damage, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, damage(record(1, TAP) + record(2, TAP)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("limit", ["record_mib", "hierarchy_nodes"])
def test_limits(tmp_path, limit):
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, record(1, TAP), limits={limit: 0.001 if limit == "record_mib" else 3})


@pytest.mark.parametrize("name", ["part one.bin", "shard.gz"])
def test_a_renamed_shard_without_split_files_is_split_by_hash(tmp_path, name):
    (clean,) = read(tmp_path, record(7, TAP), test_share=1, validation_share=0)
    (tmp_path / SHARD).rename(tmp_path / name).write_bytes(gzip.compress(record(7, TAP)))
    assert ingest(tmp_path / "out", tmp_path / name, test_share=1, validation_share=0) == [clean]
    assert (clean.split, clean.subsplits) == ("test", ())


def test_a_picture_of_another_size_than_its_record_states_is_refused(tmp_path):
    (tmp_path / SHARD).write_bytes(record(0, TAP, size=SIZE[::-1]))
    with pytest.raises(InputError, match="the screenshot is 800x400, and its points and boxes are those of a 400x800"):
        ingest(tmp_path / "out", tmp_path / SHARD)
