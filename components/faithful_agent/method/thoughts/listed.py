"""Thoughts for a model whose prompt lists the screen: cite the entry that decides, judge it, and conclude.

The entry comes first and is copied letter for letter. A small model can tell that a label fits, or is missing, once
it has written it, and hardly before.
"""

from collections.abc import Sequence

from faithful_agent.core.captions import cite
from faithful_agent.core.listing import UNNAMED
from faithful_agent.core.steps import Element, Step, is_second_visit
from faithful_agent.core.text import fold, mentions
from faithful_agent.method.thoughts.phrases import (
    aimed_at,
    called_for,
    deed,
    leaving,
    sought_in,
    waits_for_page,
    written,
)
from faithful_agent.method.traps.fairness import asked, keywords
from faithful_agent.method.traps.scrolling import has_more_below

_BLOCKING = ("spinner", "dialog", "page error")  # marks of what takes the whole page out of use


def write_thought(step: Step, episode: Sequence[Step], entries: Sequence[Element]) -> str:
    """`episode` holds the recorded steps, in order, and `entries` the step's listing."""
    so = " after going back, so" if is_second_visit(step.history) else ", so"
    evidence = leaving(step, episode) or _evidence(step, episode, entries)
    return f"{evidence}{so} I {deed(step.action)}{' it' if step.action.tap else ''}."


def _evidence(step: Step, episode: Sequence[Step], entries: Sequence[Element]) -> str:
    action, target = step.action, _target(step, entries)
    if action.tap and step.mark == "pop-up" and step.kind == "trap" and target:
        return f"{_lack(step, episode, entries, may_cite=False)}, but {cite(target, step.size)} closes the pop-up"
    if action.tap:
        return f"{cite(target, step.size)} fits" if target else "What I need is not listed, but the picture shows it"
    if step.target_gone and step.mark in _BLOCKING:
        return f"{_lack(step, episode, entries, may_cite=False)} and there is a {step.mark}"
    if step.target_gone or (action.kind == "swipe" and _missing(step, episode, entries)):
        more = " and there is more below" if action.direction == "up" and has_more_below(step) else ""
        return _lack(step, episode, entries, may_cite=True) + more
    if action.kind == "type" and (field := next((each for each in entries if each.focused), None)):
        return f"{cite(field, step.size)} has the focus"
    if action.status == "success":
        proof = _closest(step.goal, sorted(entries, key=lambda each: not (each.selected or each.checked is not None)))
        return f"{cite(proof, step.size)} is there and the goal is reached" if proof else "The goal is reached"
    return "The page is loading" if waits_for_page(step, entries) else called_for(action)


def _lack(step: Step, episode: Sequence[Step], entries: Sequence[Element], may_cite: bool) -> str:
    if label := _missing(step, episode, entries):
        return f"{written(label)} is missing"
    near_miss = _closest(step.goal, entries) if may_cite else None
    return f"{cite(near_miss, step.size)} is something else" if near_miss else "Nothing here fits"


def _missing(step: Step, episode: Sequence[Step], entries: Sequence[Element]) -> str | None:
    label = sought_in(step, episode)
    return label if label and all(fold(entry.text) != fold(label) for entry in entries) else None


def _target(step: Step, entries: Sequence[Element]) -> Element | None:
    """Of the entries in the target, one with a state, or else the one that the goal names, or else the first."""
    target = aimed_at(step)
    inside = [entry for entry in entries if target and target.holds(entry.box.centre)]
    stated = [entry for entry in inside if entry.editable or entry.checked is not None]
    named = [entry for entry in inside if entry.text != UNNAMED]
    return next(iter(stated), None) or _closest(asked(step), named) or next(iter(named or inside), None)


def _closest(goal: str, entries: Sequence[Element]) -> Element | None:
    """The first of those that share the most with the goal, if any shares a word."""
    wanted = keywords(goal)

    def shared(entry: Element) -> tuple[int, bool]:
        return len(wanted & keywords(entry.text)), mentions(goal, entry.text)

    return max((entry for entry in entries if any(shared(entry))), key=shared, default=None)
