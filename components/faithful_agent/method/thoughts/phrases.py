"""What both templates say in the same way. Each claim is true of the screen, the goal or the history."""

from collections.abc import Sequence

from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.elements import element_at
from faithful_agent.core.geometry import Box
from faithful_agent.core.intents import last_intents
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.text import fold, is_launcher, may_be_same, mentions, spoken_name

_LONGEST_NAMED = 48  # a label that the goal gives can be copied
_NEARBY_STEPS = 50
_ACTIONS_SHOWN = 8  # by a prompt, unless model.max_history is changed
_DOINGS = {
    "swipe": "Scrolling",
    "type": "Typing",
    "wait": "Waiting",
    "Back": "Going back",
    "Home": "Leaving",
    "terminate(failure)": "Giving up",
}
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


def called_for(action: Action) -> str:
    """Where a recording shows what was done, and nothing shows why.

    One opening for all these actions would be likelier than any single label whenever the model is unsure.
    """
    return f"{_DOINGS.get(action.name, 'This')} is called for"


def waits_for_page(step: Step, shown: Sequence[Element]) -> bool:
    return step.action.kind == "wait" and not step.target_gone and any(fold(e.text) == "loading" for e in shown)


def leaving(step: Step, episode: Sequence[Step]) -> str:
    """The reason to open an app or to leave this one, if that is what the step does."""
    is_another = step.kind == "trap" or bool(step.app and step.goal_app and not may_be_same(step.app, step.goal_app))
    leaves = step.action == HOME and not step.target_gone and is_another
    return app_clause(step, episode) if leaves or step.action.kind == "open" else ""


def app_clause(step: Step, episode: Sequence[Step]) -> str:
    if step.app is None:
        return ""
    recorded = episode[step.index]
    nearby = episode[max(step.index - _NEARBY_STEPS, 1) : step.index + _NEARBY_STEPS]
    if is_launcher(step.app):
        here = "the launcher"
    elif recorded.goal_app and not recorded.action.leaves_app and all(s.app == step.app for s in nearby):
        here = recorded.goal_app  # a package such as com.google.android.gm would read as another app than Gmail
    else:
        here = spoken_name(step.app)
    if here != "the launcher" and here != step.goal_app and not _is_told(here, step):
        if not step.goal_app or may_be_same(step.app, step.goal_app):
            return ""
        here = "another app"
    return f"I need {step.goal_app} and this is {here}" if step.goal_app else f"This is {here}"


def _is_told(name: str, step: Step) -> bool:
    """Few screens show their app's name, and a package's words are seldom that name."""
    opened = (action.text or "" for action in step.history[-_ACTIONS_SHOWN:] if action.kind == "open")
    return any(mentions(text, name) for text in (*opened, *(e.text for e in step.elements if not e.described)))


def aimed_at(step: Step) -> Box | None:
    """A guessed target may hold several lines, and only the one under the tap is known to be meant."""
    tapped = element_at(step.action.tap, step.elements, step.size) if step.target_guessed and step.action.tap else None
    return tapped or step.target


def named_label(step: Step) -> Element | None:
    """The longest label of a tap's target that the goal uses."""
    inside = (e for e in step.elements if e.text and step.target and e.box.mostly_in(step.target))
    named = (e for e in inside if len(e.text) <= _LONGEST_NAMED and '"' not in e.text and mentions(step.goal, e.text))
    return max(named, key=lambda element: (len(element.text), -element.box.area), default=None)


def sought_in(step: Step, episode: Sequence[Step]) -> str | None:
    """The label of the next recorded tap, if the goal gives it away. Otherwise the agent could not know it."""
    taps = (each for each in episode[step.index : step.index + _NEARBY_STEPS] if each.target)
    tap = next(taps, None)
    label = tap and named_label(tap)
    return step.sought or (label.text if label and mentions(step.goal, label.text) else None)


def written(label: str) -> str:
    """Quoted only where it could be taken for a verb: bare, it has the same tokens as in the goal."""
    return f'"{label}"' if last_intents(label)[0] or not label.replace(" ", "").isalnum() else label


def deed(action: Action) -> str:
    if action.direction:
        return f"{action.kind} {action.direction}"
    return _VERBS.get(action.name, f"press {action.button}" if action.button else action.kind)
