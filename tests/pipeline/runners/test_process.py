import os
import signal
import subprocess
import sys

import pytest
from filelock import FileLock, Timeout

from faithful_agent.pipeline.runners.process import run_process
from tests.smoke import eventually

# Holds a lock for as long as it lives.
HOLDER = """
import sys, time, filelock
from faithful_agent.pipeline.runners.lifeline import hold_lifeline
hold_lifeline()
with filelock.FileLock(sys.argv[1]):
    print("holding")
    time.sleep(600)
"""
PARENT = """
import sys
from faithful_agent.pipeline.runners.process import run_process
run_process(["sh", "-c", '"$@"; true', "sh", *sys.argv[1:]], lambda line: print(line, flush=True), {})
"""


def is_free(lock):
    try:
        with FileLock(lock, blocking=False):
            return True
    except Timeout:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_grandchild_ends_with_us_however_we_end(tmp_path, number):
    command = [sys.executable, "-c", PARENT, sys.executable, "-c", HOLDER, tmp_path / "lock"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as parent:
        assert parent.stdout.readline() == "holding\n"
        assert not is_free(tmp_path / "lock")
        os.kill(parent.pid, number)
    eventually(lambda: is_free(tmp_path / "lock"), seconds=60)


def test_output_is_logged_without_secrets_and_our_message_is_the_complaint():
    lines = []
    script = (
        "echo key $AWS_SECRET_ACCESS_KEY; echo 'error: no such file' >&2; echo 'ERROR: failed to reproduce'; exit 2"
    )
    done = run_process(["sh", "-c", script], lines.append, {"AWS_SECRET_ACCESS_KEY": "wJalrXUtnFEMI"})
    assert (lines[0], done.code, done.complaint) == ("key $AWS_SECRET_ACCESS_KEY", 2, "no such file")
