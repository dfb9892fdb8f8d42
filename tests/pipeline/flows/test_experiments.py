"""DVC's experiments on a pipeline of shell commands."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.pipeline.flows import dvc, experiments
from faithful_agent.pipeline.flows.experiments import Experiment
from faithful_agent.pipeline.tracking.lineage import _commit_tags

PIPELINE = {
    "first": {"cmd": "echo ${word} > word", "params": ["word"], "outs": ["word"]},
    "second": {"cmd": "${before}; cat word params.yaml > out", "deps": ["word"], "params": ["before"], "outs": ["out"]},
}
EDITED = "word: ours\nbefore: 'true'  # not committed\n"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def standing():
    return run("git", "status", "--short", "--branch"), Path("params.yaml").read_text(), Path("dvc.lock").read_text()


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / ".git/site"))
    for name in (f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")):
        monkeypatch.setenv(name, "test")
    run("git", "init", "--initial-branch", "ours")
    dvc.Repo.init().close()
    Path("dvc.yaml").write_text(json.dumps({"stages": PIPELINE}))
    Path("params.yaml").write_text("word: committed\n")
    Path(".gitignore").write_text("/word\n/out\n")
    run("git", "add", "--all")
    run("git", "commit", "-m", "First")
    Path("params.yaml").write_text(EDITED)


@pytest.mark.slow
def test_experiments_meet_side_by_side_on_the_workspaces_outputs_and_one_failure_spares_the_other(tmp_path_factory):
    dvc.reproduce("first", "local", print)
    before, pipe = standing(), tmp_path_factory.mktemp("meeting") / "pipe"
    os.mkfifo(pipe)
    planned = [
        Experiment("fails", {"before": f"timeout 120 cat {pipe}; exit 2"}, ["second"]),
        Experiment("a,b=1-0", {"before": f"timeout 120 cp word {pipe} || exit 1", "word": "theirs"}, ["second"]),
    ]
    with pytest.raises(InputError, match=r"^fails: "):
        experiments.run(planned, "local", print)
    (ref,) = run("git", "for-each-ref", "--format=%(refname)", "refs/exps/??/*/*").split()
    with experiments.files_of(ref, [Path("out")]) as folder:
        assert (folder / "out").read_text().startswith("ours\nword: theirs\n")  # `first` did not run again
    assert (ref.endswith("/a,b=1-0"), standing()) == (True, before)


@pytest.mark.slow
def test_a_stopped_experiment_can_still_save_and_then_leaves_nothing(tmp_path_factory):
    dvc.reproduce("first", "local", print)
    before, save = standing(), tmp_path_factory.mktemp("saves") / "save"
    # DVC waits for a stage only once it ignores Ctrl-C, which is a moment after the stage has begun.
    awaited = "until grep -q '^SigIgn:.*[2367abef]$' /proc/$PPID/status; do sleep 0.1; done"
    work = f"trap 'sleep 1; cp word {save}; exit 1' TERM; {awaited}; echo started; while true; do sleep 1; done"

    def interrupt(line):
        if line == "[trial] started":
            os.kill(os.getpid(), signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        experiments.run([Experiment("trial", {"before": work}, ["second"])], "local", interrupt)
    signal.signal(signal.SIGINT, earlier)
    assert (save.read_text(), standing()) == ("ours\n", before)
    assert not list(Path(".dvc/tmp/exps").rglob("params.yaml"))


@pytest.mark.parametrize(("gpus", "shares"), [("0,1,2,3", ["0,2", "1,3"]), ("4,5", ["4", "5", "4"])])
def test_experiments_divide_the_cores_and_the_gpus(monkeypatch, gpus, shares):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(experiments, "core_count", lambda: 6)
    found = [experiments.share_of_machine(seat, len(shares), "local") for seat in range(len(shares))]
    assert found == [{"OMP_NUM_THREADS": str(6 // len(shares)), "CUDA_VISIBLE_DEVICES": each} for each in shares]
    assert experiments.share_of_machine(0, 2, "slurm") == {}


@pytest.mark.slow
def test_a_pull_brings_back_an_output_that_is_gone(tmp_path_factory):
    run(sys.executable, "-m", "dvc", "remote", "add", "--default", "store", tmp_path_factory.mktemp("remote"))
    dvc.pull(dvc.read_pipeline(), 0, print)  # nothing has run yet
    assert [dvc.reproduce("first", "local", print) for _ in range(2)] == [True, False]
    Path("word").unlink()
    dvc.pull(dvc.read_pipeline(), 0, print)
    assert Path("word").read_text() == "ours\n"


def test_lineage_says_clean_only_where_git_did():
    assert _commit_tags() == {"git_commit": run("git", "rev-parse", "HEAD").strip(), "git_dirty": "true"}
    run("git", "commit", "--all", "-m", "Second")
    assert _commit_tags()["git_dirty"] == "false"
    Path(".git/index").write_text("damaged")
    assert _commit_tags() == {"git_commit": "unknown", "git_dirty": "unknown"}
