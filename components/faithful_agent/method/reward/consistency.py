"""The consistency rule: does the action do what the thought said, and is what it says of the screen true?"""

import re
from collections.abc import Sequence

from faithful_agent.core.actions import Action
from faithful_agent.core.elements import element_at, labels_in
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.intents import QUOTED, Intent, any_absent, claimed_labels, last_intents
from faithful_agent.core.steps import Element
from faithful_agent.core.text import fold, mentions, words

_FILLER = {"i", "ll", "will", "now", "so", "it", "on", "我", "它"}
_OBJECT = re.compile(
    rf"\s*(?:(?:in|on|the|text|word|query)\s+)*[:：]?\s*({QUOTED.pattern})(?!\s*(?:icon|arrow|field|box|bar))"
)


def consistency(thought: str, action: Action, elements: Sequence[Element], size: Size) -> float:
    """1 if the last stated intent is the action, 0.5 if none is stated, 0 if it is another or one of several.

    It is also 0 if the thought claims a label that the screen lacks, or names other text than is typed.
    """
    if any_absent(list(claimed_labels(thought)), elements):
        return 0.0
    intents, sentence = last_intents(thought)
    if not intents:
        return 0.5
    move, intent = action.button or action.status or action.direction or action.kind, intents[-1]
    if not all(move in each.moves for each in intents):
        return 0.0
    if action.tap and _lands_elsewhere(action.tap, intent, sentence, elements, size):
        return 0.0
    if action.kind == "type" and (named := _quoted_object(intent)) and fold(named) != fold(action.text or ""):
        return 0.0
    return 0.5 if _is_bare(thought, intent, action) else 1.0


def _is_bare(thought: str, intent: Intent, action: Action) -> bool:
    """Whether it is one word, or for a tap, tells neither what is tapped nor why."""
    said, is_plain = words(thought), intent.moves - {"key"} == {action.kind}
    return len(said) == 1 or (action.tap is not None and is_plain and set(said) <= {*_FILLER, *words(intent.verb)})


def _quoted_object(intent: Intent) -> str | None:
    found = _OBJECT.match(intent.clause, len(intent.verb))
    return found[1] if found else None


def _lands_elsewhere(tap: Point, intent: Intent, sentence: str, elements: Sequence[Element], size: Size) -> bool:
    """Whether the thought names a known element and the tap is on a different one, or it quotes an absent label."""
    hit, clause = element_at(tap, elements, size), intent.clause
    tapped = {fold(label) for label in labels_in(hit, elements)} if hit else set()
    may_be_its_name = hit and not tapped  # of a bare icon
    if (quoted := _quoted_object(intent)) and not may_be_its_name and any_absent([quoted], elements):
        return True
    known = {fold(element.text) for element in elements if element.text}
    # The second and third choices are for 'tap the 7' and for 'Wi-Fi is there, so I tap it'.
    named = (
        known.intersection(map(fold, QUOTED.findall(clause)))
        or {label for label in known if mentions(clause, label)}
        or {label for label in known if mentions(clause, "it") and mentions(sentence, label)}
    )
    return bool(named and tapped) and not named & tapped
