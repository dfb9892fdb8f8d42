"""The consistency rule: does the action do what the thought said, and is what it says of the screen true?"""

import re
from collections.abc import Sequence

from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.aims import aim_of
from faithful_agent.core.elements import element_at, labels_in
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.intents import QUOTED, Intent, Plan, any_absent, claimed_labels, plans
from faithful_agent.core.steps import Element
from faithful_agent.core.text import fold, mentions, words

_FILLER = {"i", "ll", "will", "now", "so", "it", "on", "我", "它"}
_TYPED = re.compile(
    rf"\s*(?:(?:in|on|the|text|word|query)\s+)*[:：]?\s*({QUOTED.pattern})(?!\s*(?:icon|arrow|field|box|bar))"
)


def consistency(thought: str, action: Action, elements: Sequence[Element], size: Size) -> float:
    """1 if the intent that the thought settles on is the action, 0.5 if it states none, 0 if another or several.

    It is also 0 if the thought claims a label that the screen lacks, or names other text than is typed.
    """
    if any_absent(list(claimed_labels(thought)), elements):
        return 0.0
    plan = next((plan for plan in plans(thought) if not (action == HOME and _may_begin_at_home(plan))), None)
    if not plan:
        return 0.5
    move, intent = action.button or action.status or action.direction or action.kind, plan.intents[-1]
    if not all(move in each.moves for each in plan.intents):
        return 0.0
    if action.tap and elements and _lands_elsewhere(action.tap, thought, plan, elements, size):
        return 0.0
    typed = _TYPED.match(intent.clause, len(intent.verb)) if action.kind == "type" else None
    if typed and fold(typed[1]) != fold(action.text or ""):
        return 0.0
    return 0.5 if _is_bare(thought, intent, action) else 1.0


def _may_begin_at_home(plan: Plan) -> bool:
    """A wish such as "I need to open Maps" tells where the agent is bound, and not its first step."""
    return all(each.is_wish and "open" in each.moves and "Home" not in each.moves for each in plan.intents)


def _is_bare(thought: str, intent: Intent, action: Action) -> bool:
    """Whether it is one word, or for a tap, tells neither what is tapped nor why."""
    said, is_plain = words(thought), intent.moves - {"key"} == {action.kind}
    return len(said) == 1 or (action.tap is not None and is_plain and set(said) <= {*_FILLER, *words(intent.verb)})


def _lands_elsewhere(tap: Point, thought: str, plan: Plan, elements: Sequence[Element], size: Size) -> bool:
    """Whether the thought names a known element and the tap is on a different one, or it quotes an absent label."""
    hit, clause, aim = element_at(tap, elements, size), plan.intents[-1].clause, aim_of(thought)
    tapped = {fold(label) for label in labels_in(hit, elements)} if hit else set()
    names = aim.names if aim and aim.certainty != "guess" else ()
    may_be_its_name = hit and not tapped  # of a bare icon
    is_label = aim and aim.is_quoted and aim.kind == "label" and not may_be_its_name
    if names and is_label and all(any_absent([name], elements) for name in names):
        return True
    known = {fold(element.text) for element in elements if element.text}
    # The second and third choices are for 'tap the digit 7' and for 'I see Wi-Fi, so I tap it'.
    named = (
        known.intersection(map(fold, names))
        or {label for label in known if mentions(clause, label)}
        or {label for label in known if mentions(clause, "it") and mentions(plan.sentence, label)}
    )
    return bool(named and tapped) and not named & tapped
