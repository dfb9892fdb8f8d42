"""What has changed since the last verdict that a flow reported."""

import hashlib
import json
from dataclasses import asdict, dataclass

from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.core.store.files import digest, write_json
from faithful_agent.core.workspace import paths


@dataclass(frozen=True)
class VerdictInputs:
    """Hashes of what a verdict rests on."""

    recipe: str  # everything but the data: parameters, code, libraries and the base model
    dataset: str
    steps: list[str]
    verdict: str | None


def current_inputs(params: Params) -> VerdictInputs:
    fingerprints = {file.name: json.loads(file.read_bytes()) for file in paths.FINGERPRINTS.glob("*.json")}
    fingerprints["ingest.json"].pop("sources")
    recipe = [params.tracked(), fingerprints, digest(paths.PIPELINE)]
    dataset = [digest(paths.OUTPUTS["ingest"]), digest(DATASET.path(paths.RECORDED))]
    steps = [_hash(repr(step)) for step in read_steps(paths.RECORDED)]
    return VerdictInputs(_hash(recipe), _hash(dataset), steps, current_verdict())


def current_verdict() -> str | None:
    return _hash([digest(paths.GATE), digest(paths.METRICS)]) if paths.GATE.exists() else None


def last_inputs() -> VerdictInputs | None:
    """Without the file nothing is held back, and the last verdict is reported once more."""
    try:
        return VerdictInputs(**json.loads(paths.LAST_VERDICT.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def remember(inputs: VerdictInputs) -> None:
    write_json(paths.LAST_VERDICT, asdict(inputs))


def reason_not_to_train(now: VerdictInputs, last: VerdictInputs | None, min_new_steps: int) -> str | None:
    """New steps add up over the runs that hold back. With the same dataset DVC decides, and runs nothing needless."""
    if last is None or now.recipe != last.recipe or now.dataset == last.dataset:
        return None
    if set(now.steps) == set(last.steps):
        return "The sources changed, but they give the same steps as at the last verdict."
    if (new := len(set(now.steps) - set(last.steps))) < min_new_steps:
        return f"New steps since the last verdict: {new}. Training waits for {min_new_steps} (retrain.min_new_steps)."
    return None


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
