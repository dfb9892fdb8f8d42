from types import SimpleNamespace

import pytest

from faithful_agent.core import progress


@pytest.fixture
def a_minute_each(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def slowly(things):
        for thing in things:
            clock.now += 60
            yield thing

    return slowly


def test_the_time_left_follows_from_the_items_done(a_minute_each, capsys):
    assert list(progress.track(a_minute_each("ab"), "read", 2)) == ["a", "b"]
    assert capsys.readouterr().err.splitlines() == ["read: 1/2 in 01:00, 01:00 left", "read: 2/2 in 02:00, 00:00 left"]


def test_the_time_of_a_batch_is_shared_by_all_its_items(a_minute_each, capsys):
    batches = a_minute_each([range(200), range(200, 300)])
    assert list(progress.track_batches(batches, "answer", 300)) == list(range(300))
    assert capsys.readouterr().err.splitlines() == [
        "answer: 200/300 in 01:00, 00:30 left",
        "answer: 300/300 in 02:00, 00:00 left",
    ]
