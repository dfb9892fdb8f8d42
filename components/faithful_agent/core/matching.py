"""The strict match protocol: whether a predicted action is the right one."""

import math
import re
import unicodedata
from dataclasses import replace

from faithful_agent.core.actions import STROKES, Action
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.steps import Step
from faithful_agent.core.text import fold, word_f1, words

# What no rewording leaves out, adds or changes: addresses, numbers, the half of the day, and negation.
_EXACT = re.compile(
    r"(?<![a-z\d._+-])[a-z\d._+-]+(?:@|\.[a-z]{2})[!-~]*(?<![.,;:!?)'\"])"
    r"|(?:(?<!\w)-)?\d+(?:[.,:]\d+)*|[零〇一二两三四五六七八九十百千万亿]"
    r"|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b"
    r"|\b(?:eleven|twelve|hundred|thousand|million)\b"
    r"|(?:(?<=\d)|(?<=\d ))[ap]\.?m\b|[上下]午"
    r"|\b(?:no|not|cannot|never|without)\b|n't\b|[不没别]"
)


def says_the_same(typed: str, meant: str) -> bool:
    """A few words may be added, or a few left out. None may be replaced or moved."""
    shorter, longer = sorted((words(typed), words(meant)), key=len)
    rest = iter(longer)
    is_in_order = all(word in rest for word in shorter)
    return is_in_order and word_f1(typed, meant) > 0.5 and _exact_parts(typed) == _exact_parts(meant)


def _exact_parts(text: str) -> list[str]:
    return _EXACT.findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


# The strict match protocol: whether a predicted action is the right one.

GUESS_RADIUS = 0.04  # of the screen's longer side


def same_type(predicted: Action | None, truth: Action) -> bool:
    """Many agents have one word for a swipe and a drag, and a phone cannot tell the two apart."""
    return predicted is not None and (predicted.name == truth.name or {predicted.kind, truth.kind} == set(STROKES))


def accepted(step: Step) -> list[Step]:
    """The step, and for each action that is also right, the same step as if it taught that one."""
    others = (replace(step, action=each.action, target=each.target, target_guessed=False) for each in step.also_right)
    return [step, *others]


def matches(predicted: Action | None, step: Step) -> bool:
    return any(matches_taught(predicted, each) for each in accepted(step))


def matches_taught(predicted: Action | None, step: Step) -> bool:
    truth = step.action
    if predicted is None or not same_type(predicted, truth):
        return False
    if truth.tap and predicted.tap:
        if step.target and not step.target_guessed:
            return step.target.holds(predicted.tap)
        return _is_near(predicted.tap, truth.tap, step.size)
    if truth.kind == "drag":
        ends = (predicted.coordinate, truth.coordinate), (predicted.coordinate2, truth.coordinate2)
        return all(ours and theirs and _is_near(ours, theirs, step.size) for ours, theirs in ends)
    if truth.kind == "ask_user":  # there are many ways to put a question
        return True
    if truth.text is not None and predicted.text is not None:
        if truth.kind in ("open", "key"):
            return fold(predicted.text) == fold(truth.text)
        return says_the_same(predicted.text, truth.text)
    return predicted.direction == truth.direction


def _is_near(first: Point, second: Point, size: Size) -> bool:
    return math.dist(first, second) <= GUESS_RADIUS * max(size)
