"""What a thought must satisfy before a model learns from it."""

import re

from faithful_agent.core.claims import taught_action
from faithful_agent.core.steps import Step
from faithful_agent.core.text import mentions
from faithful_agent.method.reward.consistency import consistency

_TEACHER_ONLY = re.compile(
    r"ground[- ]truth|(original|unedited|unmodified|reference) (screen(shot)?|image|action)"
    r"|(first|second) (screenshot|image)|before the edit|(trap|control) step"
    r"|(correct|expected|given|provided) (answer|action)|原始截图|原图|标准答案|正确答案",
    re.IGNORECASE,
)


def fault(thought: str | None, step: Step) -> str | None:
    """Why the thought cannot be used, if it cannot."""
    if not thought:
        return "missing"
    # A goal or a screen may use such words itself, and the agent sees those too.
    shown = " ".join([step.goal, *(element.text for element in step.elements)]).lower()
    if any(phrase[0].lower() not in shown for phrase in _TEACHER_ONLY.finditer(thought)):
        return "reveals_label"
    agreement = consistency(thought, taught_action(step, thought), step.elements, step.size)
    if agreement < 1:
        return "contradicts_action" if agreement == 0 else "states_no_intent"
    return None


def names_the_unseen(thought: str, step: Step, origin: Step) -> bool:
    """Whether it names a label that only the unedited screen shows. A short one, such as "OK", may be mere words."""
    known = " ".join([step.goal, str(step.action), *(element.text for element in step.elements)])
    hidden = {element.text for element in origin.elements} - {element.text for element in step.elements}
    return any(len(label) > 3 and mentions(thought, label) and not mentions(known, label) for label in hidden)
