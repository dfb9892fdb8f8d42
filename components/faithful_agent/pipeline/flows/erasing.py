"""Erasing episodes from all that the pipeline has stored, once it has been run without them.

In MLflow their text and screens are only in files. So runs lose their files and keep their figures, which needs no
`mlflow gc` and reaches the runs that were deleted and never purged. Each part can be repeated after a failure.
"""

import shutil
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.dataset import read_table
from faithful_agent.core.store.files import digest
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.runners.local import run_stage
from faithful_agent.pipeline.tracking.backlog import deliver_leftovers
from faithful_agent.pipeline.tracking.lineage import EPISODES, episode_mark
from faithful_agent.pipeline.tracking.promotion import CHAMPION
from faithful_agent.pipeline.tracking.runs import search_runs
from faithful_agent.serving.connection import connect, or_none, patiently

_HARMLESS = {paths.PARAMS.name, paths.LOCK.name, EPISODES}  # settings and hashes
_LEFTOVERS = (paths.RESUME, paths.TEACHER_REPLIES, paths.BACKLOG, paths.ABLATION_ANSWERS)
_CACHES = ("gs", "ocr", "s3", "source-hashes.json", "vision")  # by name, since runtime.cache_dir may be shared
_WRITTEN_TO = (paths.RECORDED.parent, paths.CHECKPOINTS["sft"].parent, paths.PREDICTIONS, paths.REPORT.parent)


@dataclass(frozen=True)
class _Traces:
    """What MLflow holds of the episodes."""

    files: dict[str, list[str]]  # by the address of a run's files
    models: dict[str, str]  # the address of each logged model's files, by its id
    versions: list[Any]


def erase(episodes: Sequence[str], params: Params, confirm: Callable[[str], None]) -> None:
    """`confirm` is told what will go, and raises to keep it."""
    with exclusive(paths.FLOW_LOCK, "another run in this workspace"):
        _check_retrained(episodes, params)
        client, remote = connect(params.runtime, create=False), dvc.read_pipeline().remote
        traces = patiently(lambda: _find(client, episodes, params), params.runtime)
        confirm(_plan(traces, remote, params.runtime.cache))
        patiently(lambda: _delete(client, traces), params.runtime)
        half_written = [each for folder in _WRITTEN_TO for each in folder.rglob(".*.partial")]
        for path in (*half_written, *_LEFTOVERS, *(params.runtime.cache / each for each in _CACHES)):
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        with dvc.opened() as repo:
            repo.gc(workspace=True, cloud=bool(remote), force=True)


def _plan(traces: _Traces, remote: str | None, cache: Path) -> str:
    versions = ", ".join(f"{each.name}/{each.version}" for each in traces.versions)
    shared = f", and in the remote {remote!r}, whoever put it there" if remote else ""
    return (
        "This deletes\n"
        f"  MLflow's files   the pages, answers and rollouts of {len(traces.files)} runs, whose figures stay\n"
        f"  versions         {versions or 'none'}\n"
        f"  DVC's data       all but this workspace's present outputs, in its cache{shared}\n"
        f"  local files      {', '.join(map(str, _LEFTOVERS))}, and our caches in {cache}"
    )


def _check_retrained(episodes: Sequence[str], params: Params) -> None:
    """DVC keeps what dvc.lock names, so no stage may still rest on an earlier dataset."""
    run_stage("fingerprint", params)
    with dvc.opened() as repo:
        stale = sorted(repo.status().keys() & paths.OUTPUTS.keys())
    if stale:
        raise InputError(f"{', '.join(stale)} must run first: `faithful-agent run --min-new-steps 0`, or `dvc repro`")
    if held := {step.episode_id for step in read_table(paths.RECORDED, outline=True)}.intersection(episodes):
        raise InputError(f"{min(held)} is still in {paths.RECORDED}; delete it from its source, and retrain")


