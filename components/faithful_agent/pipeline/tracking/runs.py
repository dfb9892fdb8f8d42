"""One MLflow parent run for each pipeline run, with a child for each stage that executes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Param, RunTag, ViewType

from faithful_agent.core.errors import InputError, redacted, without_passwords
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import write_bytes
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.tracking.backlog import Backlog, deliver_leftovers
from faithful_agent.serving.connection import connect, patiently

_LONGEST_PARAMETER = 6000
# MLflow's table of runs shows no metric or tag until each is picked, or a saved view is. This tag is how it saves one.
_VIEW = "mlflow.sharedViewState.scores"
_COLUMNS = {
    "metrics": ("trap_sr", "general_sr", "control_sr", "over_abstention"),
    "params": ("rft.preset", "rft.steps"),
    "tags": ("verdict", "version"),
}


@dataclass(frozen=True)
class Recipe:
    """What a parent run is known by."""

    name: str = "pipeline"
    tags: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class StageRun:
    """Logging, tagging and attaching never wait for MLflow and never fail with it."""

    client: mlflow.MlflowClient
    runtime: Runtime
    experiment_id: str
    run_id: str
    parent_id: str
    backlog: Backlog

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Log the numbers in a nested mapping."""
        numbers = {name: value for name, value in _flatten(metrics, "/") if isinstance(value, int | float)}
        self.backlog.add_metrics(step, numbers)

    def tag(self, **tags: str) -> None:
        self.backlog.add_tags(tags)

    def attach(self, *files: Path) -> None:
        for file in files:
            self.backlog.add_file(self.run_id, file.name, file.read_bytes())

    def attach_recipe(self, run_id: str) -> None:
        """The two files from which DVC restores a run's data."""
        text = redacted(paths.PARAMS.read_text(encoding="utf-8-sig"), os.environ)
        self.backlog.add_file(run_id, paths.PARAMS.name, text.encode())
        if paths.LOCK.exists():
            self.backlog.add_file(run_id, paths.LOCK.name, paths.LOCK.read_bytes())

    def deliver(self) -> None:
        """Wait until MLflow has everything so far."""
        patiently(self.backlog.deliver, self.runtime)

    def search(self, **tags: str) -> list[Any]:
        return patiently(lambda: search_runs(self.client, self.experiment_id, tags), self.runtime)

    @property
    def address(self) -> str:
        return _address(self.experiment_id, self.run_id)


@contextmanager
def stage_run(
    stage: str, parameters: Mapping[str, Any], runtime: Runtime, recipe: Recipe | None = None
) -> Iterator[StageRun]:
    """Each stage reopens the parent and closes it again, so it ends right whichever stage turns out to be the last.

    MLflow's parameters never change, so another recipe is another parent, also under `dvc repro --single-item`.
    """
    with chdir(paths.HOME):  # where a local MLflow has its database and its files
        client = connect(runtime)
    attempt, recipe = uuid.uuid4().hex, recipe or Recipe()
    started_by = paths.RUN_ID.read_text() if paths.RUN_ID.exists() else attempt
    pipeline_run = hashlib.sha256(ascii((started_by, recipe)).encode()).hexdigest()[:32]

    def start() -> tuple[str, str, str]:
        experiment = _experiment(client, runtime.experiment)
        deliver_leftovers(client, paths.BACKLOG)
        parent = _run(client, experiment, "pipeline", {"pipeline_run": pipeline_run})
        client.update_run(parent, status="RUNNING", name=f"{recipe.name} {parent[:6]}")
        logged = client.get_run(parent).data.params
        unlogged = [each for each in _parameters(recipe.settings) if each.key not in logged]
        client.log_batch(parent, params=unlogged, tags=[RunTag(*tag) for tag in recipe.tags.items()])
        child = _run(client, experiment, stage, {"stage": stage, "attempt": attempt, "mlflow.parentRunId": parent})
        client.log_batch(child, params=_parameters(parameters))
        return experiment, parent, child

    experiment, parent, child = patiently(start, runtime)
    write_bytes(paths.RUN_LINK, _address(experiment, parent).encode())
    run = StageRun(client, runtime, experiment, child, parent, Backlog(client, paths.BACKLOG / child))
    with run.backlog.delivering():
        status = "KILLED"
        run.backlog.set_ending(status, child, parent)  # it stands if this process gets no last word
        try:
            run.attach_recipe(parent)
            yield run
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            run.backlog.set_ending(status, child, parent)


def _address(experiment_id: str, run_id: str) -> str:
    """How a person gets to a run. A worker in a container knows the server by another name than a browser does."""
    uri = without_passwords(os.environ.get("FAITHFUL_AGENT_MLFLOW_UI") or mlflow.get_tracking_uri())
    if uri.startswith("http"):
        return f"{uri.rstrip('/')}/#/experiments/{experiment_id}/runs/{run_id}"
    return f"mlflow ui --backend-store-uri '{uri}'"


def _experiment(client: mlflow.MlflowClient, name: str) -> str:
    if not client.get_experiment_by_name(name):
        try:
            client.create_experiment(name)
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another workspace was quicker
                raise
    experiment: Any = client.get_experiment_by_name(name)
    if experiment.lifecycle_stage == "deleted":
        raise InputError(f"the MLflow experiment {name!r} is deleted; restore it, or set another runtime.experiment")
    if _VIEW not in experiment.tags:
        state = {"selectedColumns": [f"{kind}.`{column}`" for kind, columns in _COLUMNS.items() for column in columns]}
        view = {"name": "Scores", "createdAt": experiment.creation_time or 0, "state": json.dumps(state)}
        with suppress(mlflow.MlflowException):  # a server may keep such tags to itself
            client.set_experiment_tag(experiment.experiment_id, _VIEW, json.dumps(view))
    return str(experiment.experiment_id)


def _run(client: mlflow.MlflowClient, experiment_id: str, name: str, tags: dict[str, str]) -> str:
    """The run with these tags, made if there is none."""
    found = search_runs(client, experiment_id, tags)
    return str((found[0] if found else client.create_run(experiment_id, tags=tags, run_name=name)).info.run_id)


def search_runs(
    client: mlflow.MlflowClient, experiment_id: str, tags: Mapping[str, str], view: int = ViewType.ACTIVE_ONLY
) -> list[Any]:
    """The runs with these tags, newest first. The values are hashes and stage names, never a user's text."""
    condition = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
    runs = list(page := client.search_runs([experiment_id], condition, view))
    while page.token:
        runs += (page := client.search_runs([experiment_id], condition, view, page_token=page.token))
    return runs


def _parameters(settings: Mapping[str, Any]) -> list[Param]:
    flat = _flatten(settings, ".")
    return [Param(name, redacted(str(value), os.environ)[:_LONGEST_PARAMETER]) for name, value in flat]


def _flatten(nested: Mapping[str, Any], separator: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}{separator}{inner}", leaf) for inner, leaf in _flatten(value, separator))
        else:
            yield name, value
