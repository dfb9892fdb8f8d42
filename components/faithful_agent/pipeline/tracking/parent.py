"""What the parent run tells of a whole pipeline run: its recipe, its scores, its answers and the verdict.

Passwords are masked in all of it, and in the sample of rollouts that RFT's run keeps.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.identity import key_of
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import TABLE, read_steps, read_table
from faithful_agent.core.store.files import digest, read_records, write_records, write_table
from faithful_agent.core.store.formats import Format
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.workspace.experiment import experiment_name
from faithful_agent.evaluate.metrics import HEADLINE
from faithful_agent.evaluate.protocols import is_right
from faithful_agent.evaluate.report.masking import AS_RECORDED, Mask
from faithful_agent.pipeline.tracking.runs import Recipe, StageRun
from faithful_agent.serving.connection import connect, or_none, patiently

_ANSWERS = Format("answers", version=2)
_FILE = _ANSWERS.path(Path()).name
_SCORES = (*HEADLINE, "paired_sr", "held_out_sr", "blind_action")


def recipe_of(params: Params) -> Recipe:
    preset = params.rft.preset if params.rft.steps else "sft"
    variant = experiment_name() or f"{preset}-{params.rft.seed}"
    tags = {
        "variant": variant,
        "preset": preset,
        "seed": str(params.rft.seed),
        "profile": params.profile,
        "base_model": params.model.name,
    }
    return Recipe(f"rehearsal {variant}" if params.registration.is_rehearsal else variant, tags, params.tracked())


def main_scores(metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """The RFT model's stand under their plain names."""
    return {
        f"{model}/{name}".removeprefix("rft/"): found[name]
        for model, found in metrics.items()
        for name in _SCORES
        if found.get(name) is not None
    }


def record_scores(
    run: StageRun, metrics: Mapping[str, Mapping[str, Any]], datasets: Sequence[Path], answers: Mapping[str, Path]
) -> None:
    """With the datasets that they were measured on. Answers are kept as actions, by a hash of the question."""
    run.backlog.add_metrics(0, main_scores(metrics), run.parent_id)
    for folder in datasets:
        if counts := Counter(step.split for step in read_table(folder, outline=True)):
            run.backlog.add_dataset(
                run.parent_id,
                name=folder.name,
                digest=digest(folder / TABLE)[:8],
                source_type="local",
                source=json.dumps({"uri": folder.as_posix()}),
                profile=json.dumps({"num_rows": counts.total(), **counts}),
            )
    steps, mask = {step.id: step for step in read_steps(*datasets, split="test", outline=True)}, Mask.of(datasets)

    def kept(answer: ParsedAnswer, step: Step, protocol: str) -> dict[str, Any] | None:
        if (action := mask.answer(answer, step.id).action) is None:
            return None
        if action != answer.action and is_right(answer.action, steps[step.origin], protocol):
            action = replace(action, text=AS_RECORDED)
        return action.to_json()

    keys, actions = {name: key_of(step) for name, step in steps.items()}, {}
    for model, file in answers.items():
        given, protocol = read_predictions(file).answers, metrics[model]["protocol"]
        actions[model] = {key: kept(given[name], steps[name], protocol) for name, key in keys.items()}
    content = json.dumps({"format_version": _ANSWERS.version, "actions": actions})
    for run_id in (run.run_id, run.parent_id):
        run.backlog.add_file(run_id, _FILE, content.encode())


def record_verdict(run: StageRun, outcome: str, passed: bool, causes: Sequence[str], version: int | None) -> None:
    tags = {
        "verdict": "passed" if passed else "refused",
        "causes": "; ".join(causes),
        "version": str(version or ""),
        "mlflow.note.content": outcome,
    }
    run.backlog.add_tags(tags, run.parent_id)


def recorded_answers(run_id: str, runtime: Runtime) -> dict[str, dict[str, ParsedAnswer]] | None:
    """By model, then by `key_of` a step. A stage's run that has none stands for its parent."""
    client = connect(runtime, create=False)
    if (run := patiently(lambda: or_none(lambda: client.get_run(run_id)), runtime)) is None:
        raise InputError(f"this MLflow has no run {run_id}; give the whole id, and check MLFLOW_TRACKING_URI")
    if _FILE not in {file.path for file in patiently(lambda: client.list_artifacts(run_id), runtime)}:
        is_judge = run.data.tags.get("stage") in ("evaluate", "register")  # its parent may speak of a later model
        parent = None if is_judge else run.data.tags.get("mlflow.parentRunId")
        return recorded_answers(parent, runtime) if parent else None
    with TemporaryDirectory() as scratch:
        patiently(lambda: client.download_artifacts(run_id, _FILE, scratch), runtime)
        return answers_in(Path(scratch))


def answers_in(folder: Path) -> dict[str, dict[str, ParsedAnswer]]:
    actions = _ANSWERS.read(folder)["actions"]
    return {
        model: {key: ParsedAnswer.from_json({"text": "", "thought": "", "action": each}) for key, each in own.items()}
        for model, own in actions.items()
    }


def attach_rollouts(run: StageRun, file: Path, datasets: Sequence[Path]) -> None:
    """RFT's sample, and a CSV with a row for each answer, which MLflow shows as a table."""
    groups = list(map(Mask.of(datasets).group, read_records(file)))
    rows = [
        {
            "step": group["iteration"],
            "family": group["family"],
            "goal": group["goal"],
            "right_action": str(Action.from_json(group["right_action"])),
            "answer": rollout["text"],
            "count": rollout["count"],
            "right": rollout["right"],
            "reward": round(rollout["reward"], 3),
            "advantage": round(rollout["advantage"], 3),
            "id": group["id"],
        }
        for group in groups
        for rollout in group["rollouts"]
    ]
    if rows:
        with TemporaryDirectory() as scratch:
            lines = Path(scratch, file.name)
            write_records(lines, groups)
            write_table(lines.with_suffix(".csv"), rows)
            run.attach(lines, lines.with_suffix(".csv"))
