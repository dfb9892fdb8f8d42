"""evaluate: score each model's predictions on the test split."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faithful_agent.config.evaluate import Evaluate
from faithful_agent.domain.errors import InputError
from faithful_agent.domain.metrics import HEADLINE, summarise
from faithful_agent.store.atomic import write_json
from faithful_agent.store.dataset import read_steps, trained_families
from faithful_agent.store.predictions import read_predictions
from faithful_agent.store.records import write_table


def run(
    settings: Evaluate, datasets: tuple[Path, ...], predictions: Mapping[str, Path], out: Path, plot: Path
) -> dict[str, Any]:
    steps = list(read_steps(*datasets, split="test"))
    metrics = {}
    for model, path in predictions.items():
        weights, answers = read_predictions(path)
        if answers.keys() != {step.id for step in steps}:
            raise InputError(f"{path} was made for other test steps; run `dvc repro`")
        scores = summarise(steps, answers, trained_families(*datasets))
        metrics[model] = {**scores, "protocol": settings.protocol, "weights": weights}
    write_json(out, metrics)
    write_table(
        plot, [{"metric": f"{name} {model}", "value": metrics[model][name]} for name in HEADLINE for model in metrics]
    )
    return metrics
