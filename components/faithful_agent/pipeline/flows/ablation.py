"""Variants of RFT by seeds, as DVC experiments that share one SFT checkpoint. See flows/ablate.py."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import load_params
from faithful_agent.core.store.files import digest
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.experiment import check_none_is_left
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.engine.checkpoint import CHECKPOINT
from faithful_agent.evaluate.comparison import keyed
from faithful_agent.evaluate.report.ablation import write_ablation
from faithful_agent.evaluate.report.ablation_runs import Run, Trained, Trial, scores_of, trials_of
from faithful_agent.evaluate.report.curves import read_curve
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.compare import workspace_steps
from faithful_agent.pipeline.flows import dvc, experiments
from faithful_agent.pipeline.flows.experiments import Experiment
from faithful_agent.pipeline.flows.jobs import Job, hide_needless_tracebacks, job_for
from faithful_agent.pipeline.flows.variants import Changes, Choices, in_section, read_variants
from faithful_agent.pipeline.runners.choice import chosen_runner
from faithful_agent.pipeline.runners.process import Log

_TRAINING = ("fingerprint", "rft")
_SCORING = (*_TRAINING, "predict@rft", "evaluate")
_TRAINED = (CHECKPOINT.path(paths.CHECKPOINTS["rft"]), paths.PLOTS / "rft.csv", paths.PLOTS / "rft.json")

_Turn = tuple[str, int]  # a variant and a seed


class Ablation:
    """An ablation of the workspace in the working directory. Inside `with`, run the jobs in order, then `report`.

    The workspace is brought as far as its SFT model. The rest happens in temporary copies, `side_by_side` at a time,
    and none goes as far as the registry. DVC's run cache spares a second call the trainings that have ended.
    """

    def __init__(
        self,
        log: Log,
        variants: Sequence[str] | None = None,
        seeds: int = 3,
        runner: str | None = None,
        side_by_side: int = 1,
    ) -> None:
        self._log, self._given, self._seeds, self._side_by_side = log, variants, seeds, side_by_side
        self._runner = chosen_runner(runner)
        self._held = ExitStack()
        self._validated: dict[str, float] = {}
        self._trials: list[Trial] = []
        self._runs: dict[str, Run] = {}

    def __enter__(self) -> Self:
        hide_needless_tracebacks()
        self._variants = read_variants(self._given)
        self._changes: dict[str, Changes] = {name: own for each in self._variants for name, own in each.items()}
        self._held.enter_context(exclusive(paths.FLOW_LOCK, "another run in this workspace", self._log))
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def jobs(self) -> Iterator[Job]:
        """Each must have run before the next is asked for."""
        check_none_is_left()
        yield job_for(load_params(paths.PARAMS).retrain, "sft", [], self._prepare, gpu=True)
        doubtful = dict.fromkeys(name for choices in self._variants if len(choices) > 1 for name in choices)
        yield from self._in_batches([(name, 0) for name in doubtful], self._validate, "validate ")
        chosen = dict.fromkeys([self._choose(choices) for choices in self._variants])
        # Seed by seed, so that a stopped ablation has compared all variants.
        yield from self._in_batches([(name, seed) for seed in range(self._seeds) for name in chosen], self._score)

    def report(self) -> str:
        """Write the tables and the plots, and return the tables as Markdown."""
        return write_ablation(paths.ABLATION, list(self._runs.values()), self._test, self._trials)

    @cached_property
    def _test(self) -> Results:
        return workspace_steps(Path(), load_params(paths.PARAMS).evaluate.protocol).unanswered

    def _in_batches(
        self, turns: Sequence[_Turn], work: Callable[[Sequence[_Turn], Log], None], title: str = ""
    ) -> Iterator[Job]:
        settings = load_params(paths.PARAMS).retrain
        for start in range(0, len(turns), self._side_by_side):
            batch = turns[start : start + self._side_by_side]
            name = title + " ".join(f"{variant}-{seed}" for variant, seed in batch)
            yield job_for(settings, name, ["sft"], partial(work, batch), gpu=True)

    def _prepare(self, log: Log) -> None:
        dvc.reproduce_up_to(["predict@base", "predict@sft"], self._runner, log)
        self._start = _common_ground()
        self._add("base", None, paths.ANSWERS["base"], None)
        self._add("sft", None, paths.ANSWERS["sft"], _trained(Path(), "sft"))

    def _validate(self, batch: Sequence[_Turn], log: Log) -> None:
        """No test step is answered, so the experiment would show the workspace's scores as its own, and is not kept."""
        for (name, _), ref in zip(batch, self._run(batch, _TRAINING, log), strict=True):
            with experiments.files_of(ref, _TRAINED) as folder:
                score = _trained(folder, "rft").validation
            experiments.forget(ref)
            if score is None:
                raise InputError(f"{name}: there is no validation step to choose by; add some, or give one value")
            self._validated[name] = score

    def _choose(self, choices: Choices) -> str:
        if len(choices) == 1:
            return next(iter(choices))
        trials = trials_of({name: self._validated[name] for name in choices})
        self._trials += trials
        return next(trial.variant for trial in trials if trial.is_chosen)

    def _score(self, batch: Sequence[_Turn], log: Log) -> None:
        for (variant, seed), ref in zip(batch, self._run(batch, _SCORING, log), strict=True):
            with experiments.files_of(ref, [*_TRAINED, paths.ANSWERS["rft"]]) as folder:
                self._add(variant, seed, folder / paths.ANSWERS["rft"], _trained(folder, "rft"))
        self.report()

    def _run(self, batch: Sequence[_Turn], stages: Sequence[str], log: Log) -> list[str]:
        if changed := [name for name, value in _common_ground().items() if self._start.get(name) != value]:
            raise InputError(
                f"the workspace has changed during the ablation ({', '.join(changed)}), so later runs would not "
                "compare with earlier ones. Undo that and run the command again; no finished training is repeated"
            )
        planned = [
            Experiment(f"{name}-{seed}", in_section({"fall_back": False, **self._changes[name], "seed": seed}), stages)
            for name, seed in batch
        ]
        return experiments.run(planned, self._runner, log)

    def _add(self, variant: str, seed: int | None, file: Path, trained: Trained | None) -> None:
        answers = read_predictions(file).answers
        run = Run(variant, seed, scores_of(self._test, answers), keyed(self._test.steps, answers), trained)
        self._runs[run.name] = run


def _common_ground() -> dict[str, object]:
    """What all runs must share. The SFT model's answers name its weights."""
    params = load_params(paths.PARAMS)
    sections = {name: values for name, values in params.tracked().items() if name != "register"}
    sections["environment"] = params.environment
    files = [paths.OUTPUTS[stage] for stage in ("ingest", "perturb", "annotate", "predict@sft")]
    return sections | {str(file): file.exists() and digest(file) for file in files}


def _trained(folder: Path, stage: str) -> Trained:
    kept, plots = CHECKPOINT.read(folder / paths.CHECKPOINTS[stage]), folder / paths.PLOTS
    return Trained(
        validation=kept["validation_score"],
        seconds=json.loads((plots / f"{stage}.json").read_bytes())["seconds"],
        kept_step=kept["step"] if kept["stage"] == stage else 0,
        curve=read_curve(plots / f"{stage}.csv"),
    )
