"""Logging through outages and kills, into a real database."""

import shutil

import mlflow
import pytest
import requests
from filelock import FileLock

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.outages import wait_out
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.pipeline.tracking.backlog import Backlog, deliver_leftovers
from faithful_agent.serving.connection import connect


class Down:
    def __getattr__(self, name):
        raise requests.ConnectionError("refused by http://me:hunter22@mlflow")


@pytest.fixture(scope="module")
def client(tmp_path_factory, empty_mlflow):
    shutil.copy(empty_mlflow, folder := tmp_path_factory.mktemp("tracking"))
    client = mlflow.MlflowClient(f"sqlite:///{folder / 'mlflow.db'}")
    client.experiment = client.create_experiment("test", (folder / "artifacts").as_uri())
    return client


@pytest.fixture
def run(client):
    return client.create_run(client.experiment).info.run_id


def curve(client, run):
    return [(point.step, point.value) for point in client.get_metric_history(run, "loss")]


def test_what_an_outage_held_back_arrives_with_the_next_stage(client, run, tmp_path, capsys):
    backlog = Backlog(Down(), tmp_path / run)
    with backlog.delivering():
        backlog.add_metrics(1, {"loss": 0.5})
        backlog.add_tags({"output_hash": "abc"})
        backlog.add_file(run, "gate.json", b"{}")
        backlog.set_ending("FINISHED", run)
    assert "refused by http://mlflow" in capsys.readouterr().err
    deliver_leftovers(client, tmp_path)
    found = client.get_run(run)
    assert (curve(client, run), found.data.tags["output_hash"], found.info.status) == ([(1, 0.5)], "abc", "FINISHED")
    assert [file.path for file in client.list_artifacts(run)] == ["gate.json"]
    assert list(tmp_path.iterdir()) == []


def test_a_killed_stage_is_closed_with_no_point_twice_and_a_running_one_is_left_alone(client, run, tmp_path):
    backlog = Backlog(client, tmp_path / run)
    with FileLock(tmp_path / run / "lock"):
        backlog.set_ending("KILLED", run)
        backlog.add_metrics(1, {"loss": 0.5})
        backlog.deliver()
        backlog.add_metrics(2, {"loss": 0.25})
        deliver_leftovers(client, tmp_path)
        assert client.get_run(run).info.status == "RUNNING"
    with (tmp_path / run / "entries.jsonl").open("a") as entries:
        entries.write('{"metrics": {"lo')
    deliver_leftovers(client, tmp_path)
    assert (curve(client, run), client.get_run(run).info.status) == ([(1, 0.5), (2, 0.25)], "KILLED")


def test_entries_for_another_mlflow_stop_nothing(client, tmp_path, capsys):
    (tmp_path / ("0" * 32)).mkdir()
    Backlog(client, tmp_path / ("0" * 32)).add_metrics(1, {"loss": 1})
    deliver_leftovers(client, tmp_path)
    assert "you may delete them" in capsys.readouterr().err


def test_a_service_that_stays_down_is_named_without_its_password():
    with pytest.raises(TransientError, match=r"^MLflow at http://mlflow has not answered") as failure:
        wait_out(lambda: Down().ask, "MLflow at http://me:hunter22@mlflow", lambda error: True, 0.01)
    assert "hunter22" not in str(failure.value)


def test_a_registry_that_would_refuse_the_version_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    with pytest.raises(InputError, match="Unity Catalog"):
        connect(Runtime())
