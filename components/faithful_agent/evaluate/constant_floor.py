"""The first floor: what an agent scores by always doing the same."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from faithful_agent.core.actions import Action, ParsedAnswer, swipe
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.matching import accepted
from faithful_agent.core.steps import Step
from faithful_agent.evaluate.protocols import is_right

Hits = list[tuple[str, set[str]]]  # constant actions in words, each with the ids of the steps on which it is right

_GRID = Size(50, 50)
_CANDIDATES = 40  # of each kind of action


def constant_hits(steps: Sequence[Step], protocol: str) -> Hits:
    """Of the commonest accepted actions of each kind, with taps as places on a grid over the screen."""
    counts = Counter(_constant(option.action, step.size) for step in steps for option in accepted(step))
    hits: Hits = []
    for name in {action.name for action in counts}:
        fitting = [step for step in steps if any(option.action.name == name for option in accepted(step))]
        for action in [action for action, _ in counts.most_common() if action.name == name][:_CANDIDATES]:
            right = {step.id for step in fitting if is_right(_on_screen(action, step.size), step, protocol)}
            hits.append((_in_words(action), right))
    return sorted(hits, key=lambda each: each[0])


def hits_if_constant(steps: Sequence[Step], answers: Mapping[str, ParsedAnswer], protocol: str) -> Hits:
    """The same for an agent that does always the same, in pixels or on the grid. It may have found a luckier place."""
    given = [(step, action) for step in steps if (action := answers[step.id].action)]
    on_grid = [_constant(action, step.size) for step, action in given]
    if len(set(on_grid)) != 1 and len({action for _, action in given}) != 1:
        return []
    return [(_in_words(on_grid[0]), {step.id for step, action in given if is_right(action, step, protocol)})]


def _constant(action: Action, size: Size) -> Action:
    if action.direction:
        return swipe(action.direction, _GRID)
    return replace(action.rescaled(size, _GRID), time=None)


def _on_screen(action: Action, size: Size) -> Action:
    if not action.tap:
        return swipe(action.direction, size) if action.direction else action
    centre = (int((cell + 0.5) * side / cells) for cell, side, cells in zip(action.tap, size, _GRID, strict=True))
    return Action(action.kind, Point(*centre))


def _in_words(action: Action) -> str:
    if action.kind == "type":
        return "type one text"  # which may be a password
    words = str(_on_screen(action, Size(100, 100)))
    return f"{words} (% of the screen)" if action.tap else words
