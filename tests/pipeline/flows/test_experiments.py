"""DVC's experiments on a pipeline of one shell command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.pipeline.flows import dvc, experiments
from faithful_agent.pipeline.tracking.lineage import _commit_tags
from tests.builders import ROOT

PIPELINE = "stages: {only: {cmd: 'echo started $$; cp params.yaml out; sleep ${pause}', params: [pause], outs: [out]}}"
EDITED = "pause: 0.2  # not committed\n"
PARENT = """
from faithful_agent.pipeline.flows.experiments import experiment
with experiment("trial", {"pause": 600}, "only", "local", lambda line: print(line, flush=True)): pass
"""


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def standing():
    return run("git", "branch", "--show-current"), run("git", "diff", "--cached"), Path("params.yaml").read_text()


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / ".git/site"))
    monkeypatch.setattr(experiments, "_REMADE", ["only"])
    for name in (f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")):
        monkeypatch.setenv(name, "test")
    run("git", "init", "--initial-branch", "ours")
    dvc.run_process(["dvc", "init"], print, {})
    Path("dvc.yaml").write_text(PIPELINE)
    Path("params.yaml").write_text("pause: 0.1\n")
    run("git", "add", "--all")
    run("git", "commit", "-m", "First")
    Path("params.yaml").write_text(EDITED)


@pytest.mark.slow
def test_a_stopped_experiment_leaves_git_as_it_was_and_spares_another_commits():
    with experiments.experiment("trial", {"pause": 0}, "only", "local", print):
        assert Path("out").read_text().startswith("pause: 0 ")
    run("git", "commit", "--allow-empty", "-m", "Second")

    def stop(line):
        if line.startswith("started"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), experiments.experiment("trial", {"pause": 600}, "only", "local", stop):
        pass
    assert standing() == ("ours\n", "", EDITED)
    refs = run("git", "for-each-ref", "refs/exps")
    assert (refs.count("/trial"), "EXEC_MERGE" in refs) == (1, False)


@pytest.mark.slow
def test_a_killed_experiment_is_undone_unless_the_user_has_edited_since():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True) as parent:
        stage = next(int(line.split()[1]) for line in parent.stdout if line.startswith("started"))
        group = os.getpgid(stage)
        parent.kill()
        os.killpg(group, signal.SIGKILL)
    branch, _, left = standing()
    assert (branch, "600" in left) == ("", True)

    Path("params.yaml").write_text(f"{left}mine: 1\n")
    with pytest.raises(InputError, match="an ablation was cut short, and the workspace has changed since"):
        experiments.recover(print)
    assert "mine" in Path("params.yaml").read_text()

    Path("params.yaml").write_text(left)
    experiments.recover(print)
    assert standing() == ("ours\n", "", EDITED)
    Path(".dvc/tmp/rwlock").unlink()  # DVC would drop it by itself, but only once its dead owner has been reaped
    with experiments.experiment("trial", {"pause": 0}, "only", "local", print):
        assert Path("out").read_text().startswith("pause: 0 ")


def test_where_git_fails_the_backup_stays_and_a_second_try_does_not_replace_it(monkeypatch):
    def variant(*_):
        Path("params.yaml").write_text("pause: 0\n")
        run("git", "add", "params.yaml")
        Path(".git/index.lock").touch()  # as an editor's git does

    monkeypatch.setattr(dvc, "run", variant)
    for _ in range(2):
        with (
            pytest.raises(TransientError, match=r"`git read-tree` failed.*index\.lock"),
            experiments.experiment("trial", {"pause": 0}, "only", "local", print),
        ):
            pass
        assert (paths.BEFORE_EXPERIMENT / "params.yaml").read_text() == EDITED
    Path(".git/index.lock").unlink()
    experiments.recover(print)
    assert (standing(), paths.BEFORE_EXPERIMENT.exists()) == (("ours\n", "", EDITED), False)


def test_an_edit_made_during_an_experiment_is_kept(monkeypatch):
    for name, left in {"untouched": "pause: 0\n", "edited": "pause: 0\nmine: 1\n"}.items():
        monkeypatch.setattr(dvc, "run", lambda *_, left=left: Path("params.yaml").write_text(left))
        with experiments.experiment(name, {"pause": 0}, "only", "local", print):
            pass
    assert Path("params.yaml").read_text() == EDITED
    assert {file.name: file.read_text() for file in paths.STATE.glob("*.yaml")} == {"params-during-edited.yaml": left}


@pytest.mark.slow
def test_outputs_come_back_as_the_lock_has_them_and_those_that_it_cannot_give_go(tmp_path_factory):
    stages = {
        name: {"cmd": f"echo {name} > {name}.txt", "params": ["pause"], "outs": [f"{name}.txt"]} for name in "abc"
    }
    Path("dvc.yaml").write_text(json.dumps({"stages": stages}))
    run(sys.executable, "-m", "dvc", "remote", "add", "--default", "store", tmp_path_factory.mktemp("remote"))
    dvc.pull(dvc.read_pipeline(), 0, print)  # nothing has run yet
    assert [dvc.reproduce(name, "local", print) for name in "aba"] == [True, True, False]
    next(file for file in Path(".dvc/cache/files").glob("*/*/*") if file.read_text() == "b\n").unlink()
    for name in "abc":
        Path(f"{name}.txt").write_text("a variant's")
    dvc.restore(list("abc"))
    assert {file.name: file.read_text() for file in Path().glob("*.txt")} == {"a.txt": "a\n"}
    Path("a.txt").unlink()
    dvc.pull(dvc.read_pipeline(), 0, print)
    assert Path("a.txt").read_text() == "a\n"


def test_lineage_says_clean_only_where_git_did():
    assert _commit_tags() == {"git_commit": run("git", "rev-parse", "HEAD").strip(), "git_dirty": "true"}
    run("git", "commit", "--all", "-m", "Second")
    assert _commit_tags()["git_dirty"] == "false"
    Path(".git/index").write_text("damaged")
    assert _commit_tags() == {"git_commit": "unknown", "git_dirty": "unknown"}


def test_what_a_killed_ablation_left_is_not_taken_for_the_users_recipe(command):
    Path("params.yaml").write_text(
        (ROOT / "params.yaml").read_text().replace("HuggingFaceTB/SmolVLM-256M-Instruct", "tiny-random")
    )
    paths.BEFORE_EXPERIMENT.mkdir(parents=True)
    with exclusive(paths.FLOW_LOCK, "an ablation"):
        assert command("stage", "fingerprint")[0] == 0
    for stage in ("fingerprint", "rft"):  # `dvc repro --downstream` starts anywhere
        code, _, said = command("stage", stage)
        assert (code, "an ablation was cut short here" in said) == (2, True)
