"""The model registry. A version is known by the hash of its weights, so repeating a step adds nothing."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mlflow

from faithful_agent.tracking.runs import StageRun

_ALIAS = "candidate"


@dataclass(frozen=True)
class Registry:
    run: StageRun
    name: str

    def count_try(self, weights: str, test_set: str) -> int:
        """Record that these weights met this test set, and say how many models have."""
        self.run.tag(weights=weights, test_set=test_set)
        return len({run.data.tags["weights"] for run in self.run.search(test_set=test_set)})

    def version_of(self, weights: str) -> int | None:
        found = self.run.client.search_model_versions(f"name = '{self.name}' and tags.weights = '{weights}'")
        return min((int(version.version) for version in found), default=None)

    def add(self, model: Mapping[str, Any], weights: str, tags: Mapping[str, str]) -> int:
        """`model` holds the arguments of `mlflow.pyfunc.log_model`."""
        with warnings.catch_warnings():
            # An example would be a user's screenshot, and MLflow would load the whole model to try it.
            warnings.filterwarnings("ignore", ".*An input example was not provided")
            logged = mlflow.pyfunc.log_model(name="agent", **model)
        return int(mlflow.register_model(logged.model_uri, self.name, tags={**tags, "weights": weights}).version)

    def record_verdict(self, version: int, passed: bool) -> None:
        """`candidate` goes to a version that passes, and leaves one that a stricter gate now refuses."""
        client = self.run.client
        client.set_model_version_tag(self.name, str(version), "gate_passed", str(passed).lower())
        client.set_model_version_tag(self.name, str(version), "gate_run", self.run.run_id)
        if passed:
            client.set_registered_model_alias(self.name, _ALIAS, str(version))
        elif _ALIAS in client.get_model_version(self.name, str(version)).aliases:
            client.delete_registered_model_alias(self.name, _ALIAS)
