"""register: put the RFT model through the gate and, if it passes, into the registry as `candidate`."""

import json
from collections.abc import Mapping, Set
from dataclasses import asdict
from pathlib import Path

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
from faithful_agent.evaluate.gate import measurable, quality_checks, size_checks
from faithful_agent.evaluate.omissions import omissions
from faithful_agent.evaluate.report.causes import causes, too_few_steps
from faithful_agent.evaluate.report.data_card import empty_families
from faithful_agent.evaluate.report.evaluation import Verdict, generated_note, write_report
from faithful_agent.evaluate.report.summary import print_summary, verdict_notes
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.tracking.evidence import record_learnt
from faithful_agent.pipeline.tracking.lineage import count_tries, lineage
from faithful_agent.pipeline.tracking.parent import record_scores, record_verdict
from faithful_agent.pipeline.tracking.registry import Registry
from faithful_agent.pipeline.tracking.runs import StageRun
from faithful_agent.serving.packaging import packaged


def stage(name: str, params: Params, tracked: StageRun) -> None:
    curves = {training: paths.PLOTS / f"{training}.csv" for training in paths.CHECKPOINTS}
    inputs = paths.TESTED, paths.CHECKPOINTS["rft"], paths.ANSWERS, curves, paths.METRICS, paths.BREAKDOWN
    excluded = read_exclusions(paths.EXCLUDED)
    run(params.registration, excluded, *inputs, paths.GATE, paths.REPORT, tracked, paths.ROLLOUTS)


def run(
    settings: Register,
    excluded: Set[str],
    datasets: tuple[Path, ...],
    checkpoint: Path,
    answers: Mapping[str, Path],
    curves: Mapping[str, Path],
    metrics_file: Path,
    breakdown: Path,
    gate_file: Path,
    report: Path,
    tracked: StageRun,
    rollouts: Path | None = None,
) -> None:
    metrics, weights = json.loads(metrics_file.read_bytes()), weights_of(checkpoint)
    results = Results.read(datasets, answers, metrics["rft"]["protocol"], breakdown)
    steps = results.steps
    if steps and metrics["rft"]["weights"] != weights:
        raise InputError(f"{metrics_file} was measured on other weights than {checkpoint}; run `dvc repro`")
    checks = [*quality_checks(metrics, settings.gate), *size_checks(steps, results.families, settings.gate)]
    passed = all(check.passed for check in checks)
    empty = empty_families(datasets, steps)
    advice = causes(checks, metrics, settings.gate, empty)

    registry = Registry(tracked, settings.name)
    models_tried = count_tries(tracked, weights, steps)
    experiment = experiment_name()
    version = None if experiment else registry.version_of(weights)
    if passed and version is None and not experiment:
        base = settings_of(checkpoint)
        origin = {"base_model": base.name, "base_revision": base.revision or "", **lineage(tracked)}
        with packaged(checkpoint) as model:
            version = registry.add(model, weights, origin)

    verdict = {
        "passed": passed,
        "checks": [asdict(check) for check in checks],
        "causes": [asdict(cause) for cause in advice],
        "version": version if passed else None,
        "models_tried": models_tried,
        **omissions(datasets, excluded, settings.gate),
    }
    write_json(gate_file, verdict)
    tracked.attach(gate_file, metrics_file)
    record_scores(tracked, metrics, datasets, answers)  # `evaluate` may have been cached
    record_verdict(tracked, passed, [cause.title for cause in advice], version)
    if version is not None:
        record_learnt(tracked, read_steps(*datasets, outline=True))
        tracked.deliver()  # promotion reads these files from the run that the version is about to name
        registry.record_verdict(version, passed)

    title = f"experiment {experiment}" if experiment else f"{settings.name} version {version}"
    outcome = f"The gate passed: {title}" if passed else "The gate refused the RFT model"
    notes = verdict_notes(verdict)
    if experiment and passed:
        notes.insert(0, f"An experiment is not registered. To adopt it: `dvc exp apply {experiment} && dvc repro`")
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
    write_report(report, told, results, Screenshots(datasets), curves, rollouts)
    tracked.attach(report)
    tracked.deliver()
    unexplained = [why for why in empty.values() if not any(why in cause.evidence for cause in advice)]
    notes = [*generated_note(steps), *unexplained, *notes]  # the page tells the first two by itself
    print_summary(metrics, advice, title, notes, tracked.address)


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
