"""evaluate: score each model's predictions on the test split."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faithful_agent.core.settings.evaluate import Evaluate
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import write_json, write_table
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.metrics import HEADLINE
from faithful_agent.evaluate.ocr_floor import with_ocr_floor
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.tracking.lineage import record_try
from faithful_agent.pipeline.tracking.parent import record_scores
from faithful_agent.pipeline.tracking.runs import StageRun


def stage(name: str, params: Params, tracked: StageRun) -> None:
    outputs = paths.METRICS, paths.BREAKDOWN, paths.PLOTS / "evaluate.csv"
    metrics = run(params.evaluate, params.model, paths.TESTED, paths.ANSWERS, *outputs, params.runtime)
    write_json(paths.SCORES, {name: round(rate, 4) for name in HEADLINE if (rate := metrics["rft"][name]) is not None})
    # MLflow refuses the brackets of "terminate(success)" in a metric's name.
    tracked.log(0, {model: {**figures, "actions": {}} for model, figures in metrics.items()})
    record_scores(tracked, metrics, paths.TESTED, paths.ANSWERS)
    if weights := metrics["rft"]["weights"]:  # an empty test split names none
        record_try(tracked, weights, read_steps(paths.RECORDED, split="test", outline=True))


def run(
    settings: Evaluate,
    asked: Model,
    datasets: tuple[Path, ...],
    answers: Mapping[str, Path],
    out: Path,
    breakdown: Path,
    plot: Path,
    runtime: Runtime,
) -> dict[str, Any]:
    """The word-match floor is given what the models were, by `asked`. Their own OCR is then in the cache."""
    results, uses_ocr = Results.read(datasets, answers, settings.protocol), settings.ocr_floor or asked.elements
    results = with_ocr_floor(results, Screenshots(datasets), runtime, uses_ocr, asked.show_instruction)
    metrics = {model: results.summary(model) for model in answers}
    write_json(out, metrics)
    write_table(breakdown, results.table())
    write_table(
        plot, [{"metric": f"{name} {model}", "value": metrics[model][name]} for name in HEADLINE for model in metrics]
    )
    return metrics
