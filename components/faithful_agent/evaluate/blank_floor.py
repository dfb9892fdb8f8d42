"""The second floor: what the same agent scores when its screenshots show nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from PIL import Image

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots


class _Blanks(Screenshots):
    def image(self, name: str) -> Image.Image:
        _, width, height = name.split("-")
        return Image.new("RGB", (int(width), int(height)), "grey")


def blank_steps(steps: Sequence[Step]) -> dict[str, Step]:
    """By id, the step that is asked for each. Without its picture, a trap asks the same as its unedited step."""
    distinct: dict[object, Step] = {}
    return {
        step.id: distinct.setdefault(
            (step.size, step.goal, step.history, step.instruction, step.can_open),
            replace(step, screenshot=f"blank-{step.size.width}-{step.size.height}", elements=(), tree=None),
        )
        for step in steps
    }


def blank_answers(
    steps: Sequence[Step], answer: Callable[[Sequence[Step], Screenshots], Mapping[str, ParsedAnswer]]
) -> dict[str, ParsedAnswer]:
    asked = blank_steps(steps)
    answers = answer(list({step.id: step for step in asked.values()}.values()), _Blanks(()))
    return {name: answers[step.id] for name, step in asked.items()}
