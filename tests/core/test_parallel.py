import os
import signal
import subprocess
import sys
from itertools import count, islice

import pytest

from faithful_agent.core import parallel
from faithful_agent.core.errors import TransientError

SLEEPERS = """
import os, time
from faithful_agent.core import parallel
parallel._SECONDS_ALONE = 0
for _ in parallel.on_all_cores(time.sleep, [0, 600, 600], 2):
    print("started", flush=True)
"""
UNGUARDED = """
from pathlib import Path
from faithful_agent.core import parallel
from faithful_agent.core.workspace.locks import exclusive
parallel._SECONDS_ALONE = 0
with exclusive(Path(__file__).with_suffix(".lock"), "another run"):
    list(parallel.on_all_cores(abs, [1], 2))
"""


def test_an_endless_stream_comes_back_in_order():
    assert list(islice(parallel.on_threads(str, count(), 3), 50)) == list(map(str, range(50)))


def test_a_dead_worker_is_a_passing_fault(monkeypatch):
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    with pytest.raises(TransientError, match="a worker died"):
        list(parallel.on_all_cores(os._exit, [1], 2))


def test_a_script_without_a_main_guard_fails_and_is_told_why(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    ended = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert "a worker process ran your script again" in ended.stderr


def test_workers_end_with_a_parent_that_is_killed():
    with subprocess.Popen(
        [sys.executable, "-c", SLEEPERS], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.send_signal(signal.SIGKILL)
        assert parent.communicate(timeout=60)[0] == b""  # the pipe closes with its last holder
