"""The reward of one answer: mostly whether the action is right, partly whether the thought agrees with it.

Every right action scores above 0.5 and every wrong one below, because GuAE reinforces any group tied above 0.5.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TypeVar

from rapidfuzz.distance import Indel

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point
from faithful_agent.core.matching import GUESS_RADIUS, accepted, matches, matches_taught, same_type
from faithful_agent.core.plugins import register
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Step
from faithful_agent.method.reward import consistency as rule

Function = TypeVar("Function", bound=Callable[..., float])
Terms = Mapping[str, tuple[float, Callable[[ParsedAnswer, Step], float]]]  # by name, a weight and a function

_WORST_RIGHT = 0.7
_BEST_WRONG = 0.3
_FAR = 0.25  # of the screen's longer side: a miss by this much earns nothing


@dataclass(frozen=True)
class Reward:
    total: float
    terms: Mapping[str, float]
    right: bool


def register_reward(function: Function) -> Function:
    """Make a function from an answer and its step to a number within [0, 1] a term for `rft.rewards`."""
    register("reward", function.__name__, function, lambda **settings: partial(function, **settings))
    return function


def reward_terms(settings: Rft) -> Terms:
    weights = settings.reward_weights()
    return {name: (weight, configured("reward", name, settings.plugins)) for name, weight in weights.items()}


def reward(answer: ParsedAnswer, step: Step, terms: Terms) -> Reward:
    if answer.action is None:
        return Reward(0.0, dict.fromkeys(terms, 0.0), right=False)
    values = {name: _within_bounds(name, term(answer, step)) for name, (_, term) in terms.items()}
    total = sum(weight * values[name] for name, (weight, _) in terms.items())
    return Reward(min(total, 1.0), values, matches(answer.action, step))  # the weights' sum may round up


def _within_bounds(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"the reward {name!r} gave {value!r:.60}; it must give a number from 0 to 1")
    return float(value)


@register_reward
def match(answer: ParsedAnswer, step: Step) -> float:
    """How right the action is: 0.7 to 1 if it is right, and at most 0.3 if it is not.

    Where a step teaches a way on, such as a swipe, and accepts giving way too, that earns the least of the right.
    """
    quality = max(_quality(answer.action, each) for each in accepted(step))
    gives_way_early = step.kind == "trap" and answer.action and answer.action.abstains and not step.action.abstains
    return min(quality, _WORST_RIGHT) if gives_way_early else quality


def _quality(action: Action | None, step: Step) -> float:
    truth = step.action
    if action is None or not same_type(action, truth):
        return 0.0
    right = matches_taught(action, step)
    if action.tap and truth.tap:
        quality = _centredness(action.tap, truth.tap, step) if right else _nearness(action.tap, truth.tap, step)
    elif action.text is not None and truth.text is not None and truth.kind != "ask_user":
        quality = Indel.normalized_similarity(action.text, truth.text)
    else:
        return float(right)
    return _WORST_RIGHT + (1 - _WORST_RIGHT) * quality if right else _BEST_WRONG * quality


def _centredness(tap: Point, true_tap: Point, step: Step) -> float:
    """1 at the centre of the region that counts as right, 0 at its edge."""
    if step.target is None or step.target_guessed:
        return 1 - math.dist(tap, true_tap) / (GUESS_RADIUS * max(step.size))
    box = step.target
    across, down = abs(2 * tap.x - box.left - box.right), abs(2 * tap.y - box.top - box.bottom)
    return 1 - max(across / max(box.width, 1), down / max(box.height, 1))


def _nearness(tap: Point, true_tap: Point, step: Step) -> float:
    centre = step.target.centre if step.target and not step.target_guessed else true_tap
    return max(0.0, 1 - math.dist(tap, centre) / (_FAR * max(step.size)))


@register_reward
def consistency(answer: ParsedAnswer, step: Step) -> float:
    """Whether the action does what the thought said."""
    return rule.consistency(answer.thought, answer.action, step.elements, step.size) if answer.action else 0.0
