"""A dataset that ingest has stored, as a source again."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import DATASET, LEFT_OUT, SET_ASIDE, TABLE, left_out, read_table
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.episodes import given_alternatives
from faithful_agent.data.recording import HISTORY_ONLY, Found, RecordedStep, Recording

_KEPT = (
    "goal",
    "action",
    "elements",
    "target",
    "target_guessed",
    "app",
    "instruction",
    "thought",
    "can_open",
    "generated",
    "day",
    "trap",
    "subsplits",
)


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
            also_right=given_alternatives(step),
            **{name: getattr(step, name) for name in _KEPT},
        )
        for step in steps
    ]
    first = steps[0]
    return Recording(first.source, first.episode, recorded, first.split, history=first.history)
