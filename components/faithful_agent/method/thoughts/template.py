"""The template annotator: say which app this is, read out what the screen shows, then conclude."""

import re
from collections.abc import Sequence

from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.elements import has_hierarchy, in_plain_view, is_readable, may_be_icon
from faithful_agent.core.geometry import STATUS_BAR, Box, square
from faithful_agent.core.intents import last_intents
from faithful_agent.core.steps import Element, Step, is_second_visit
from faithful_agent.core.text import fold, is_launcher, may_be_same, mentions, spoken_name, words
from faithful_agent.method.traps.scrolling import has_more_below

_LINES = 40  # elements whose centres fall in the same one of these bands are read from left to right
_BYTES_PER_LABEL = 9  # on average, so that long labels do not make an answer too long
_LONGEST_NAMED = 48  # a label that the goal gives can be copied
_OFF_CENTRE = 5  # hundredths of the width
_NEARBY_STEPS = 50
_VERBS = {
    "click": "tap",
    "long_press": "hold",
    "double_tap": "double tap",
    "open": "open the app",
    "key": "press the key",
    "ask_user": "ask the user",
    "Back": "go back",
    "terminate(success)": "finish",
    "terminate(failure)": "give up",
}


def write_thought(step: Step, episode: Sequence[Step], max_labels: int) -> str:
    """`episode` holds the recorded steps, in order."""
    app = _app_clause(step, episode)
    if app and (step.action.kind == "open" or _leaves_another_app(step)):
        return f"{app}, so I {_deed(step.action)}."
    if app and is_second_visit(step.history):
        app += " again"  # next to the prompt's history, where it is easiest to learn; the conclusion repeats it
    read_out = " ".join(f"{label} {_place(box, step)}" for label, box in _sightings(step, max_labels))
    # Said whatever the action is: the few steps that swipe do not teach a small model to tell a long list from a short.
    more = "There is more below" if has_more_below(step) and not step.generated else ""
    sentences = [app, read_out and f"I see {read_out}", more, _conclusion(step, episode)]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _leaves_another_app(step: Step) -> bool:
    if step.action != HOME or step.target_gone:
        return False
    return step.kind == "trap" or bool(step.app and step.goal_app and not may_be_same(step.app, step.goal_app))


def _app_clause(step: Step, episode: Sequence[Step]) -> str:
    if step.app is None:
        return ""
    recorded = episode[step.index]
    nearby = episode[max(step.index - _NEARBY_STEPS, 1) : step.index + _NEARBY_STEPS]
    if is_launcher(step.app):
        here = "the launcher"
    elif recorded.goal_app and not recorded.action.leaves_app and all(s.app == step.app for s in nearby):
        here = recorded.goal_app  # a package such as com.google.android.gm would read as another app than Gmail
    elif step.generated and not step.goal_app:
        return ""  # few screens show their app's name, and this task does not depend on it
    else:
        here = spoken_name(step.app)
    return f"I need {step.goal_app} and this is {here}" if step.goal_app else f"This is {here}"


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
            chosen.append((_written(label), box))
    return sorted(chosen, key=reading_order)


def _legible(step: Step) -> list[Element]:
    is_tree, shown = has_hierarchy(step.elements), in_plain_view(step.elements, step.size)
    return [each for each in shown if _is_worth_reading(each, step, is_tree) and not _is_under_edit(each.box, step)]


def _is_worth_reading(element: Element, step: Step, is_tree: bool) -> bool:
    """A hierarchy describes an icon in words that are written nowhere, and OCR takes one for a letter."""
    text, box = element.text, element.box
    if not is_readable(text) or (is_tree and may_be_icon(box, step.size)) or (len(text) == 1 and not text.isdigit()):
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


def _written(label: str) -> str:
    """Quoted only where it could be taken for a verb: bare, it has the same tokens as in the goal."""
    return f'"{label}"' if last_intents(label)[0] or not label.replace(" ", "").isalnum() else label


def _label(step: Step) -> Element | None:
    """What a tap's target says; the label that the goal uses, where it has several."""
    if (target := step.target) is None:
        return None

    def inside(elements: Sequence[Element]) -> list[Element]:
        return sorted(
            (e for e in elements if e.text and e.box.mostly_in(target)), key=lambda e: (e.box.top, e.box.area)
        )

    named = [e for e in inside(step.elements) if len(e.text) <= _LONGEST_NAMED and '"' not in e.text]
    if named := [element for element in named if mentions(step.goal, element.text)]:
        return max(named, key=lambda element: (len(element.text), -element.box.area))
    return next((e for e in inside(in_plain_view(step.elements, step.size)) if is_readable(e.text)), None)


def _sought(step: Step, episode: Sequence[Step]) -> str | None:
    """The label of the next recorded tap, if the goal gives it away. Otherwise the agent could not know it."""
    label = next((_label(tap) for tap in episode[step.index : step.index + _NEARBY_STEPS] if tap.target), None)
    return step.sought or (label.text if label and mentions(step.goal, label.text) else None)


def _conclusion(step: Step, episode: Sequence[Step]) -> str:
    action = step.action
    deed = _deed(action)
    # Said on every second visit, and just before the decision: a small model misses a cue that is rare or far off.
    so = " after going back, so" if is_second_visit(step.history) else ", so"
    if step.target:
        label = _label(step)
        # A generated task's tap is on the letters, where the label's box may be a whole row.
        at = square(action.tap, 0) if step.generated and action.tap else label.box if label else step.target
        subject = f"{_written(label.text)} {_place(at, step)}" if label else "What I need"
        return f"{subject} is there{so} I {deed} it"
    if action.kind == "wait" and not step.target_gone and any(fold(e.text) == "loading" for e in step.elements):
        return f"The page is loading{so} I {deed}"
    if action.kind == "swipe" or action.button == "Back" or step.target_gone:
        sought = _sought(step, episode)
        if sought and any(fold(e.text) == fold(sought) and not _is_under_edit(e.box, step) for e in step.elements):
            return f"I {deed}"
        instead = "longer page" if action.kind == "swipe" else step.mark
        evidence = f" and there is a {instead}" if instead else ""
        return f"{_written(sought) if sought else 'What I need'} is missing{evidence}{so} I {deed}"
    if action.status == "success" and (proof := _proof(step)):
        return f"{proof} is there and the goal is reached, so I {deed}"
    if action.status:
        return f"The goal is {'reached' if action.status == 'success' else 'out of reach'}, so I {deed}"
    return f"I {deed}"


def _proof(step: Step) -> str | None:
    """A name from the goal that the screen shows, with its place.

    A small model can tell that a word is there or missing once it has written it, and hardly before.
    """
    apps = f"{step.app or ''} {step.goal_app or ''}"
    names = [name for name in re.findall(r"\w+", step.goal)[1:] if name.istitle() and not mentions(apps, name)]
    shown = _legible(step)
    found = ((name, each.box) for name in names for each in shown if mentions(each.text, name))
    return next((f"{_written(name)} {_place(box, step)}" for name, box in found), None)


def _deed(action: Action) -> str:
    if action.direction:
        return f"{action.kind} {action.direction}"
    return _VERBS.get(action.name, f"press {action.button}" if action.button else action.kind)
