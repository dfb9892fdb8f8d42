"""What MLflow keeps for promotion to judge a version by: the gate's figures, and the steps that it learnt from."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow

from faithful_agent.core.identity import marks_of
from faithful_agent.core.settings.params import read_yaml
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.tracking.runs import StageRun
from faithful_agent.serving.connection import or_none, patiently

LEARNT = "learnt.txt"


@dataclass(frozen=True)
class Evidence:
    """A part is None where its run was deleted. The first release kept no `learnt`."""

    version: int
    gate_run: str | None
    metrics: Mapping[str, Mapping[str, Any]] | None
    verdict: Mapping[str, Any] | None
    learnt: frozenset[str] | None  # the marks of its training and validation steps
    ingest: Mapping[str, Any] | None  # that section of its params.yaml


def record_learnt(run: StageRun, steps: Iterable[Step]) -> None:
    """Hashes alone, so that no user's text outlives its episode."""
    marks = {mark for step in steps if step.is_recorded and step.split != "test" for mark in marks_of(step)}
    run.backlog.add_file(run.run_id, LEARNT, "\n".join(sorted(marks)).encode())


def evidence_of(client: mlflow.MlflowClient, version: Any, runtime: Runtime) -> Evidence:
    """`version` is MLflow's. It points to the run that registered it, and by a tag to the last that judged it."""
    with TemporaryDirectory() as scratch:

        def download(run_id: str | None, name: str) -> Path | None:
            is_there = run_id and name in {file.path for file in or_none(lambda: client.list_artifacts(run_id)) or ()}
            return Path(client.download_artifacts(run_id, name, scratch)) if run_id and is_there else None

        def kept(run_id: str | None, name: str) -> Path | None:
            return patiently(lambda: download(run_id, name), runtime)

        judged = version.tags.get("gate_run")
        metrics, verdict = (kept(judged, file.name) for file in (paths.METRICS, paths.GATE))
        learnt, params = kept(judged, LEARNT), kept(version.run_id, paths.PARAMS.name)
        return Evidence(
            int(version.version),
            judged,
            json.loads(metrics.read_bytes()) if metrics else None,
            json.loads(verdict.read_bytes()) if verdict else None,
            frozenset(learnt.read_text().split()) if learnt else None,
            read_yaml(params).get("ingest") if params else None,
        )
