"""When two steps ask the same question. A task that was logged twenty times is no more evidence than one logged once.

Stored answers and the registry's records of what a version learnt hold these hashes, so they must never change.
"""

import hashlib
import json
from collections.abc import Sequence

from faithful_agent.core.actions import Action
from faithful_agent.core.steps import Step


def told(screenshot: str, goal: str, history: Sequence[Action], instruction: str | None) -> list[object]:
    """What makes a question, as JSON."""
    return [screenshot, goal, [action.to_json() for action in history], instruction]


def key_of(step: Step) -> str:
    """By this, an answer that was given in one audit or run finds its step in another, whatever its id is there."""
    return _key(step, asked=step)


def marks_of(step: Step) -> set[str]:
    """By either hash a later dataset's step is this one, though its episode was renamed or its picture stored anew."""
    return {_question(step), _hash(step.id, step.goal)}


def distinct(steps: Sequence[Step]) -> list[Step]:
    """One step for each question. Edits of one kind to one recorded question count once, however their looks differ."""
    recorded = {step.id: step for step in steps if step.is_recorded}
    return list({_key(step, asked=recorded.get(step.origin, step)): step for step in steps}.values())


def clusters(steps: Sequence[Step]) -> dict[str, str]:
    """By step id, the episode that an interval counts it in: the first that asked its recorded question.

    Episodes of one step count as one if they share their screenshot.
    """
    recorded = [step for step in steps if step.is_recorded]
    longer = {step.episode_id for step in recorded if step.index}
    seen: dict[str, str] = {}
    firsts = {}
    for step in recorded:
        episode = step.episode_id if step.episode_id in longer else seen.setdefault(step.screenshot, step.episode_id)
        firsts[step.id] = seen.setdefault(_question(step), episode)
    return {step.id: firsts.get(step.origin, step.episode_id) for step in steps}


def _key(step: Step, asked: Step) -> str:
    return f"{_question(asked)}/{step.kind}/{step.family or ''}"


def _question(step: Step) -> str:
    return _hash(*told(step.screenshot, step.goal, step.history, step.instruction))


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
