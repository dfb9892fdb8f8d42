"""One retraining as a list of jobs and an ending. Whoever runs the jobs owns retries and timeouts; see flows/."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Self

from faithful_agent.core.errors import TransientError, redacted
from faithful_agent.core.settings.params import Params, load_params
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.core.store.files import digest, write_json
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.experiment import check_none_is_left
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.engine.checkpoint import weights_of
from faithful_agent.evaluate.report.summary import ending_page, verdict_notes
from faithful_agent.pipeline.flows import dvc
from faithful_agent.pipeline.flows.jobs import Job, explains_itself, hide_needless_tracebacks, job_for
from faithful_agent.pipeline.runners.choice import chosen_runner, rescored, wants_gpu
from faithful_agent.pipeline.runners.process import Log


@dataclass(frozen=True)
class Ending:
    name: str  # Registered, Rejected, NothingNew or Failed
    message: str
    markdown: str


class Retraining:
    """A retraining of the workspace in the working directory. An argument left at None comes from params.yaml.

    Inside `with`, run the jobs in order and then report the ending. Until the block ends well the verdict counts as
    unreported, so the next run tells it and promotes, as it does after a plain `dvc repro`. Only a run that has itself
    judged a model ends in Registered or Rejected.
    """

    def __init__(
        self, log: Log, runner: str | None = None, min_new_steps: int | None = None, promote: bool | None = None
    ) -> None:
        self._log = log
        self._runner = runner
        self._min_new_steps = min_new_steps
        self._promote = promote
        self._held = ExitStack()
        self._has_judged = False
        self._held_back: str | None = None
        self._promotion: str | None = None
        self._reported: VerdictInputs | None = None

    def __enter__(self) -> Self:
        hide_needless_tracebacks()
        if paths.PIPELINE.exists():  # anywhere else, `jobs` refuses and nothing is left behind
            self._held.enter_context(exclusive(paths.FLOW_LOCK, "another run in this workspace", self._log))
        self._earlier_link = self._link()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._held:
            if self._reported and not failure:
                write_json(paths.LAST_VERDICT, asdict(self._reported))

    def jobs(self) -> Iterator[Job]:
        """Each must have run before the next is asked for, since what follows depends on it."""
        check_none_is_left()
        runner = chosen_runner(self._runner)
        minimum = self._params.retrain.min_new_steps if self._min_new_steps is None else self._min_new_steps
        pipeline, patience = dvc.read_pipeline(), self._params.runtime.outage_seconds
        pulled = ["pull"] if pipeline.remote else []
        if pipeline.remote:
            yield self._job("pull", [], partial(dvc.pull, pipeline, patience))
        for stage, needs in pipeline.needs.items():
            if stage == "register" and pipeline.remote:  # no version may exist without its data
                yield self._job("push", ["evaluate"], partial(dvc.push, pipeline, patience))
                needs = [*needs, "push"]
            yield self._job(stage, needs or pulled, partial(self._reproduce, stage, runner), wants_gpu(stage))
            if stage == "ingest":
                now = _current_inputs(self._params)
                self._held_back = reason_not_to_train(now, _last_inputs(), minimum)
                if self._held_back:
                    return
        automatic = self._params.promote.automatic if self._promote is None else self._promote
        if automatic and self._has_news and (version := json.loads(paths.GATE.read_bytes())["version"]):
            yield self._job("promote", ["register"], partial(self._promote_version, version, runner), gpu=True)

    def ending(self, error: BaseException | None = None) -> Ending:
        """How the run ended: after all its jobs, or with the error that stopped it."""
        link = self._link()
        if error:
            message = redacted(str(error), os.environ) or type(error).__name__
            if isinstance(error, TimeoutError):
                message += " (retrain.timeout_hours, retrain.gpu_timeout_hours)"
            return Ending(
                "Failed", message, ending_page("Failed", message, link if link != self._earlier_link else None)
            )
        if self._held_back:
            return Ending("NothingNew", self._held_back, ending_page("Nothing new", self._held_back))
        self._reported = _current_inputs(self._params)
        gate, metrics = (json.loads(file.read_bytes()) for file in (paths.GATE, paths.METRICS))
        if gate["passed"]:
            name = "Registered"
            message = f"{self._params.registration.name} version {gate['version']} passed the gate."
        else:
            name = "Rejected"
            message = (
                f"The gate refused the model on {', '.join(c['name'] for c in gate['checks'] if not c['passed'])}."
            )
            if gate["version"]:
                message += f" As a rehearsal, it is version {gate['version']} anyway."
        message += f" {self._promotion}" if self._promotion else ""
        if not self._has_judged:
            told = f" No flow had reported it: {message}" if self._has_news else ""
            message = f"Nothing has changed since the last verdict.{told}"
            return Ending("NothingNew", message, ending_page("Nothing new", message))
        page = ending_page(name, message, link, metrics, gate["checks"], verdict_notes(gate), gate["causes"])
        return Ending(name, message, page)

    @staticmethod
    def may_pass(error: object) -> bool:
        """Whether a job that failed so is worth another try. Bad input and timeouts are not."""
        return isinstance(error, TransientError)

    @staticmethod
    def explains_itself(error: BaseException) -> bool:
        """Whether the error's message says all, so that a traceback would be noise."""
        return explains_itself(error)

    @cached_property
    def _params(self) -> Params:
        return load_params(paths.PARAMS)

    @property
    def _has_news(self) -> bool:
        last = _last_inputs()
        return self._has_judged or last is None or last.verdict != _current_verdict()

    def _job(self, name: str, after: Sequence[str], work: Callable[[Log], bool | None], gpu: bool = False) -> Job:
        return job_for(self._params.retrain, name, after, work, gpu)

    def _reproduce(self, stage: str, runner: str, log: Log) -> bool:
        ran = dvc.reproduce(stage, runner, log)
        if stage == "register":
            if not ran and self._is_registered_elsewhere():
                log("The version that passed the gate is not in this MLflow, so it is registered again.")
                ran = dvc.reproduce(stage, runner, log, force=True)
            self._has_judged |= ran
        return ran

    def _is_registered_elsewhere(self) -> bool:
        from faithful_agent.pipeline.tracking.registry import holds

        version, name = json.loads(paths.GATE.read_bytes())["version"], self._params.registration.name
        return bool(version) and not holds(self._params.runtime, name, version, weights_of(paths.CHECKPOINTS["rft"]))

    def _promote_version(self, version: int, runner: str, log: Log) -> None:
        from faithful_agent.pipeline.tracking.merit import NotPromotedError
        from faithful_agent.pipeline.tracking.promotion import Champion

        try:
            score = partial(rescored, runner=runner, log=log)
            self._promotion = Champion(self._params, log).promote(version, score, automatic=True)
        except NotPromotedError as refusal:
            self._promotion = f"It was not promoted: {refusal}."
        log(self._promotion)

    @staticmethod
    def _link() -> str | None:
        return paths.RUN_LINK.read_text() if paths.RUN_LINK.exists() else None


# What has changed since the last verdict that a flow reported.


@dataclass(frozen=True)
class VerdictInputs:
    """Hashes of what a verdict rests on."""

    recipe: str  # everything but the data: parameters, code, libraries and the base model
    dataset: str
    steps: list[str]
    verdict: str | None


def _current_inputs(params: Params) -> VerdictInputs:
    fingerprints = {file.name: json.loads(file.read_bytes()) for file in paths.FINGERPRINTS.glob("*.json")}
    fingerprints["ingest.json"].pop("sources")
    recipe = [params.tracked(), fingerprints, digest(paths.PIPELINE)]
    dataset = [digest(paths.OUTPUTS["ingest"]), digest(DATASET.path(paths.RECORDED))]
    steps = [_hash(repr(step)) for step in read_steps(paths.RECORDED)]
    return VerdictInputs(_hash(recipe), _hash(dataset), steps, _current_verdict())


def _current_verdict() -> str | None:
    return _hash([digest(paths.GATE), digest(paths.METRICS)]) if paths.GATE.exists() else None


def _last_inputs() -> VerdictInputs | None:
    """Without the file nothing is held back, and the last verdict is reported once more."""
    try:
        return VerdictInputs(**json.loads(paths.LAST_VERDICT.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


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
