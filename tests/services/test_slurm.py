"""What becomes of a job in a real Slurm. Its commands are a shell's; test_ranks.py trains."""

import os
import signal
import subprocess
import sys
from itertools import chain, repeat
from pathlib import Path

import pytest

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.pipeline.runners.slurm import run_job
from tests.smoke import eventually

# Slurm signals a task's processes one by one, so the script must not end just because its child has.
SAVES_AND_STOPS = "trap 'touch saved; exit 143' TERM; echo begun; while true; do sleep 1; done"
RUNS_SUCH_A_JOB = f"""
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.pipeline.runners.slurm import run_job

script = {SAVES_AND_STOPS!r}
run_job("work", ["sh", "-c", script], Runtime(), lambda line: line == "begun" and open(line, "w").close())
"""


@pytest.fixture(autouse=True)
def on_the_login_node(cluster, tmp_path, monkeypatch):
    (tmp_path / "it's 100%j").mkdir()
    monkeypatch.chdir(tmp_path / "it's 100%j")
    monkeypatch.setenv("SLURM_CONF", cluster.variables["SLURM_CONF"])


def job(script, *options, log=print, **more):
    return run_job("work", ["sh", "-c", script], Runtime(slurm=list(options)), log, **more)


def test_the_output_of_each_node_and_the_exit_code_arrive_also_from_within_another_job(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "7")
    lines = []
    assert job("echo $SLURM_PROCID on $SLURMD_NODENAME", "--nodes=2", log=lines.append) == 0
    assert {"0 on one", "1 on two"} <= set(lines)
    assert job("exit 3") == 3


def test_one_task_that_fails_is_not_taken_for_the_time_limit():
    assert job('test "$SLURM_PROCID" = 1 && exit 3; sleep 600', "--nodes=2") == 3


def test_a_bad_partition_is_bad_input():
    with pytest.raises(InputError, match=r"invalid partition specified: gpu.*runtime\.slurm"):
        job("true", "--partition=gpu")


def test_a_job_that_meets_its_time_limit_is_followed_by_another_while_it_gets_further(capsys):
    with pytest.raises(InputError, match="raise --time"):
        job(SAVES_AND_STOPS, "--time=1", progress=chain([0], repeat(1)).__next__)
    assert (Path("saved").exists(), capsys.readouterr().err.count("is Slurm job")) == (True, 2)


def test_a_job_that_stops_within_a_preemptions_grace_time_is_followed_by_another(cluster):
    script = f"test -e saved && exit; {SAVES_AND_STOPS}"
    assert job(script, "--partition=gentle", log=lambda line: line == "begun" and cluster.preempt()) == 0


def test_a_job_that_someone_cancels_is_not_submitted_again(cluster):
    with pytest.raises(TransientError, match="CANCELLED"):
        job("echo begun; sleep 600", log=lambda line: line == "begun" and cluster.run("scancel", "--me"))


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 143), (signal.SIGKILL, -9)])
def test_the_job_saves_and_ends_however_the_run_does(cluster, number, code):
    with subprocess.Popen([sys.executable, "-c", RUNS_SUCH_A_JOB], start_new_session=True) as run:
        eventually(lambda: Path("begun").exists() or run.poll() is not None)
        os.killpg(run.pid, number)
    eventually(lambda: not cluster.jobs(), seconds=120)
    assert (run.returncode, Path("saved").exists()) == (code, True)
