"""The template annotator: say which app this is, read out what the screen shows, then conclude."""

from collections.abc import Sequence

from faithful_agent.domain.actions import Action
from faithful_agent.domain.apps import is_launcher, spoken_name
from faithful_agent.domain.elements import in_plain_view, labels_in
from faithful_agent.domain.geometry import Box
from faithful_agent.domain.steps import Step
from faithful_agent.domain.text import fold, mentions

_LONGEST_LABEL = 32
_MARKS = {"occlusion": "patch", "removal": "gap"}
_BUTTONS = {"Back": "go back", "Home": "press Home", "Menu": "press Menu", "Enter": "press Enter"}


def write_thought(step: Step, episode: Sequence[Step], max_labels: int) -> str:
    """`episode` holds the recorded steps, in order."""
    app = _app_clause(step)
    if app and (step.family == "goal_shift" or step.action.kind == "open"):
        return f"{app}, so I {_deed(step.action)}."
    sentences = [app, _read_out(step, max_labels), _conclusion(step, episode)]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _app_clause(step: Step) -> str:
    if step.app is None:
        return ""
    here = "the launcher" if is_launcher(step.app) else spoken_name(step.app)
    return f"I need {step.goal_app} and this is {here}" if step.goal_app else f"This is {here}"


def _is_readable(label: str) -> bool:
    """Accessibility labels can be file names and addresses, which the screen does not show."""
    plain = sum(char.isalnum() or char in " -'&" for char in label)
    return 0 < len(label) <= _LONGEST_LABEL and plain >= 0.8 * len(label) and not set(label) & set('_"=')


def _read_out(step: Step, max_labels: int) -> str:
    """The labels nearest to what the step is about, in reading order. An edit is read out wherever it is."""
    seen: dict[str, tuple[Box, str]] = {}
    for element in in_plain_view(step.elements, step.size):
        if _is_readable(element.text) and fold(element.text) != fold(step.app or ""):
            seen.setdefault(fold(element.text), (element.box, element.text))
    focus = (step.target or step.edited or step.size.box).centre
    items = sorted(seen.values(), key=lambda item: abs(item[0].centre.y - focus.y))
    if step.edited and step.family in _MARKS:
        items.insert(0, (step.edited, _MARKS[step.family]))
    line = max(step.size.height // 40, 1)
    ordered = sorted(items[:max_labels], key=lambda item: (item[0].centre.y // line, item[0].left))
    return "I see " + ", ".join(label for _, label in ordered) if ordered else ""


def _label(step: Step) -> str | None:
    """What a tap's target says; the label that the goal uses, where it has several."""
    labels = list(filter(_is_readable, labels_in(step.target, step.elements))) if step.target else []
    return min(labels, key=lambda label: not mentions(step.goal, label), default=None)


def _sought(step: Step, taps: Sequence[Step]) -> str | None:
    """The first of these taps' labels, if the goal gives it away. Otherwise the agent could not know it."""
    label = next((_label(tap) for tap in taps if tap.target), None)
    return label if label and mentions(step.goal, label) else None


def _conclusion(step: Step, episode: Sequence[Step]) -> str:
    action = step.action
    deed = _deed(action)
    if action.tap:
        label = _label(step)
        return f'"{label}" is there, so I {deed} it' if label else f"What I need is there, so I {deed} it"
    if action.kind == "swipe" or action.button == "Back":
        sought = _sought(step, episode[step.index :])
        if sought and any(fold(element.text) == fold(sought) for element in step.elements):
            return f"I {deed}"
        subject = f'"{sought}"' if sought else "What I need"
        return f"{subject} is missing, so I {deed}"
    if action.status:
        return f"The goal is {'reached' if action.status == 'success' else 'out of reach'}, so I {deed}"
    return f"I {deed}"


def _deed(action: Action) -> str:
    if action.button:
        return _BUTTONS[action.button]
    if action.status:
        return "finish" if action.status == "success" else "give up"
    verbs = {"click": "tap", "long_press": "hold", "swipe": f"swipe {action.direction}", "open": "open the app"}
    return verbs.get(action.kind, action.kind)
