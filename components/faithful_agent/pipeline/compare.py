"""`compare A B`: the answers of two audits, workspaces, runs or versions, paired on the steps that they share."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from faithful_agent.core.errors import InputError, located
from faithful_agent.core.identity import key_of
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.steps import Step
from faithful_agent.core.store import audits
from faithful_agent.core.store.dataset import DATASET, held_out_families, read_steps, trained_families
from faithful_agent.core.store.formats import remedy
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.comparison import Keyed, Pairing, current_steps, keyed, unlearnt
from faithful_agent.evaluate.report.comparison import Comparison
from faithful_agent.evaluate.report.masking import AS_RECORDED
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.runners.choice import rescored

T = TypeVar("T")

RUN, VERSION = "runs:/", "models:/"


@dataclass(frozen=True)
class StoredSteps:
    datasets: tuple[Path, ...]
    unanswered: Results  # the steps, their families and the protocol


@dataclass(frozen=True)
class Side:
    answers: Keyed
    steps: StoredSteps | None = None  # MLflow keeps answers alone
    learnt: frozenset[str] = frozenset()  # marks of steps that it answered although it was trained on them


def read_side(name: str, params: Params) -> Side:
    """`name` is a folder, `runs:/ID` or `models:/...`. After a colon it may say whose answers are meant."""
    if name.startswith((RUN, VERSION)):
        return _tracked(name, params)
    folder, part = Path(name).expanduser(), ""
    if not folder.is_dir() and ":" in name:
        place, _, part = name.rpartition(":")
        folder = Path(place).expanduser()
    if audits.AUDIT.path(folder).exists():
        return _audit(folder, part)
    if (folder / paths.PIPELINE).exists():
        return _workspace(folder, part)
    raise InputError(
        f"{name} is neither an audit's folder nor a workspace. Name one of those, an MLflow run as {RUN}ID, "
        f"or a version as {VERSION}NAME/VERSION or {VERSION}NAME@ALIAS"
    )


def workspace_steps(folder: Path, protocol: str) -> StoredSteps:
    if not all(DATASET.path(folder / dataset).exists() for dataset in paths.DATASETS):
        raise InputError(
            f"{folder.resolve()} holds no test steps to compare on; they are in a workspace, after `dvc pull` or "
            "`dvc repro perturb`"
        )
    datasets = tuple(folder / each for each in (*paths.DATASETS, paths.HELD_OUT) if (folder / each).exists())
    families = trained_families(*datasets), held_out_families(*datasets)
    return StoredSteps(datasets, Results(current_steps(datasets), {}, *families, protocol))


def _audit(folder: Path, part: str) -> Side:
    audits.AUDIT.read(folder)
    if not (folder / audits.METRICS).exists():
        raise InputError(f"the audit in {folder} is unfinished or gave no score; run it again")
    scored = _protocols(folder / audits.METRICS)
    file = _chosen({name: folder / audits.ANSWERS[name] for name in scored}, part or "agent", folder)
    datasets = tuple(folder / dataset for dataset in audits.DATASETS)
    steps, families = list(read_steps(*datasets)), (trained_families(*datasets), held_out_families(*datasets))
    stored = StoredSteps(datasets, Results(steps, {}, *families, scored["agent"]))
    return Side(keyed(steps, _answers(file)), stored)


def _workspace(folder: Path, part: str) -> Side:
    own = {name: folder / file for name, file in paths.ANSWERS.items() if (folder / file).exists()}
    ablated = {file.stem: file for file in sorted((folder / paths.ABLATION_ANSWERS).glob("*.jsonl"))}
    file = _chosen(own | ablated, part or "rft", folder)
    protocols = _protocols(folder / paths.METRICS) if (folder / paths.METRICS).exists() else {}
    stored, answers = workspace_steps(folder, protocols.get("rft", "strict")), _answers(file)
    if file in ablated.values():  # they outlive their dataset, so they are kept by question
        return Side(answers, stored)
    if answers.keys() != {step.id for step in stored.unanswered.steps}:
        raise InputError(f"{file} was made for other test steps; run `dvc repro`")
    return Side(keyed(stored.unanswered.steps, answers), stored)


def _tracked(name: str, params: Params) -> Side:
    # Two folders need not wait for MLflow's import.
    from faithful_agent.pipeline.tracking.parent import recorded_answers
    from faithful_agent.pipeline.tracking.registry import version_named

    scheme, _, rest = name.partition(":/")
    ref, _, part = rest.partition(":")
    with located(name):
        if name.startswith(RUN):
            run_id = ref.strip("/")
        else:
            version = version_named(f"{scheme}:/{ref}", params.runtime)
            run_id = version.tags.get("gate_run") or version.run_id
        if (answers := recorded_answers(run_id, params.runtime)) is None:
            raise InputError(
                "MLflow holds no answers of it: the run ended before `evaluate`, was deleted, or is from an earlier "
                "release. With --rescore, a version answers this workspace's test steps afresh"
            )
    return Side(_chosen(answers, part or "rft", f"{scheme}:/{ref}"))


def _chosen(parts: Mapping[str, T], part: str, place: object) -> T:
    if part not in parts:
        others = f"after a colon, name one of {', '.join(parts)}" if parts else "run `dvc repro` or `dvc pull` there"
        raise InputError(f"{place} has no answers of {part!r}; {others}")
    return parts[part]


def _protocols(metrics: Path) -> dict[str, str]:
    try:
        return {model: figures["protocol"] for model, figures in json.loads(metrics.read_bytes()).items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{metrics} is damaged; {remedy(metrics)}") from None


def _answers(file: Path) -> Keyed:
    try:
        return read_predictions(file).answers
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(f"{file} is missing or damaged; {remedy(file)}") from None


def compare(names: tuple[str, str], params: Params, protocol: str | None, rescore_with: str | None) -> Comparison:
    """`rescore_with` is the runner with which versions answer afresh. Without one, no model is run."""
    afresh = [name for name in dict.fromkeys(names) if rescore_with and name.startswith(VERSION)]
    if rescore_with and not afresh:
        raise InputError(f"--rescore is for registered versions, and neither side starts with {VERSION}")
    found = {name: read_side(name, params) for name in dict.fromkeys(names) if name not in afresh}
    found |= _rescored(afresh, params, rescore_with) if rescore_with else {}
    a, b = (found[name] for name in names)

    stored = b.steps or a.steps or workspace_steps(Path(), params.evaluate.protocol)
    steps = stored.unanswered.steps
    if learnt := a.learnt | b.learnt:
        steps = unlearnt(steps, learnt)
    test = replace(stored.unanswered, steps=steps, protocol=protocol or stored.unanswered.protocol)
    pairing = Pairing.of(test, _unmasked(a.answers, test.steps), _unmasked(b.answers, test.steps))
    if not pairing.results.steps:
        raise InputError(
            f"{names[0]} and {names[1]} have answered no step in common. Audits need the same source and --max-steps; "
            "runs and versions need the workspace that has their test steps, or for versions --rescore"
        )
    notes, shared = [], len({key_of(step) for step in pairing.results.steps})
    if len(steps) < len(stored.unanswered.steps):
        notes.append(f"{len(stored.unanswered.steps) - len(steps)} steps are left out: a version learnt from them.")
    if max(len(a.answers), len(b.answers)) > shared:
        notes.append(f"A answered {len(a.answers)} questions and B {len(b.answers)}. The {shared} in common count.")
    for letter, made in pairing.results.predictions.items():
        if failed := sum(bool(answer.failure) for answer in made.answers.values()):
            notes.append(f"{failed} answers of {letter} are missing, and count as misses.")
    return Comparison(names, pairing, Screenshots(stored.datasets), notes)


def _unmasked(answers: Keyed, steps: Sequence[Step]) -> Keyed:
    """MLflow keeps no password, only that the right one was typed."""
    recorded, found = {step.id: step.action for step in steps}, dict(answers)
    for step in steps:
        if (given := found.get(key_of(step))) and given.action and given.action.text == AS_RECORDED:
            found[key_of(step)] = replace(given, action=recorded[step.origin])
    return found


def _rescored(refs: Sequence[str], params: Params, runner: str) -> dict[str, Side]:
    from faithful_agent.pipeline.tracking.evidence import evidence_of
    from faithful_agent.pipeline.tracking.registry import version_named
    from faithful_agent.serving.connection import connect

    stored, learnt = workspace_steps(Path(), params.evaluate.protocol), {}
    for ref in refs:
        with located(ref):
            version = version_named(ref, params.runtime)
        learnt[ref] = evidence_of(connect(params.runtime), version, params.runtime).learnt
        if learnt[ref] is None:
            say(f"warning: {ref} has no record of what it learnt from. If that is now a test step, it is flattered.")
    return {
        ref: Side(keyed(stored.unanswered.steps, made.answers), stored, learnt[ref] or frozenset())
        for ref, made in zip(refs, rescored(refs, runner, say, steps_only=True), strict=True)
    }
