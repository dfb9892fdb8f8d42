"""Variants of RFT by seeds, as DVC experiments that share one SFT checkpoint. See flows/ablate.py."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from faithful_agent.core.settings.params import load_params
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.engine.checkpoint import CHECKPOINT
from faithful_agent.evaluate.comparison import keyed
from faithful_agent.evaluate.report.ablation import MEASURES, Run, write_ablation
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.compare import workspace_steps
from faithful_agent.pipeline.flows import dvc, experiments
from faithful_agent.pipeline.flows.jobs import Job, hide_needless_tracebacks, job_for
from faithful_agent.pipeline.flows.variants import Changes, in_section, read_variants
from faithful_agent.pipeline.runners.choice import chosen_runner
from faithful_agent.pipeline.runners.process import Log


class Ablation:
    """An ablation in the workspace in the working directory. Inside `with`, run the jobs in order, then `report`.

    Experiments run in the workspace itself, so they use its caches and resume, and it is put back afterwards. None
    goes as far as the registry. DVC's run cache spares a second call the trainings that have ended.
    """

    def __init__(
        self, log: Log, variants: Sequence[str] | None = None, seeds: int = 3, runner: str | None = None
    ) -> None:
        self._log, self._given, self._seeds, self._runner = log, variants, seeds, runner
        self._variants: dict[str, Changes] = {}
        self._held = ExitStack()
        self._runs: list[Run] = []
        self._test: Results | None = None

    def __enter__(self) -> Self:
        hide_needless_tracebacks()
        self._variants = read_variants(self._given)
        self._held.enter_context(exclusive(paths.FLOW_LOCK, "another run in this workspace", self._log))
        self._log("Experiments change params.yaml and put it back, so edit and commit nothing here until this ends.")
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def jobs(self) -> Iterator[Job]:
        experiments.recover(self._log)
        runner, settings = chosen_runner(self._runner), load_params(paths.PARAMS).retrain
        shared = partial(dvc.reproduce_up_to, ["predict@base", "predict@sft"], runner)
        yield job_for(settings, "sft", [], shared, gpu=True)
        for seed in range(self._seeds):  # a stopped ablation has then compared all variants on fewer seeds
            for variant in self._variants:
                work = partial(self._experiment, variant, seed, runner)
                yield job_for(settings, f"{variant}-{seed}", ["sft"], work, gpu=True)

    def report(self) -> str:
        """Write the table and the plot, and return the table as Markdown."""
        return write_ablation(paths.ABLATION, self._runs, self._test)

    def _experiment(self, variant: str, seed: int, runner: str, log: Log) -> None:
        changes = in_section(self._variants[variant] | {"seed": seed})
        with experiments.experiment(f"{variant}-{seed}", changes, "evaluate", runner, log):
            self._test = self._test or workspace_steps(Path(), load_params(paths.PARAMS).evaluate.protocol).unanswered
            start = [] if self._runs else [_finished("sft", "sft", None, self._test)]
            self._runs += [*start, _finished("rft", variant, seed, self._test)]
        self.report()


def _finished(stage: str, variant: str, seed: int | None, test: Results) -> Run:
    """From what the workspace holds of that stage's model."""
    kept, metrics = CHECKPOINT.read(paths.CHECKPOINTS[stage]), json.loads(paths.METRICS.read_bytes())[stage]
    scores, timing = metrics | {"validation": kept["validation_score"]}, paths.PLOTS / f"{stage}.json"
    return Run(
        variant,
        seed,
        {name: scores[name] for name in MEASURES},
        keyed(test.steps, read_predictions(paths.ANSWERS[stage]).answers),
        seconds=json.loads(timing.read_bytes())["seconds"],
        kept_sft=kept["stage"] != stage,
    )
