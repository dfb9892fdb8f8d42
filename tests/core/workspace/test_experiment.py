"""What `dvc exp run` finds and leaves. A queued one runs whole in tests/pipeline/test_pipeline.py."""

import json
import shutil
import subprocess
import sys

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import Params
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.experiment import check_none_is_left, note_start
from faithful_agent.core.workspace.git import git
from faithful_agent.pipeline.flows.ablation import Ablation
from faithful_agent.pipeline.flows.erasing import erase
from faithful_agent.pipeline.flows.retraining import Retraining
from tests.builders import ROOT, log_line, write_log

MAIN = "from faithful_agent.cli.main import main; main()"


@pytest.mark.slow
def test_a_copy_finds_what_git_does_not_track_and_keeps_its_saves_in_the_workspace(tmp_path, monkeypatch):
    home, copy = tmp_path / "home", tmp_path / "home/.dvc/tmp/exps/standalone/tmp1"
    for folder in (copy / ".dvc", home / "base"):
        folder.mkdir(parents=True)
    write_log(home / "logs", log_line())
    write_log(tmp_path / "beside", log_line(episode="other"))
    (home / "base/config.json").write_text("{}")
    (home / "excluded.txt").write_text("log/other")
    (home / "mine.py").write_text((ROOT / "examples/faithful_example/rloo.py").read_text().replace("rloo", "mine"))
    settings = {name: {} for name in Params().tracked()} | {"plugins": ["mine.py"], "rft": {"preset": "mine"}}
    settings |= {"model": {"name": "base"}, "ingest": {"sources": ["logs", "../beside"]}}

    def fingerprints(folder):
        (folder / paths.PARAMS).write_text(json.dumps(settings))
        shutil.copy(ROOT / paths.PIPELINE, folder)
        subprocess.run([sys.executable, "-c", MAIN, "stage", "fingerprint"], cwd=folder, check=True)
        return {file.stem: json.loads(file.read_bytes()) for file in (folder / paths.FINGERPRINTS).iterdir()}

    own = fingerprints(home)
    monkeypatch.setenv("DVC_EXP_NAME", "first-try")
    assert {name for name, found in fingerprints(copy).items() if found != own[name]} == {"register"}
    assert (own["perturb"]["excluded"], all(own["ingest"]["sources"])) == (["log/other"], True)
    assert (copy / paths.RESUME).resolve() == home / paths.RESUME / "experiments/first-try"
    assert not (copy / ".cache").exists()


def test_the_flow_refuses_the_settings_that_a_plain_experiment_left_until_they_are_adopted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git("init")
    paths.PARAMS.write_text("the experiment's")
    with monkeypatch.context() as during:
        during.setenv("DVC_EXP_NAME", "first-try")
        note_start()
    with pytest.raises(InputError, match="still holds the settings of a `dvc exp run`"):
        next(Retraining(print).jobs())
    with pytest.raises(InputError, match="still holds"):
        next(Ablation(print).jobs())
    with pytest.raises(InputError, match="still holds"):
        erase(["log/e"], Params(), print)
    paths.PARAMS.write_text("the user's")
    check_none_is_left()
    paths.PARAMS.write_text("the experiment's")
    note_start()
    check_none_is_left()
