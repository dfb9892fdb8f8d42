"""Erasing episodes from all that the pipeline has stored, once it has been run without them.

What rests on a dataset goes, unless that dataset is known to lack the episodes. In MLflow their text and screens are
only in files. So runs lose their files and keep their figures, which needs no `mlflow gc` and reaches the runs that
were deleted and never purged. Each part can be repeated after a failure.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.entities import ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from ruamel.yaml import YAML

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.dataset import TABLE, read_table
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.experiment import check_none_is_left
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.runners.local import run_stage
from faithful_agent.pipeline.tracking.backlog import deliver_leftovers
from faithful_agent.pipeline.tracking.evidence import LEARNT
from faithful_agent.pipeline.tracking.lineage import EPISODES, episode_mark
from faithful_agent.pipeline.tracking.promotion import CHAMPION
from faithful_agent.pipeline.tracking.registry import CANDIDATE
from faithful_agent.pipeline.tracking.runs import search_runs
from faithful_agent.serving.connection import connect, or_none, patiently

Record = Mapping[str, Any]  # of one run of a stage, as in dvc.lock

# Settings, figures and hashes.
_HARMLESS = {paths.PARAMS.name, paths.LOCK.name, paths.METRICS.name, paths.GATE.name, EPISODES, LEARNT}
_LEFTOVERS = (paths.RESUME, paths.TEACHER_REPLIES, paths.BACKLOG, paths.ABLATION_ANSWERS)
_CACHES = ("gs", "ocr", "s3", "source-hashes.json", "vision")  # by name, since runtime.cache_dir may be shared
_WRITTEN_TO = (paths.RECORDED.parent, paths.CHECKPOINTS["sft"].parent, paths.PREDICTIONS, paths.REPORT.parent)
_PARENT = "mlflow.parentRunId"


class _Objects:
    """DVC's cache and default remote. Both may be shared, so `dvc gc` would take other people's data."""

    def __init__(self, repo: Any, has_remote: bool, episodes: Set[str]) -> None:
        self._repo, self._episodes = repo, episodes
        stores = [repo.cache.local, *([repo.cloud.get_remote_odb()] if has_remote else [])]
        self._stored = [(store, set(store.all())) for store in stores]
        self._held: dict[str, set[str] | None] = {}
        self._tables: set[str] = set()

    def held(self, record: Record) -> set[str] | None:
        """Which of the episodes are in the dataset that a stage read or made. None where the dataset is gone."""
        named = [*record.get("deps", ()), *record.get("outs", ())]
        if not (dataset := next((e.get("md5") for e in named if e["path"] == paths.RECORDED.as_posix()), None)):
            return set()
        if dataset not in self._held:
            self._held[dataset] = self._read_episodes(dataset)
        return self._held[dataset]

    def run_cache(self) -> list[Record]:
        """Stages that DVC has run here, or has fetched the records of."""
        return [YAML(typ="safe").load(file) for file in Path(self._repo.stage_cache.cache_dir).glob("*/*/[!.]*")]

    def doomed(self, records: Iterable[Record]) -> set[str]:
        """What was made only from datasets that may hold the episodes, and is no part of this workspace."""
        made: set[str] = set()
        spared: set[str] = set()
        for record in records:
            outputs = spared if self.held(record) == set() else made
            outputs.update(out["md5"] for out in record.get("outs", ()) if "md5" in out)
        used = {each.value for own in self._repo.used_objs(force=True).values() for each in own}
        found = self._with_files(made - spared) - self._with_files(spared) - used
        return {name for name in found if any(name in names for _, names in self._stored)}

    def delete(self, doomed: Set[str]) -> None:
        """Listings and tables go last, since a second try finds the rest by them."""
        last = {name for name in doomed if name.endswith(".dir") or name in self._tables}
        with self._repo.lock:
            for batch in (doomed - last, last):
                for store, names in self._stored:
                    if present := [store.oid_to_path(name) for name in names.intersection(batch)]:
                        store.fs.remove(present)

    def _read_episodes(self, dataset: str) -> set[str] | None:
        files = self._listing(dataset)
        if files and TABLE not in files:  # another project's folder of the same name
            return set()
        if not files or (table := self._read(files[TABLE])) is None:
            return None
        self._tables.add(files[TABLE])
        with TemporaryDirectory() as scratch:
            Path(scratch, TABLE).write_bytes(table)
            return _held_in(Path(scratch), self._episodes)

    def _with_files(self, outputs: Set[str]) -> set[str]:
        return {*outputs, *(file for each in outputs if each.endswith(".dir") for file in self._listing(each).values())}

    def _listing(self, folder: str) -> dict[str, str]:
        return {entry["relpath"]: entry["md5"] for entry in json.loads(self._read(folder) or "[]")}

    def _read(self, name: str) -> bytes | None:
        holders = (store for store, names in self._stored if name in names)
        return next((store.fs.cat_file(store.oid_to_path(name)) for store in holders), None)


@dataclass(frozen=True)
class _Traces:
    """What MLflow and DVC hold of the episodes."""

    files: dict[str, list[str]]  # by the address of a run's files
    models: dict[str, str]  # the address of each logged model's files, by its id
    versions: dict[tuple[str, str], str]  # by name and number, what the user should know of each
    objects: set[str]


def erase(episodes: Sequence[str], params: Params, confirm: Callable[[str], None]) -> None:
    """`confirm` is told what will go, and raises to keep it."""
    with exclusive(paths.FLOW_LOCK, "another run in this workspace"):
        _check_retrained(set(episodes), params)
        client, remote = connect(params.runtime, create=False), dvc.read_pipeline().remote
        with dvc.opened() as repo:
            objects = _Objects(repo, bool(remote), set(episodes))
            traces = patiently(lambda: _find(client, objects, set(episodes), params), params.runtime)
            confirm(_plan(traces, remote, params.runtime.cache))
            patiently(lambda: _delete(client, traces), params.runtime)
            half_written = [each for folder in _WRITTEN_TO for each in folder.rglob(".*.partial")]
            for path in (*half_written, *_LEFTOVERS, *(params.runtime.cache / each for each in _CACHES)):
                if path.is_dir():
                    shutil.rmtree(path)
                path.unlink(missing_ok=True)
            objects.delete(traces.objects)


def _plan(traces: _Traces, remote: str | None, cache: Path) -> str:
    versions = ", ".join(f"{name}/{number}{note}" for (name, number), note in traces.versions.items())
    stores = f"its cache and the remote {remote!r}" if remote else "its cache"
    return (
        "This deletes\n"
        f"  MLflow's files   all but the settings and figures of {len(traces.files)} runs\n"
        f"  versions         {versions or 'none'}\n"
        f"  DVC's data       {len(traces.objects)} files of datasets and of what was made from them, in {stores}\n"
        f"  local files      {', '.join(map(str, _LEFTOVERS))}, and our caches in {cache}"
    )


def _held_in(dataset: Path, episodes: Set[str]) -> set[str]:
    return {step.episode_id for step in read_table(dataset, outline=True) if step.episode_id in episodes}


def _check_retrained(episodes: Set[str], params: Params) -> None:
    """The workspace keeps its outputs, so no stage may still rest on an earlier dataset."""
    check_none_is_left()  # which `fingerprint` would adopt
    run_stage("fingerprint", params)
    with dvc.opened() as repo:
        stale = sorted(repo.status().keys() & paths.OUTPUTS.keys())
    if stale:
        raise InputError(f"{', '.join(stale)} must run first: `faithful-agent run --min-new-steps 0`, or `dvc repro`")
    if held := _held_in(paths.RECORDED, episodes):
        raise InputError(f"{min(held)} is still in {paths.RECORDED}; delete it from its source, and retrain")


def _find(client: mlflow.MlflowClient, objects: _Objects, episodes: Set[str], params: Params) -> _Traces:
    if (experiment := client.get_experiment_by_name(params.runtime.experiment)) is None:
        raise InputError(f"this MLflow has no experiment {params.runtime.experiment!r}; check MLFLOW_TRACKING_URI")
    deliver_leftovers(client, paths.BACKLOG)
    runs = {run.info.run_id: run for run in search_runs(client, experiment.experiment_id, {}, ViewType.ALL)}
    tags = {run: found.data.tags for run, found in runs.items()}
    files = {run: {file.path for file in client.list_artifacts(run)} for run in runs}

    def texts(name: str) -> dict[str, str]:
        with TemporaryDirectory() as scratch:
            kept = (run for run in runs if name in files[run])
            return {run: Path(client.download_artifacts(run, name, scratch)).read_text("utf-8") for run in kept}

    locks = {run: YAML(typ="safe").load(text).get("stages", {}) for run, text in texts(paths.LOCK.name).items()}
    records = [*objects.run_cache(), *(record for lock in locks.values() for record in lock.values())]
    listed = {
        tags[run].get("output_hash", run): {episode for episode in episodes if episode_mark(episode) in text}
        for run, text in texts(EPISODES).items()
    }
    if unseen := episodes - {each for own in (*listed.values(), *map(objects.held, records)) for each in own or ()}:
        raise InputError(f"no run has seen an episode {min(unseen)!r}; its id is a step's without the last number")

    def held_by(run: str) -> set[str] | None:
        """An earlier release listed no episodes, and there the parent's dvc.lock names the dataset."""
        if (dataset := tags[run].get("dataset")) in listed:
            return listed[dataset]
        ingest = locks.get(tags[run].get(_PARENT), {}).get("ingest")
        return objects.held(ingest) if ingest else None

    held = {run: held_by(run) for run in runs if tags[run].get("stage") in paths.OUTPUTS.keys() - {"ingest"}}
    seen = {run for run, own in held.items() if own != set()}
    versions, kept = _versions(client, held)
    registering = {run for run in seen if tags[run]["stage"] == "register"} - kept
    logged = [
        each.model_id for run in registering if (made := client.get_run(run).outputs) for each in made.model_outputs
    ]
    showing = runs.keys() & {*seen, *(tags[run].get(_PARENT) for run in seen)}
    return _Traces(
        {runs[run].info.artifact_uri: sorted(shown) for run in showing if (shown := files[run] - _HARMLESS)},
        {model: f"{experiment.artifact_location}/models/{model}" for model in logged},  # a deleted one cannot be asked
        versions,
        objects.doomed(records),
    )


