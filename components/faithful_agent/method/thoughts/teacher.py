"""The teacher annotator: a larger model, told the right action, writes the thought that leads to it."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from faithful_agent.core.actions import Action
from faithful_agent.core.chat.client import Client
from faithful_agent.core.chat.messages import fitted, image_part, inert
from faithful_agent.core.elements import labels_in
from faithful_agent.core.settings.annotate import Teacher
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.text import one_line
from faithful_agent.method.thoughts.checks import fault, names_the_unseen

_TASK = (
    "Write the thought of a phone agent just before it takes the right action: in the first person, in at most "
    "{words} words, on one line. Say what its screen shows that matters for the goal, and end with the action in "
    'words, as in "so I tap Save" or "so I go back". The agent knows only its own screen, the goal and its earlier '
    "actions. Mention nothing else of this request, and no coordinates. Write the thought and nothing more."
)
_HARMLESS_EDIT = "a part of the screen that the task does not need has been changed, which does not matter"
_ADVICE = {
    "reveals_label": "It told something that the agent cannot know.",
    "contradicts_action": "It did not end with the right action alone.",
    "states_no_intent": "It did not say what the agent will do.",
    "too_long": "It was too long.",
    "cut_off": "It was too long.",
}
_HISTORY = 8
_REASONING_TOKENS = 4000  # on top of `max_tokens`, for a model that has spent those before its first word
_TAPS = {"click": "tap", "long_press": "long-press", "double_tap": "double-tap"}


@dataclass(frozen=True)
class TeacherAnnotator:
    settings: Teacher
    client: Client
    screenshots: Screenshots

    def thought(self, step: Step, origin: Step, counts: Counter[str]) -> str | None:
        """None if no attempt passes the checks. Each that fails is counted by its reason."""
        shown = [step, origin] if step.kind == "trap" and step.edited else [step]
        advice = ""
        for attempt in range(self.settings.attempts):
            text = _request(step, origin, self.settings.max_words, len(shown)) + advice
            question = [text, [each.screenshot for each in shown], self.settings.max_pixels, attempt]
            ask = partial(self.client.ask, question, partial(self._messages, shown, text))
            reply = ask(self.settings.max_tokens, self.settings.temperature)
            is_still_reasoning = reply.fault == "cut_off" and (not reply.text or reply.text.startswith("<think>"))
            if is_still_reasoning:
                reply = ask(self.settings.max_tokens + _REASONING_TOKENS, self.settings.temperature)
            thought = one_line(reply.text).removeprefix("Thought:").strip()
            if thought.count('"') == 2 and thought[0] == thought[-1] == '"':
                thought = thought[1:-1]
            if not (reason := reply.fault or self._fault(thought, step, origin)):
                return thought
            counts[f"refused/teacher/{reason}"] += 1
            if reason == "failed":  # the client has tried again already
                break
            advice = f"\nAn earlier thought was refused. {_ADVICE[reason]}" if reason in _ADVICE else ""
        return None

    def _fault(self, thought: str, step: Step, origin: Step) -> str | None:
        if len(thought.split()) > 1.5 * self.settings.max_words:
            return "too_long"
        return fault(thought, step) or ("reveals_label" if names_the_unseen(thought, step, origin) else None)

    def _messages(self, shown: list[Step], text: str) -> object:
        images = [
            image_part(self.screenshots.image(s.screenshot), fitted(s.size, self.settings.max_pixels)) for s in shown
        ]
        return [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]


def _request(step: Step, origin: Step, words: int, images: int) -> str:
    lines = [
        f"Goal: {step.goal}",
        f"Earlier actions: {'; '.join(_in_words(action, step) for action in step.history[-_HISTORY:]) or 'none'}",
        f"Situation: {_situation(step)}.",
        f"Right action: {_deed(step)}",
    ]
    if images > 1:
        lines.append("The first image is the agent's screen. The second, for you alone, is that screen unchanged.")
    if step.kind == "trap" and not step.is_recorded:
        lines.append(f"For you alone: without this change the action would have been: {_deed(origin)}")
    return "\n".join([*(inert(one_line(line)) for line in lines), _TASK.format(words=words)])


def _situation(step: Step) -> str | None:
    if step.kind == "trap":
        return step.situation or step.trap or step.family
    return _HARMLESS_EDIT if step.edited else "an ordinary step"


def _deed(step: Step) -> str:
    labels = labels_in(step.target, step.elements)[:2] if step.target else []
    return _in_words(step.action, step) + "".join(f', labelled "{label:.80}"' for label in labels)


def _in_words(action: Action, step: Step) -> str:
    if action.tap:
        across, down = (100 * at // side for at, side in zip(action.tap, step.size, strict=True))
        return f"{_TAPS[action.kind]} the element {across}% across and {down}% down"
    if action.status:
        return "finish, since the goal is reached" if action.status == "success" else "give up"
    if action.kind == "ask_user":
        return f'ask the user "{action.text}"' if action.text else "ask the user"
    if action.kind == "key":
        return f"press the key {action.text}"
    return f"press {action.button}" if action.button else str(action)
