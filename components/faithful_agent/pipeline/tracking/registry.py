"""The model registry. A version is known by the hash of its weights, so repeating a step adds nothing."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import mlflow

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.evaluate.metrics import HEADLINE, METRICS
from faithful_agent.evaluate.report.terms import percent
from faithful_agent.pipeline.tracking.runs import StageRun
from faithful_agent.serving.connection import connect, or_none, patiently

CANDIDATE = "candidate"


def holds(runtime: Runtime, name: str, version: int, weights: str) -> bool:
    """Whether the registry in use is the one in which these weights got this number."""
    client = connect(runtime)
    found = patiently(lambda: or_none(lambda: client.get_model_version(name, str(version))), runtime)
    return found is not None and found.tags.get("weights") == weights


def tags_by_version(client: mlflow.MlflowClient, name: str) -> dict[int, Mapping[str, str]]:
    return {int(found.version): found.tags for found in client.search_model_versions(f"name = '{name}'")}


def version_named(ref: str, runtime: Runtime) -> Any:
    """MLflow's record of `models:/NAME/VERSION` or `models:/NAME@ALIAS`."""
    if not (parts := re.fullmatch(r"models:/([\w.-]+)(?:/(\d+)|@([\w-]+))", ref)):
        raise InputError("a version is written models:/NAME/VERSION or models:/NAME@ALIAS")
    (name, number, alias), client = parts.groups(), connect(runtime, create=False)

    def find() -> Any:
        known = number or client.get_registered_model(name).aliases.get(alias)
        return client.get_model_version(name, str(known)) if known else None

    if (version := patiently(lambda: or_none(find), runtime)) is None:
        raise InputError("the registry has no such version; check its name, and MLFLOW_TRACKING_URI")
    return version


@dataclass(frozen=True)
class Registry:
    run: StageRun
    name: str

    def version_of(self, weights: str) -> int | None:
        return min(patiently(lambda: self._versions(weights), self.run.runtime), default=None)

    def add(self, model: Mapping[str, Any], weights: str, description: str) -> int:
        """`model` holds the arguments of `mlflow.pyfunc.log_model`, which gives it the run's metrics too."""

        def add_once() -> int:
            self.run.backlog.deliver()  # no version may exist without its dvc.lock
            if versions := self._versions(weights):  # an earlier try lost only its reply
                return min(versions)
            with warnings.catch_warnings(), mlflow.start_run(self.run.run_id):
                # An example would be a user's screenshot, and MLflow would load the whole model to try it.
                warnings.filterwarnings("ignore", ".*An input example was not provided")
                logged = mlflow.pyfunc.log_model(name="agent", **model)
            ours = int(mlflow.register_model(logged.model_uri, self.name, tags={"weights": weights}).version)
            first = min([ours, *self._versions(weights)])
            if first != ours:  # another workspace registered the same weights meanwhile
                self.run.client.delete_model_version(self.name, str(ours))
            return first

        version = patiently(add_once, self.run.runtime)
        patiently(lambda: self.run.client.update_model_version(self.name, str(version), description), self.run.runtime)
        return version

    def record_verdict(self, version: int, passed: bool, is_candidate: bool) -> None:
        """`candidate` also leaves a version that a stricter gate now refuses."""
        client = self.run.client

        def record() -> None:
            client.set_model_version_tag(self.name, str(version), "gate_passed", str(passed).lower())
            client.set_model_version_tag(self.name, str(version), "gate_run", self.run.run_id)
            if is_candidate:
                client.set_registered_model_alias(self.name, CANDIDATE, str(version))
            elif CANDIDATE in client.get_model_version(self.name, str(version)).aliases:
                client.delete_registered_model_alias(self.name, CANDIDATE)

        patiently(record, self.run.runtime)

    def _versions(self, weights: str) -> list[int]:
        tags = tags_by_version(self.run.client, self.name)
        return [version for version, own in tags.items() if own.get("weights") == weights]


# What a version's page in MLflow says of it, in Markdown. It quotes no step, so it may outlive an erased episode.

_SPLITS = ("train", "validation", "test")
_KINDS = {"general": "Ordinary steps", "trap": "Traps", "control": "Controls"}


def describe(
    metrics: Mapping[str, Mapping[str, Any]], steps: Iterable[Step], origin: Mapping[str, str], is_rehearsal: bool
) -> str:
    """The table of versions shows only the first words. Lists, because MLflow draws a table's cells without gaps.

    `origin` holds the tags of the run that registers it.
    """
    ours, counts = metrics["rft"], Counter[tuple[str, str]]((step.kind, step.split) for step in steps)
    lead = ", ".join(f"{METRICS[name]} {percent(ours[name])}" for name in ("trap_sr", "general_sr"))
    scores = [
        f"- {METRICS[name]}: **{percent(ours[name])}** "
        f"(SFT {percent(metrics['sft'][name])}, base {percent(metrics['base'][name])})"
        for name in HEADLINE
    ]
    sizes = [
        f"- {title}: {', '.join(f'{counts[kind, split]} {split}' for split in _SPLITS)}"
        for kind, title in _KINDS.items()
    ]
    changes = " with uncommitted changes" if origin["git_dirty"] == "true" else ""
    return "\n\n".join(
        [
            f"{'A rehearsal, and no verdict. ' if is_rehearsal else ''}{lead}.",
            f"On the test split when it was registered, by the {ours['protocol']} protocol:",
            "\n".join(scores),
            "Its data:",
            "\n".join(sizes),
            f"Trained from `{origin['base_model']}`, at commit `{origin['git_commit'][:8] or 'none'}`{changes}. "
            "Its source run has the report, the settings, dvc.lock, and the hash of each output.",
        ]
    )
