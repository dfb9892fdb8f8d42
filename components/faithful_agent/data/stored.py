"""A dataset that ingest has stored, as a source again or as a step log."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from faithful_agent.core.elements import equivalents
from faithful_agent.core.errors import InputError
from faithful_agent.core.steps import Alternative, Step
from faithful_agent.core.store.dataset import DATASET, LEFT_OUT, SET_ASIDE, TABLE, left_out, read_table
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.recording import HISTORY_ONLY, Found, RecordedStep, Recording


def is_dataset(path: Path) -> bool:
    return DATASET.path(path).is_file() and (path / TABLE).is_file()


def is_own_list(file: Path) -> bool:
    """A dataset that was stored among its logs has files that are named as logs are."""
    return file.name in (LEFT_OUT, SET_ASIDE) and is_dataset(file.parent)


def recorded_steps(folder: Path) -> Iterator[Step]:
    """Whole episodes, with the steps that are left out of use."""
    DATASET.read(folder)
    for step in read_table(folder):
        if not step.is_recorded:
            raise InputError(f"{folder} holds traps, which are no episodes; name a dataset that ingest made")
        yield step


def read(folder: Path) -> Iterator[Found]:
    reasons = left_out(folder)
    for _, group in groupby(recorded_steps(folder), key=lambda step: step.episode_id):
        steps = list(group)
        yield partial(_recording, steps, {step.id for step in steps if reasons.get(step.id) == HISTORY_ONLY}, folder)


def _recording(steps: list[Step], history_only: set[str], folder: Path) -> Recording:
    recorded = [
        RecordedStep(
            f"{folder}, step {step.id}",
            screenshot=Screenshots((folder,)).path(step.screenshot),
            history_only=step.id in history_only,
            size=step.size,
            tree=step.tree or (),
            secret=step.action.text in step.secrets,
            also_right=_given_alternatives(step),
            goal=step.goal,
            action=step.action,
            elements=step.elements,
            target=step.target,
            target_guessed=step.target_guessed,
            app=step.app,
            instruction=step.instruction,
            thought=step.thought,
            can_open=step.can_open,
            generated=step.generated,
            day=step.day,
            trap=step.trap,
            subsplits=step.subsplits,
        )
        for step in steps
    ]
    first = steps[0]
    return Recording(first.source, first.episode, recorded, first.split, history=first.history, secrets=first.secrets)


def to_line(step: Step, screenshot: Path) -> dict[str, Any]:
    """A stored step as a line of a step log, which ingest turns into the same step."""
    line = {
        "source": step.source,
        "episode": step.episode,
        "step": step.index,
        "split": step.split,
        "subsplits": step.subsplits or None,
        "app": step.app,
        "goal": step.goal,
        "instruction": step.instruction,
        "thought": step.thought,
        "screenshot": str(screenshot),
        "action": step.action.to_json(),
        "done_before": [action.to_json() for action in step.history] if step.history and not step.index else None,
        "target": step.target,
        "target_guessed": step.target_guessed or None,
        "trap": step.trap,
        "also_right": [each.to_json() for each in _given_alternatives(step)] or None,
        "can_open": None if step.can_open else False,
        "generated": step.generated or None,
        "secret": step.action.text in step.secrets or None,
        "episode_secrets": step.secrets if step.secrets and not step.index else None,
        "time": step.day,
        "elements": [element.to_json() for element in step.elements] or None,
        "tree_elements": [element.to_json() for element in step.tree or ()] or None,
    }
    return {key: value for key, value in line.items() if value is not None}


def _given_alternatives(step: Step) -> tuple[Alternative, ...]:
    """Those that its source gave, since ingest finds the others again."""
    return tuple(each for each in step.also_right if each not in equivalents(step))
