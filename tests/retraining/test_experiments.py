"""DVC's experiments on a pipeline of one shell command."""

import subprocess

import pytest

from faithful_agent.retraining import dvc

PIPELINE = "stages: {only: {cmd: 'echo started; cp params.yaml out; sleep ${pause}', params: [pause], outs: [out]}}"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_stopped_experiment_leaves_git_as_it_was_and_spares_another_commits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / ".git/site"))
    for name in (f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")):
        monkeypatch.setenv(name, "test")
    run("git", "init", "--initial-branch", "ours")
    dvc.run_process(["dvc", "init"], print, {})
    (tmp_path / "dvc.yaml").write_text(PIPELINE)
    (tmp_path / "params.yaml").write_text("pause: 0.1\n")
    run("git", "add", "--all")
    run("git", "commit", "-m", "First")
    dvc.experiment("trial", {"pause": 0}, "only", "local", print)
    run("git", "commit", "--allow-empty", "-m", "Second")

    def stop(line):
        if line == "started":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dvc.experiment("trial", {"pause": 600}, "only", "local", stop)
    assert (run("git", "branch", "--show-current"), run("git", "diff", "--cached")) == ("ours\n", "")
    assert run("git", "for-each-ref", "refs/exps").count("/trial") == 1
