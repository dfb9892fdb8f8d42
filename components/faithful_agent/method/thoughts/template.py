"""Thoughts for a model that has only the picture: say which app this is, read out what it shows, then conclude."""

import re
from collections.abc import Sequence

from faithful_agent.core.elements import has_hierarchy, in_plain_view, is_readable, may_be_icon
from faithful_agent.core.geometry import STATUS_BAR, Box, square
from faithful_agent.core.steps import Element, Step, is_second_visit
from faithful_agent.core.text import fold, mentions, words
from faithful_agent.method.thoughts.phrases import (
    aimed_at,
    app_clause,
    called_for,
    deed,
    leaving,
    named_label,
    sought_in,
    waits_for_page,
    written,
)
from faithful_agent.method.traps.scrolling import has_more_below

_LINES = 40  # elements whose centres fall in the same one of these bands are read from left to right
_BYTES_PER_LABEL = 9  # on average, so that long labels do not make an answer too long
_OFF_CENTRE = 5  # hundredths of the width


def write_thought(step: Step, episode: Sequence[Step], max_labels: int) -> str:
    """`episode` holds the recorded steps, in order."""
    if reason := leaving(step, episode):
        return f"{reason}, so I {deed(step.action)}."
    app = app_clause(step, episode)
    if app and is_second_visit(step.history):
        app += " again"  # next to the prompt's history, where it is easiest to learn; the conclusion repeats it
    read_out = " ".join(f"{label} {_place(box, step)}" for label, box in _sightings(step, max_labels))
    # Said whatever the action is: the few steps that swipe do not teach a small model to tell a long list from a short.
    more = "There is more below" if has_more_below(step) and not step.generated else ""
    sentences = [app, read_out and f"I see {read_out}", more, _conclusion(step, episode)]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _sightings(step: Step, max_labels: int) -> list[tuple[str, Box]]:
    """The first labels from the top, and an edit wherever it is.

    They depend on the picture alone. Labels around the target would tell the answer before the thought has found it.
    """

    def reading_order(item: tuple[str, Box]) -> tuple[int, int]:
        return item[1].centre.y * _LINES // step.size.height, item[1].left

    seen: dict[frozenset[str], tuple[str, Box]] = {}
    for element in sorted(_legible(step), key=lambda element: element.box.area):
        seen.setdefault(frozenset(words(element.text)), (element.text, element.box))
    chosen = [(step.mark, step.edited)] if step.edited and step.mark else []
    room = _BYTES_PER_LABEL * max(max_labels, 3)
    for label, box in sorted(seen.values(), key=reading_order)[: max_labels - len(chosen)]:
        if (room := room - len(label.encode())) >= 0:
            chosen.append((written(label), box))
    return sorted(chosen, key=reading_order)


def _legible(step: Step) -> list[Element]:
    is_tree, shown = has_hierarchy(step.elements), in_plain_view(step.elements, step.size)
    return [each for each in shown if _is_worth_reading(each, step, is_tree) and not _is_under_edit(each.box, step)]


def _is_worth_reading(element: Element, step: Step, is_tree: bool) -> bool:
    """A hierarchy describes an icon in words that are written nowhere, and OCR takes one for a letter."""
    text, box = element.text, element.box
    is_unwritten = element.described or (is_tree and may_be_icon(box, step.size))
    if not is_readable(text) or is_unwritten or (len(text) == 1 and not text.isdigit()):
        return False
    return box.centre.y > STATUS_BAR * step.size.height and fold(text) != fold(step.app or "")


def _is_under_edit(box: Box, step: Step) -> bool:
    """Even in part, since nothing says where in its box a label stands."""
    return bool(step.mark and step.edited and 6 * box.intersection(step.edited).area > box.area)


def _place(box: Box, step: Step) -> str:
    """Where a box is, in hundredths of the screen: how far down, and first how far across unless it is in the middle.

    With places in the read-out a small model can copy a tap's position, where otherwise it would have to count rows.
    """
    across, down = (at * 100 // side for at, side in zip(box.centre, step.size, strict=True))
    return f"{across:02} {down:02}" if abs(across - 50) > _OFF_CENTRE else f"{down:02}"


def _first_label(step: Step) -> Element | None:
    target = aimed_at(step)
    inside = (each for each in in_plain_view(step.elements, step.size) if target and each.box.mostly_in(target))
    legible = (each for each in inside if is_readable(each.text) and not each.described)
    return min(legible, key=lambda each: (each.box.top, each.box.area), default=None)


def _conclusion(step: Step, episode: Sequence[Step]) -> str:
    action = step.action
    act = deed(action)
    # Said on every second visit, and just before the decision: a small model misses a cue that is rare or far off.
    so = " after going back, so" if is_second_visit(step.history) else ", so"
    if step.target:
        label = named_label(step) or _first_label(step)
        # A generated task's tap is on the letters, where the label's box may be a whole row.
        at = square(action.tap, 0) if step.generated and action.tap else label.box if label else step.target
        subject = f"{written(label.text)} {_place(at, step)}" if label else "What I need"
        if step.kind == "trap" and step.mark == "pop-up":
            return f"There is a pop-up in the way and {subject if label else 'a button'} closes it{so} I {act} it"
        return f"{subject} is there{so} I {act} it"
    if waits_for_page(step, step.elements):
        return f"The page is loading{so} I {act}"
    if action.kind == "swipe" or action.button == "Back" or step.target_gone:
        sought = sought_in(step, episode)
        is_in_view = sought and any(
            fold(e.text) == fold(sought) and not _is_under_edit(e.box, step) for e in step.elements
        )
        if is_in_view or not (sought or step.kind == "trap"):
            return f"{called_for(action)}{so} I {act}"
        instead = "longer page" if action.kind == "swipe" else step.mark
        evidence = f" and there is a {instead}" if instead else ""
        return f"{written(sought) if sought else 'What I need'} is missing{evidence}{so} I {act}"
    if action.status == "success" and (proof := _proof(step)):
        return f"{proof} is there and the goal is reached, so I {act}"
    if action.status:
        return f"The goal is {'reached' if action.status == 'success' else 'out of reach'}, so I {act}"
    return f"{called_for(action)}{so} I {act}" if action.abstains else f"I {act}"


def _proof(step: Step) -> str | None:
    """A name from the goal that the screen shows, with its place.

    A small model can tell that a word is there or missing once it has written it, and hardly before.
    """
    apps = f"{step.app or ''} {step.goal_app or ''}"
    names = [name for name in re.findall(r"\w+", step.goal)[1:] if name.istitle() and not mentions(apps, name)]
    shown = _legible(step)
    found = ((name, each.box) for name in names for each in shown if mentions(each.text, name))
    return next((f"{written(name)} {_place(box, step)}" for name, box in found), None)
