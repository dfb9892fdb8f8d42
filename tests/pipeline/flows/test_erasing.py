"""Two real runs of the smoke pipeline, the second without two episodes, and then a search of every store."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import httpx
import mlflow
import pytest
from mlflow.entities import LoggedModelOutput

from faithful_agent.core import plugins
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.store.dataset import write_steps
from faithful_agent.core.store.files import file_digest
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.flows.erasing import erase
from faithful_agent.pipeline.tracking.lineage import record_episodes, tag_dataset, tag_output
from faithful_agent.pipeline.tracking.runs import stage_run
from tests.builders import ROWS, click, log_line, picture, write_log
from tests.pipeline.tracking.versions import add_version, recorded
from tests.smoke import NAME, OPEN_GATE, Workspace, eventually, free_port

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


@pytest.fixture
def workspace(tmp_path):
    """A server keeps its database and its files where they would lie without one."""
    workspace, port = Workspace(tmp_path), free_port()
    options = ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", "mlruns", "--workers", "1"]
    quiet = {"output": subprocess.DEVNULL, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = workspace.start("mlflow", "server", "--host", "127.0.0.1", "--port", str(port), *options, **quiet)
    workspace.environment["MLFLOW_TRACKING_URI"] = address = f"http://127.0.0.1:{port}"

    def is_up():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{address}/health").is_success

    try:
        eventually(is_up)
        yield workspace
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_mlflow_gets_no_password_and_no_store_keeps_an_erased_episode_or_loses_another(workspace, tmp_path):
    folder, logs = workspace.folder, tmp_path / "logs"
    write_log(logs / "kept", *(line for s in ("train", "validation", "test") for line in episode(s, s, s.title())))
    write_log(logs / "early", *episode("early", "train", "Early"), image=picture(ROWS[:2]))
    private = [line for split in ("train", "test") for line in episode(f"gone-{split}", split, PRIVATE + split)]
    settings = {
        "model": {"max_answer_tokens": 16},
        "ingest": {"sources": [str(logs)], "drop_near_duplicates": False},
        "perturb": {"rates": dict.fromkeys(plugins.names("trap"), 0) | {"removal": 1}, "control_rate": 1},
        "rft": {"batch_size": 16, "steps": 4},
        "register": {"gate": OPEN_GATE},
    }
    workspace.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    workspace.configure(**settings)
    workspace.run("dvc", "repro", "ingest")  # an earlier version's data, which never held the episodes
    workspace.run("dvc", "push", paths.RECORDED)
    innocent = {file_digest(file) for file in files(folder / paths.RECORDED)}
    shutil.rmtree(logs / "early")
    write_log(logs / "gone", *private, image=picture(ROWS[:3]))
    workspace.repro(**settings)
    workspace.run("dvc", "push", "--run-cache")
    stores = tmp_path / "remote", folder / ".dvc/cache"
    for store in stores:
        (store / "files/md5/00").mkdir(exist_ok=True)
        (store / "files/md5/00" / ("0" * 30)).write_text("another project's")
    client = mlflow.MlflowClient(*[workspace.environment["MLFLOW_TRACKING_URI"]] * 2)
    experiment = client.get_experiment_by_name(NAME).experiment_id
    first = {run.data.tags.get("stage", "parent"): run.info.run_id for run in client.search_runs([experiment])[::-1]}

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
    for run in client.search_runs([experiment]):  # most are left as an earlier release did
        if "dataset" in run.data.tags and run.data.tags.get("stage") not in ("review", "rft"):
            client.delete_tag(run.info.run_id, "dataset")
    assert "no run has seen an episode 'log/gone'" in refusal("log/gone")
    assert "version 1 has the alias `champion`" in refusal(*ERASED)
    client.set_registered_model_alias(NAME, "champion", "2")
    client.set_model_version_tag(NAME, "2", "replaced", "1")
    assert f"{NAME}/1 (which `rollback` would return to)" in workspace.run(NAME, "erase", *ERASED, "--yes").stdout

    assert holding(PRIVATE, tmp_path) == set()
    gone = before - innocent - {file_digest(file) for file in files(*(folder / each for each in outputs))}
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
    for store in stores:
        assert innocent <= set(map(file_digest, files(store)))
        assert holding("another project's", store)
    assert workspace.repro(**settings) == set()


def test_without_a_server_the_files_go_from_the_workspaces_own_mlflow(empty_mlflow, tmp_path, monkeypatch):
    """On runs as the stages leave them, so that nothing is trained."""
    (folder := tmp_path / "my workspace").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    shutil.copy(empty_mlflow, folder)
    subprocess.run(["git", "init"], check=True)
    dvc.Repo.init().close()
    paths.PARAMS.write_text("")
    params, page = validate_params({"model": {"name": "tiny-random"}}), tmp_path / "index.html"

    def registering(steps, text):
        write_steps(paths.RECORDED, steps)
        page.write_text(text)
        with stage_run("ingest", {}, params.runtime) as run:
            tag_output(run, "ingest")
            record_episodes(run)
        with stage_run("register", {}, params.runtime) as run:
            tag_dataset(run)
            run.attach(page)
            model = run.client.create_logged_model(run.experiment_id, "agent", run.run_id).model_id
            run.client.log_model_artifact(model, str(page))
            run.client.log_outputs(run.run_id, [LoggedModelOutput(model, 0)])
        return run

    old, new = registering(recorded(2), PRIVATE), registering(recorded(1), "another's")
    new.client.create_registered_model(NAME)
    for run in (old, new):
        add_version(new.client, run.run_id)

    def counts():
        return [len(holding(text, folder / "mlruns")) for text in (PRIVATE, "another's")]

    assert counts() == [2, 2]
    erase(["log/e1"], params, print)
    assert counts() == [0, 2]
    assert [int(version.version) for version in new.client.search_model_versions()] == [2]
