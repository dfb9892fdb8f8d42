"""The consistency rule: does the action do what the thought said, and is what it says of the screen true?"""

import re
from collections.abc import Sequence
from functools import lru_cache

from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.aims import aim_of
from faithful_agent.core.captions import caption, cell_of
from faithful_agent.core.claims import Citation, any_absent, citation, claimed_labels, missed_labels
from faithful_agent.core.elements import element_at, has_hierarchy, in_plain_view, is_large, labels_in
from faithful_agent.core.geometry import Point, Size, square
from faithful_agent.core.intents import QUOTED, Intent, Plan, plans
from faithful_agent.core.listing import controls
from faithful_agent.core.steps import Element
from faithful_agent.core.text import fold, mentions, words

_ROUNDING = 0.04  # of the longer side: the square in which a tap is at a cited place
_FILLER = {"i", "ll", "will", "now", "so", "it", "on", "我", "它"}
_TYPED = re.compile(
    rf"\s*(?:(?:in|on|the|text|word|query)\s+)*[:：]?\s*({QUOTED.pattern})(?!\s*(?:icon|arrow|field|box|bar))"
)


def consistency(thought: str, action: Action, elements: Sequence[Element], size: Size) -> float:
    """1 if the intent that the thought settles on is the action, 0.5 if it states none, 0 if another or several.

    It is also 0 if the thought claims a label that the screen lacks, misses one that is in view, or names other text
    than is typed.
    """
    cited = citation(thought)
    if any_absent(list(claimed_labels(thought)), elements) or _any_in_view(missed_labels(thought), elements, size):
        return 0.0
    if cited and _is_invented(cited, elements, size):
        return 0.0
    plan = next((plan for plan in plans(thought) if not (action == HOME and _may_begin_at_home(plan))), None)
    if not plan:
        return 0.5
    move, intent = action.button or action.status or action.direction or action.kind, plan.intents[-1]
    if not all(move in each.moves for each in plan.intents):
        return 0.0
    if action.tap and cited and not _are_one_control(action.tap, cited.point(size), elements, size):
        return 0.0
    if action.tap and not cited and elements and _lands_elsewhere(action.tap, thought, plan, elements, size):
        return 0.0
    typed = _TYPED.match(intent.clause, len(intent.verb)) if action.kind == "type" else None
    if typed and fold(typed[1]) != fold(action.text or ""):
        return 0.0
    return 0.5 if _is_bare(thought, intent, action) else 1.0


def _any_in_view(labels: Sequence[str], elements: Sequence[Element], size: Size) -> bool:
    """As something to tap. A page's title may well name what the page lacks."""
    if not labels:
        return False
    missed, shown = set(map(fold, labels)), in_plain_view(elements, size)
    found = [element.box.centre for element in shown if element.text and fold(element.text) in missed]
    buttons = [element.box for element in shown if element.clickable]
    return any(not has_hierarchy(elements) or any(button.holds(at) for button in buttons) for at in found)


def _is_invented(cited: Citation, elements: Sequence[Element], size: Size) -> bool:
    """Whether another entry is in that place, or nothing. A picture or a web view may show words that no tree has."""
    listed = _listed(tuple(elements), size)
    captions = {caption(each) for each in listed if cell_of(each.box.centre, size) == cited.cell}
    if cited.caption in captions or not any(element.text for element in elements):
        return False
    at = cited.point(size)
    there = [element for element in elements if element.box.holds(at)]
    if captions and cited.label != cited.caption:
        return True
    if not has_hierarchy(elements) or captions:
        return not any(each.described or not any_absent([cited.caption], [each]) for each in there)
    is_leaf = (not any(e.box != other.box and e.box.contains(other.box) for other in elements) for e in there)
    return all(is_large(each.box, size) for each in there) and not any(is_leaf)


@lru_cache(maxsize=1)  # a step's rollouts are judged one after another
def _listed(elements: tuple[Element, ...], size: Size) -> list[Element]:
    return controls(elements, size)


def _are_one_control(tap: Point, cited: Point, elements: Sequence[Element], size: Size) -> bool:
    boxes = [square(cited, _ROUNDING * max(size)), *(each.box for each in elements if not is_large(each.box, size))]
    return element_at(tap, elements, size) is None or any(box.holds(tap) and box.holds(cited) for box in boxes)


def _may_begin_at_home(plan: Plan) -> bool:
    """A wish such as "I need to open Maps" tells where the agent is bound, and not its first step."""
    return all(each.is_wish and "open" in each.moves and "Home" not in each.moves for each in plan.intents)


def _is_bare(thought: str, intent: Intent, action: Action) -> bool:
    """Whether it is one word, or taps with no word of what or why, or gives way with no reason."""
    said, is_plain_tap = words(thought), action.tap is not None and intent.moves - {"key"} == {action.kind}
    is_only_the_verb = set(said) <= {*_FILLER, *words(intent.verb)}
    return len(said) == 1 or (is_only_the_verb and (is_plain_tap or action.abstains))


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
