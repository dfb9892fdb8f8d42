"""register: put the RFT model through the gate and, if it passes, into the registry as `candidate`."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.register import Register
from faithful_agent.core.store.dataset import read_steps, trained_families
from faithful_agent.core.store.files import write_json
from faithful_agent.core.store.predictions import NOT_ASKED
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.exclusions import read_exclusions
from faithful_agent.core.workspace.experiment import experiment_name
from faithful_agent.engine.checkpoint import settings_of, weights_of
from faithful_agent.evaluate.gate import measurable, omissions, quality_checks, size_checks
from faithful_agent.evaluate.report.causes import causes, too_few_steps
from faithful_agent.evaluate.report.data_card import empty_families
from faithful_agent.evaluate.report.evaluation import Verdict, generated_note, write_report
from faithful_agent.evaluate.report.summary import print_summary, verdict_notes
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.tracking.evidence import record_learnt
from faithful_agent.pipeline.tracking.lineage import count_tries, lineage
from faithful_agent.pipeline.tracking.parent import main_scores, record_scores, record_verdict
from faithful_agent.pipeline.tracking.registry import Registry, describe
from faithful_agent.pipeline.tracking.runs import StageRun
from faithful_agent.serving.packaging import packaged


def stage(name: str, params: Params, tracked: StageRun) -> None:
    settings, datasets, checkpoint = params.registration, paths.TESTED, paths.CHECKPOINTS["rft"]
    metrics, weights = json.loads(paths.METRICS.read_bytes()), weights_of(checkpoint)
    results = Results.read(datasets, paths.ANSWERS, metrics["rft"]["protocol"], paths.BREAKDOWN)
    steps = results.steps
    if steps and metrics["rft"]["weights"] != weights:
        raise InputError(f"{paths.METRICS} was measured on other weights than {checkpoint}; run `dvc repro`")
    checks = [*quality_checks(metrics, settings.gate), *size_checks(steps, results.families, settings.gate)]
    passed = all(check.passed for check in checks)
    empty = empty_families(datasets, steps)
    advice = causes(checks, metrics, settings.gate, empty)

    registry, experiment = Registry(tracked, settings.name), experiment_name()
    models_tried = count_tries(tracked, weights, steps)
    is_candidate = (passed or settings.is_rehearsal) and not experiment
    known = None if experiment else registry.version_of(weights)
    if is_candidate and known is None:
        known = _add(registry, checkpoint, metrics, datasets, settings.is_rehearsal)
    version = known if is_candidate else None
    outcome = _outcome(settings, passed, version, experiment)

    verdict = {
        "passed": passed,
        "checks": [asdict(check) for check in checks],
        "causes": [asdict(cause) for cause in advice],
        "version": version,
        "models_tried": models_tried,
        **omissions(datasets, read_exclusions(paths.EXCLUDED), settings.gate),
    }
    write_json(paths.GATE, verdict)
    tracked.attach(paths.GATE, paths.METRICS)
    record_scores(tracked, metrics, datasets, paths.ANSWERS)  # `evaluate` may have been cached
    record_verdict(tracked, outcome, passed, [cause.title for cause in advice], version)
    if known is not None:
        record_learnt(tracked, read_steps(*datasets, outline=True))
        tracked.deliver()  # promotion reads these files from the run that the version is about to name
        registry.record_verdict(known, passed, is_candidate)

    notes = verdict_notes(verdict)
    if experiment and (passed or settings.is_rehearsal):
        notes.insert(0, f"To adopt this experiment: `dvc exp apply {experiment} && dvc repro`")
    if unasked := sum(answer.failure == NOT_ASKED for answer in results.predictions["base"].answers.values()):
        notes.append(
            f"The base model cannot write the answer format: it gave no action on {len(steps) - unasked} sampled "
            f"steps. The other {unasked} were not asked, and count as its misses."
        )
    if metrics["sft"]["weights"] == weights:
        notes.insert(0, "The RFT model is the SFT model: RFT was off, or did not beat its start on validation.")
    if settings.gate.use_intervals:
        notes.append("Fixed thresholds are held against the worse end of each interval.")
    told = Verdict(outcome, passed, checks, notes, advice=advice)
    curves = {training: paths.PLOTS / f"{training}.csv" for training in paths.CHECKPOINTS}
    write_report(paths.REPORT, told, results, Screenshots(datasets), curves, paths.ROLLOUTS)
    tracked.attach(paths.REPORT)
    tracked.deliver()
    unexplained = [why for why in empty.values() if not any(why in cause.evidence for cause in advice)]
    notes = [*generated_note(steps), *unexplained, *notes]  # the page tells the first two by itself
    print_summary(metrics, advice, outcome, notes, tracked.address)


def _add(
    registry: Registry, checkpoint: Path, metrics: Mapping[str, Any], datasets: tuple[Path, ...], is_rehearsal: bool
) -> int:
    base = settings_of(checkpoint)
    origin = {"base_model": base.name, "base_revision": base.revision or "", **lineage(registry.run)}
    registry.run.tag(**origin)
    registry.run.log(0, main_scores({"rft": metrics["rft"]}))
    description = describe(metrics, read_steps(*datasets, outline=True), origin, is_rehearsal)
    with packaged(checkpoint) as model:
        return registry.add(model, weights_of(checkpoint), description)


def _outcome(settings: Register, passed: bool, version: int | None, experiment: str | None) -> str:
    verdict = "The gate passed" if passed else "The gate refused the RFT model"
    if experiment:
        return f"{verdict}. An experiment is not registered."
    if settings.is_rehearsal:
        return f"{verdict}. In a rehearsal that stops nothing: {settings.name} version {version} is the candidate."
    if passed:
        return f"{verdict}: {settings.name} version {version} has the alias `candidate`."
    return f"{verdict}, so it is not registered."


def check_test_size(settings: Register, datasets: tuple[Path, ...]) -> None:
    """Refuse, before any training, a test split on which no model could pass."""
    steps = list(read_steps(*datasets, split="test", outline=True))
    checks = size_checks(steps, trained_families(*datasets), measurable(settings.gate))
    if short := [check for check in checks if not check.passed]:
        cause = too_few_steps(short, empty_families(datasets, steps))
        problem = (
            f"the test split is too small for any model to pass the gate. {cause.evidence} A question that is "
            f"repeated counts once. {cause.remedy}"
        )
        if not settings.allow_small_test_set:
            raise InputError(f"{problem} With `register.allow_small_test_set` it trains anyway, and cannot pass")
        say(f"warning: {problem}")