def _find(client: mlflow.MlflowClient, episodes: Sequence[str], params: Params) -> _Traces:
    """A run counts unless its dataset is known to lack the episodes. Earlier releases did not record theirs."""
    if (experiment := client.get_experiment_by_name(params.runtime.experiment)) is None:
        raise InputError(f"this MLflow has no experiment {params.runtime.experiment!r}; check MLFLOW_TRACKING_URI")
    deliver_leftovers(client, paths.BACKLOG)
    runs = search_runs(client, experiment.experiment_id, {}, ViewType.ALL)
    files = {run.info.run_id: {file.path for file in client.list_artifacts(run.info.run_id)} for run in runs}
    held = _datasets(client, runs, files, set(map(episode_mark, episodes)))
    held[digest(paths.OUTPUTS["ingest"])] = set()
    stages = [run for run in runs if run.data.tags.get("stage") in paths.OUTPUTS.keys() - {"ingest"}]
    unknown = [run for run in stages if run.data.tags.get("dataset") not in held]
    unseen = [episode for episode in episodes if not any(episode_mark(episode) in each for each in held.values())]
    if unseen and not any(files[run.info.run_id] - _HARMLESS for run in unknown):
        raise InputError(f"no run has seen an episode {unseen[0]!r}; its id is a step's without the last number")

    seen = [*unknown, *(run for run in stages if held.get(run.data.tags.get("dataset")))]
    ids = {each for run in seen for each in (run.info.run_id, run.data.tags.get("mlflow.parentRunId"))}
    doomed, kept = _versions(client, ids)
    registering = {run.info.run_id for run in seen if run.data.tags["stage"] == "register"} - kept
    logged = [
        each.model_id for run in registering if (made := client.get_run(run).outputs) for each in made.model_outputs
    ]
    return _Traces(
        {
            run.info.artifact_uri: sorted(shown)
            for run in runs
            if run.info.run_id in ids and (shown := files[run.info.run_id] - _HARMLESS)
        },
        {model: f"{experiment.artifact_location}/models/{model}" for model in logged},  # a deleted one cannot be asked
        doomed,
    )


def _datasets(
    client: mlflow.MlflowClient, runs: Sequence[Any], files: dict[str, set[str]], marks: set[str]
) -> dict[str, set[str]]:
    """Which of these episodes each dataset holds, by its hash."""
    held = {}
    with TemporaryDirectory() as scratch:
        for run in runs:
            if EPISODES in files[run.info.run_id] and "output_hash" in run.data.tags:
                listed = Path(client.download_artifacts(run.info.run_id, EPISODES, scratch)).read_text()
                held[run.data.tags["output_hash"]] = marks.intersection(listed.split())
    return held


def _versions(client: mlflow.MlflowClient, seen: Set[str]) -> tuple[list[Any], set[str | None]]:
    """Those that go, and the runs that made the others. One stays if training without the episodes gave it again."""
    doomed, kept = [], set()
    versions = list(page := client.search_model_versions())
    while page.token:
        versions += (page := client.search_model_versions(page_token=page.token))
    for version in versions:
        if version.tags.get("gate_run", version.run_id) not in seen:
            kept.add(version.run_id)
        elif str(client.get_registered_model(version.name).aliases.get(CHAMPION)) == str(version.version):
            raise InputError(
                f"the champion, {version.name} version {version.version}, was made with these episodes; promote a "
                f"version that was trained without them, or take the alias `{CHAMPION}` off it"
            )
        else:
            doomed.append(version)
    return doomed, kept


def _delete(client: mlflow.MlflowClient, traces: _Traces) -> None:
    for version in traces.versions:
        or_none(partial(client.delete_model_version, version.name, version.version))
    for model, address in traces.models.items():
        get_artifact_repository(address).delete_artifacts()  # type: ignore[no-untyped-call]
        or_none(partial(client.delete_logged_model, model))
    for address, files in traces.files.items():
        for file in files:
            get_artifact_repository(address).delete_artifacts(file)  # type: ignore[no-untyped-call]
