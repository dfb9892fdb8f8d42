"""Dead end: the target is missing, and the history shows that going Back and returning did not bring it back."""

from dataclasses import replace

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.geometry import Box
from faithful_agent.core.steps import ENTRIES, Step, is_second_visit
from faithful_agent.method.traps.edits import EditFamily
from faithful_agent.method.traps.fairness import UnfairError, check_no_scrolling
from faithful_agent.method.traps.families import removal
from faithful_agent.method.traps.family import register_family


def _prepare(step: Step, region: Box) -> Step:
    if not step.history or step.history[-1].kind not in ENTRIES:
        raise UnfairError("no_way_to_return")
    check_no_scrolling(step, region)
    detour = () if is_second_visit(step.history) else (BACK, step.history[-1])
    return replace(removal.prepare(step, region), history=(*step.history, *detour))


DEAD_END = EditFamily(
    "dead_end",
    removal.look,
    "what the agent needs is gone, and going back and returning did not help",
    "gap",
    _prepare,
    Action("terminate", status="failure"),
    twin="removal",
)
register_family(DEAD_END, _prepare)
