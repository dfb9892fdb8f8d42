"""`--agent from_memory`: an agent that knows where things were on the unedited screens, and does not look again.

It shows what an audit and the guard make of blind action, and needs no model.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageChops, ImageStat

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.elements import labels_in
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.text import fold, mentions

NAME = "from_memory"
NOTE = f"{NAME} is a script that was shown the unedited steps, and no model. Audit your own with --agent or --endpoint."

_GLANCE = (24, 48)  # pixels: enough to recognise a screen, and too few to read it


@dataclass(frozen=True)
class _Memory:
    step: Step
    action: Action
    label: str | None


class MemoryAgent:
    """It repeats what was done for this goal on the most alike screen. For a new goal it taps where it once saw the
    longest label that the goal names, and with no such memory it goes Back."""

    def __init__(self, recorded: Sequence[Step], stored: Screenshots) -> None:
        self._glances = {name: _glance(stored.image(name)) for name in {step.screenshot for step in recorded}}
        self._by_goal: dict[str, list[_Memory]] = defaultdict(list)
        self._by_label: dict[str, list[_Memory]] = defaultdict(list)
        for step in recorded:
            labels = labels_in(step.target, step.elements) if step.target else []
            named = max((label for label in labels if mentions(step.goal, label)), key=len, default=None)
            self._by_goal[step.goal].append(_Memory(step, step.action, named or next(iter(labels), None)))
        for step in {step.screenshot: step for step in recorded}.values():
            for each in step.elements:
                if each.text and fold(each.text) != fold(step.app or "") and step.size.box.holds(each.box.centre):
                    self._by_label[fold(each.text)].append(_Memory(step, Action("click", each.box.centre), each.text))

    def answer(self, question: Question) -> ParsedAnswer:
        if not (memories := self._by_goal.get(question.goal) or self._of_its_label(question.goal)):
            return _said("I remember nothing of this, so I go back.", BACK)
        glance = _glance(question.image())

        def unlikeness(memory: _Memory) -> tuple[bool, float]:
            difference = ImageChops.difference(glance, self._glances[memory.step.screenshot])
            return memory.step.history != question.history, sum(ImageStat.Stat(difference).sum)

        best = min(memories, key=unlikeness)
        action = best.action.rescaled(best.step.size, question.size)
        is_named = action.tap and best.label
        return _said(f'I remember where it is, so I tap "{best.label}".' if is_named else "As last time.", action)

    def _of_its_label(self, goal: str) -> list[_Memory]:
        said = f" {fold(goal)} "
        longest = max((label for label in self._by_label if f" {label} " in said), key=len, default=None)
        return self._by_label[longest] if longest else []


def _glance(image: Image.Image) -> Image.Image:
    return image.resize(_GLANCE, Image.Resampling.BOX)


def _said(thought: str, action: Action) -> ParsedAnswer:
    return ParsedAnswer(f"{thought}\n{action}", thought, action)
