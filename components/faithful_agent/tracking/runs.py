"""One MLflow parent run for each pipeline run, with a child for each stage that executes."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from faithful_agent.config.runtime import Runtime
from faithful_agent.domain.errors import InputError
from faithful_agent.store import workspace
from faithful_agent.tracking.connection import connect

_LONGEST_PARAMETER = 6000


@dataclass(frozen=True)
class StageRun:
    client: mlflow.MlflowClient
    experiment_id: str
    run_id: str

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Log the numbers in a nested mapping."""
        numbers = {name: value for name, value in _flatten(metrics, "/") if isinstance(value, int | float)}
        mlflow.log_metrics(numbers, step, run_id=self.run_id)

    def tag(self, **tags: str) -> None:
        for name, value in tags.items():
            self.client.set_tag(self.run_id, name, value)

    def attach(self, *files: Path) -> None:
        for file in files:
            self.client.log_artifact(self.run_id, str(file))

    def attach_params(self) -> None:
        text = _without_passwords(workspace.PARAMS.read_text(encoding="utf-8-sig"))
        self.client.log_text(self.run_id, text, workspace.PARAMS.name)

    def search(self, **tags: str) -> list[Any]:
        return _search(self.client, self.experiment_id, tags)

    @property
    def address(self) -> str:
        """How a person gets to this run."""
        uri = _without_passwords(mlflow.get_tracking_uri())
        if uri.startswith("http"):
            return f"{uri.rstrip('/')}/#/experiments/{self.experiment_id}/runs/{self.run_id}"
        return f"mlflow ui --backend-store-uri '{uri}'"


@contextmanager
def stage_run(stage: str, parameters: Mapping[str, Any], runtime: Runtime) -> Iterator[StageRun]:
    """Each stage reopens the parent and closes it again, so it ends right whichever stage turns out to be the last."""
    try:
        client = connect(runtime)
        experiment_id = _experiment(client, runtime.experiment)
    except MlflowException as error:
        cause = _without_passwords(error.message)
        raise InputError(f"cannot use MLflow; check MLFLOW_TRACKING_URI and runtime.tracking_uri: {cause}") from None
    parent = _parent(client, experiment_id)
    client.update_run(parent, status="RUNNING")
    status = "FAILED"
    try:
        tags = {"stage": stage, "mlflow.parentRunId": parent}
        with mlflow.start_run(experiment_id=experiment_id, run_name=stage, tags=tags) as child:
            mlflow.log_params({name: str(value)[:_LONGEST_PARAMETER] for name, value in _flatten(parameters, ".")})
            yield StageRun(client, experiment_id, child.info.run_id)
        status = "FINISHED"
    finally:
        client.set_terminated(parent, status)


def _without_passwords(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def _experiment(client: mlflow.MlflowClient, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise InputError(f"the MLflow experiment {name!r} is deleted; restore it, or set another runtime.experiment")
    return str(experiment.experiment_id if experiment else client.create_experiment(name))


def _parent(client: mlflow.MlflowClient, experiment_id: str) -> str:
    pipeline_run = workspace.RUN_ID.read_text().strip() if workspace.RUN_ID.exists() else uuid.uuid4().hex
    tags = {"pipeline_run": pipeline_run}
    if found := _search(client, experiment_id, tags):
        return str(found[0].info.run_id)
    parent: str = client.create_run(experiment_id, tags=tags, run_name=f"pipeline-{pipeline_run[:8]}").info.run_id
    StageRun(client, experiment_id, parent).attach_params()
    return parent


def _search(client: mlflow.MlflowClient, experiment_id: str, tags: Mapping[str, str]) -> list[Any]:
    """The runs with these tags, newest first. The values are hashes and stage names, never a user's text."""
    condition = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
    runs = list(page := client.search_runs([experiment_id], condition))
    while page.token:
        runs += (page := client.search_runs([experiment_id], condition, page_token=page.token))
    return runs


def _flatten(nested: Mapping[str, Any], separator: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}{separator}{inner}", leaf) for inner, leaf in _flatten(value, separator))
        else:
            yield name, value
