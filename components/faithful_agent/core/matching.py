"""The strict match protocol: whether a predicted action is the right one."""

import math
import re
import unicodedata
from dataclasses import replace

from faithful_agent.core.actions import STROKES, Action
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.steps import Step
from faithful_agent.core.text import fold, words

GUESS_RADIUS = 0.04  # of the screen's longer side

_IDLE_WORDS = ("the", "的")  # between other words; at either end they may be part of a name
# Punctuation that is no prose, with what it is attached to.
_SPELT_OUT = re.compile(
    r"(?<![a-z\d._+-])[a-z\d._+-]+(?:@|\.[a-z]{2})[!-~]*(?<![.,;:!?)'\"])"  # an address
    r"|(?:(?<!\w)[-.])?\d+(?:[.,:]\d+)*"  # a number, with its sign
    r"|(?<!\S)[-.]+[a-z]|(?<=[a-z])-(?!\S)"  # .NET, -v, A-
    r"|[#%&*@/\\_]"
)
_CODE = re.compile(r"(?=.*\d)(?=.*[a-z])[!-~]+")  # one word of letters and digits, as a password is


def says_the_same(typed: str, meant: str) -> bool:
    """Only case, spacing and the punctuation of prose may differ. Any word can be the one that matters."""
    return _essence(typed) == _essence(meant)


def _essence(text: str) -> tuple[list[str], list[str]]:
    said, folded = words(text), unicodedata.normalize("NFKC", text).casefold().strip()
    kept = [word for at, word in enumerate(said) if word not in _IDLE_WORDS or at in (0, len(said) - 1)]
    return kept, _SPELT_OUT.findall(folded) + (re.findall("[!?]", folded) if _CODE.fullmatch(folded) else [])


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
        if truth.kind == "key":
            return fold(predicted.text) == fold(truth.text)
        return says_the_same(predicted.text, truth.text)
    return predicted.direction == truth.direction


def _is_near(first: Point, second: Point, size: Size) -> bool:
    return math.dist(first, second) <= GUESS_RADIUS * max(size)
