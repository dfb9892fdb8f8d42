"""Trainings killed outright under `dvc repro`."""

import os
import re
import shutil
import signal
from contextlib import suppress

import mlflow
import pytest

from faithful_agent.core.store.files import digest
from faithful_agent.core.workspace import paths
from tests.smoke import NAME, Workspace, eventually

pytestmark = pytest.mark.slow


def kill(workspace, stage, in_a_save):
    """Some steps in. The process is frozen first, to see for sure whether it is in the middle of a save."""
    process, saves = workspace.start("dvc", "repro", "rft"), workspace.folder / paths.RESUME / stage

    def is_caught():
        assert process.poll() is None, process.communicate()
        if in_a_save and not list(saves.glob("*/partial-*")):
            return False
        os.killpg(process.pid, signal.SIGSTOP)
        with suppress(FileNotFoundError):
            step = max((int(float(save.name[5:])) for save in saves.glob("*/step-*")), default=0)
            if step >= (2 if in_a_save else 6) and bool(list(saves.glob("*/partial-*"))) == in_a_save:
                return True
        os.killpg(process.pid, signal.SIGCONT)
        return False

    eventually(is_caught, pause=0.001 if in_a_save else 0.05)
    os.killpg(process.pid, signal.SIGKILL)
    return "".join(process.communicate())


def test_killed_trainings_end_with_the_weights_and_curves_of_undisturbed_ones(tmp_path):
    workspace = Workspace(tmp_path)
    changes = {"sft": {"batch_size": 2, "epochs": 0.5}, "rft": {"steps": 12, "batch_size": 3}}
    workspace.configure(model={"max_answer_tokens": 24}, runtime={"checkpoint_minutes": 0}, **changes)
    outputs = [*paths.CHECKPOINTS.values(), *(paths.PLOTS / f"{stage}.csv" for stage in changes), paths.ROLLOUTS]

    said = [kill(workspace, stage, in_a_save) for stage in changes for in_a_save in (True, False)]
    said.append(workspace.run("dvc", "repro", "rft").stderr)
    assert [text.count("resumes after step") for text in said] == [0, 1, 1, 1, 1]
    resumed = [digest(workspace.folder / output) for output in outputs]

    assert workspace.read(paths.CHECKPOINTS["rft"] / "checkpoint.json")["step"] == 12  # and no copy of the start
    drawn = (workspace.folder / paths.PLOTS / "rft.csv").read_text().partition("\n")[0]
    assert re.search("family_groups/(absent|goal_shift)", drawn)
    assert "family_groups/recovery" in drawn

    client = mlflow.MlflowClient(f"sqlite:///{workspace.folder / 'mlflow.db'}")
    for stage in changes:
        runs = client.search_runs([client.get_experiment_by_name(NAME).experiment_id], f"tags.stage = '{stage}'")
        assert [run.info.status for run in runs] == ["FINISHED", "KILLED", "KILLED"]
        last = int((workspace.folder / paths.PLOTS / f"{stage}.csv").read_text().splitlines()[-1].partition(",")[0])
        assert sorted(p.step for p in client.get_metric_history(runs[0].info.run_id, "loss")) == [*range(1, last + 1)]

    shutil.rmtree(workspace.folder / paths.RESUME)
    assert "resumes" not in workspace.run("dvc", "repro", "--force", "--single-item", "sft", "rft").stderr
    assert [digest(workspace.folder / output) for output in outputs] == resumed
