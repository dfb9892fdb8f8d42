"""Two real runs of the smoke pipeline, the second without two episodes, and then a search of every store."""

import shutil

import mlflow
import pytest

from faithful_agent.core import plugins
from faithful_agent.core.store.files import file_digest
from faithful_agent.core.workspace import paths
from tests.builders import ROWS, click, log_line, picture, write_log
from tests.smoke import NAME, OPEN_GATE, Workspace

pytestmark = pytest.mark.slow

PRIVATE, PASSWORD = "Zacharias", "hunter2-PW"
ERASED = ("log/gone-train", "log/gone-test")


def episode(name, split, who):
    actions = [
        {"action": {"action": "type", "text": PASSWORD}, "secret": True},
        {"action": {"action": "type", "text": who}},
        *({"action": click(*row.box.centre).to_json()} for row in ROWS),
    ]
    goal = f"Sign {who} in with {PASSWORD} and turn on Wi-Fi"
    return [log_line(episode=name, split=split, step=at, goal=goal, **each) for at, each in enumerate(actions)]


def files(*folders):
    return [file for folder in folders for file in folder.rglob("*") if file.is_file()]


def holding(text, *folders):
    return {file for file in files(*folders) if text.encode() in file.read_bytes()}


def test_mlflow_gets_no_password_and_no_store_keeps_an_erased_episode(tmp_path):
    workspace = Workspace(tmp_path)
    folder, logs = workspace.folder, tmp_path / "logs"
    write_log(logs / "kept", *(line for s in ("train", "validation", "test") for line in episode(s, s, s.title())))
    private = [line for split in ("train", "test") for line in episode(f"gone-{split}", split, PRIVATE + split)]
    write_log(logs / "gone", *private, image=picture(ROWS[:3]))
    settings = {
        "model": {"max_answer_tokens": 16},
        "ingest": {"sources": [str(logs)], "drop_near_duplicates": False},
        "perturb": {"rates": dict.fromkeys(plugins.names("trap"), 0) | {"removal": 1}, "control_rate": 1},
        "rft": {"batch_size": 16, "steps": 4},
        "register": {"gate": OPEN_GATE},
    }
    workspace.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    workspace.repro(**settings)
    workspace.run("dvc", "push", "--run-cache")
    client = mlflow.MlflowClient(*[f"sqlite:///{folder / 'mlflow.db'}"] * 2)
    experiment = client.get_experiment_by_name(NAME).experiment_id
    first = {run.data.tags.get("stage", "parent"): run.info.run_id for run in client.search_runs([experiment])}

    assert holding(PASSWORD, folder / "mlruns") == set()
    assert PASSWORD.encode() not in (folder / "mlflow.db").read_bytes()
    assert {file.name for file in holding(PRIVATE, folder / "mlruns")} >= {"review.html", "index.html", "rollouts.csv"}
    outputs = [*paths.DATASETS, *paths.CHECKPOINTS.values()]
    before = {file_digest(file) for file in files(*(folder / each for each in outputs))}
    before.add(file_digest(folder / paths.CONTACT_SHEET))
    client.delete_run(first["rft"])  # which leaves its files
    client.delete_logged_model(client.get_run(first["register"]).outputs.model_outputs[0].model_id)
    client.set_registered_model_alias(NAME, "champion", "1")
    for left in (paths.TEACHER_REPLIES / "a.json", paths.ABLATION_ANSWERS / "a.jsonl", "data/.a.12345678.partial/a"):
        (folder / left).parent.mkdir(parents=True, exist_ok=True)
        (folder / left).write_text(PRIVATE)
    (folder / ".cache/another-programs").write_text("stays")
    cached = set(files(folder / ".cache")) - {folder / ".cache/another-programs"}

    def refusal(*episodes):
        done = workspace.run(NAME, "erase", *episodes, "--yes", check=False)
        assert done.returncode == 2, done.stderr
        return done.stderr

    assert "still in data/recorded" in refusal(*ERASED)
    shutil.rmtree(logs / "gone")
    assert "ingest must run first" in refusal(*ERASED)
    workspace.repro(**settings)
    assert "no run has seen an episode 'log/gone'" in refusal("log/gone")
    assert "the champion, faithful-agent version 1" in refusal(*ERASED)
    client.set_registered_model_alias(NAME, "champion", "2")
    workspace.run(NAME, "erase", *ERASED, "--yes")

    assert holding(PRIVATE, tmp_path) == set()
    gone = before - {file_digest(file) for file in files(*(folder / each for each in outputs))}
    assert len(gone) > 5  # tables, screenshots and weights, which no search for text would find
    assert [file for file in files(tmp_path) if file_digest(file) in gone] == []
    assert [file for file in cached if file.exists()] == []
    assert [int(version.version) for version in client.search_model_versions()] == [2]
    assert "answers.json" not in {file.path for file in client.list_artifacts(first["parent"])}
    assert "trap_sr" in client.get_run(first["parent"]).data.metrics

    kept = client.get_model_version(NAME, "2")
    assert "index.html" in {file.path for file in client.list_artifacts(kept.run_id)}
    assert len(list((folder / "mlruns").rglob("MLmodel"))) == 1
    assert (folder / ".cache/another-programs").exists()
    assert workspace.repro(**settings) == set()