def _versions(
    client: mlflow.MlflowClient, held: Mapping[str, set[str] | None]
) -> tuple[dict[tuple[str, str], str], set[str | None]]:
    """Those that go, and the runs that made the others. One stays if training without the episodes gave it too."""
    doomed, kept = {}, set()
    versions = list(page := client.search_model_versions())
    while page.token:
        versions += (page := client.search_model_versions(page_token=page.token))
    for version in versions:
        name, number = version.name, str(version.version)
        datasets = [held[run] for run in held.keys() & {version.run_id, version.tags.get("gate_run")}]
        if not datasets or set() in datasets:
            kept.add(version.run_id)
            continue
        aliases = {alias: str(holder) for alias, holder in client.get_registered_model(name).aliases.items()}
        if in_use := [alias for alias, holder in aliases.items() if holder == number and alias != CANDIDATE]:
            raise InputError(
                f"{name} version {number} has the alias `{in_use[0]}`, and may have learnt from these episodes; move "
                "the alias to a version that was trained without them, or take it off"
            )
        note = "" if any(datasets) else " (its dataset is no longer known)"
        if CHAMPION in aliases and client.get_model_version(name, aliases[CHAMPION]).tags.get("replaced") == number:
            note += " (which `rollback` would return to)"
        doomed[name, number] = note
    return doomed, kept


def _delete(client: mlflow.MlflowClient, traces: _Traces) -> None:
    for name, number in traces.versions:
        or_none(partial(client.delete_model_version, name, number))
    for model, address in traces.models.items():
        get_artifact_repository(address).delete_artifacts()  # type: ignore[no-untyped-call]
        or_none(partial(client.delete_logged_model, model))
    for address, files in traces.files.items():
        for file in files:
            get_artifact_repository(address).delete_artifacts(file)  # type: ignore[no-untyped-call]
