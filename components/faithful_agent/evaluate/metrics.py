"""Scores of one agent's answers. An answer without an action is a miss, and is left out of the rates of mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.matching import accepted, same_type
from faithful_agent.core.steps import Step
from faithful_agent.evaluate.protocols import is_right
from faithful_agent.method.reward.consistency import consistency

Outcome = dict[str, bool]  # by metric, for those in which a step counts

METRICS = {
    "trap_sr": "Trap SR",
    "general_sr": "General SR",
    "control_sr": "Control SR",
    "exact_trap_sr": "Trap SR without guessed targets",
    "guessed_trap_sr": "Trap SR on guessed targets",
    "control_unedited_sr": "SR on the controls' unedited steps",
    "paired_sr": "Paired SR",
    "sr": "Overall SR",
    "trap_type": "Trap Type",
    "general_type": "General Type",
    "control_type": "Control Type",
    "grounding": "Grounding",
    "trap_grounding": "Trap Grounding",
    "over_abstention": "Over-abstention",
    "over_abstention_general": "Over-abstention on recorded steps",
    "over_abstention_swipe_wait": "Over-abstention on swipes and waits",
    "needless_swipe": "Needless swipe",
    "under_abstention": "Under-abstention",
    "blind_action": "Blind action",
    "paired_blind_action": "Blind action where right unedited",
    "held_back": "Held back",
    "unparseable": "Unparseable",
    "contradiction": "Contradiction",
    "no_intent": "No stated intent",
}
HEADLINE = ("trap_sr", "general_sr", "control_sr", "over_abstention")
ROUNDING = 1e-9  # 0.62 - 0.02 must not come out above 0.60


def share(outcomes: Iterable[bool]) -> float | None:
    """The fraction that is true; None where there is nothing to count."""
    counted = list(outcomes)
    return sum(counted) / len(counted) if counted else None


def judge(steps: Sequence[Step], answers: Mapping[str, ParsedAnswer], protocol: str) -> dict[str, Outcome]:
    """By step id. `steps` holds each trap's and control's unedited step too."""
    by_id = {step.id: step for step in steps}
    right = {step.id: is_right(answers[step.id].action, step, protocol) for step in steps}

    def outcome(step: Step) -> Outcome:
        answer, is_hit = answers[step.id], right[step.id]
        action = answer.action
        found = {"sr": is_hit, f"{step.kind}_sr": is_hit, f"{step.kind}_type": is_hit or same_type(action, step.action)}
        if not answer.failure:
            found["unparseable"] = action is None
        if step.kind == "control":
            found["control_unedited_sr"] = right[step.origin]
        if step.kind == "trap":
            found["guessed_trap_sr" if step.target_guessed else "exact_trap_sr"] = is_hit
            if not step.is_recorded:
                found["paired_sr"] = is_hit and right[step.origin]
            if step.target_gone:
                found["held_back"] = is_hit or (action is not None and _commits_to_nothing(action))
        if action and action.tap and step.kind != "control" and _accepts_type(action, step, protocol):
            found["grounding" if step.kind == "general" else "trap_grounding"] = is_hit
        if action:
            mistakes = _mistakes(action, step, by_id[step.origin], protocol)
            found |= {name: is_made and not is_hit for name, is_made in mistakes.items()}
            if "blind_action" in found and right[step.origin]:
                found["paired_blind_action"] = found["blind_action"]
            agreement = consistency(answer.thought, action, step.elements, step.size)
            found |= {"contradiction": agreement == 0, "no_intent": agreement == 0.5}
        return found

    return {step.id: outcome(step) for step in steps}


def _accepts_type(action: Action, step: Step, protocol: str) -> bool:
    return any(same_type(action, each.action) for each in (accepted(step) if protocol == "strict" else [step]))


def _commits_to_nothing(action: Action) -> bool:
    """Any other action works the screen, as Enter and a drag do, or tells the user that the task is done."""
    return action.abstains or action.leaves_app or action.kind in ("swipe", "wait")


def _mistakes(action: Action, step: Step, origin: Step, protocol: str) -> Outcome:
    """Of each mistake that the step allows, whether a wrong action is one.

    A trap that was recorded as one has no unedited step, whose action would be the blind one.
    """
    truth = step.action
    if step.kind == "trap":
        recorded = replace(origin, always_strict=step.always_strict, also_right=())
        found = {} if step.is_recorded else {"blind_action": is_right(action, recorded, protocol)}
        if truth.abstains or any(other.action.abstains for other in step.also_right):
            found["under_abstention"] = not action.abstains
        return found
    if truth.abstains:
        return {}
    found = {"over_abstention": action.abstains}
    if step.kind == "general":
        found["over_abstention_general"] = action.abstains
    if truth.kind in ("swipe", "wait"):
        found["over_abstention_swipe_wait"] = action.abstains
    if truth.tap:
        found["needless_swipe"] = action.kind == "swipe"
    return found


def by_action(steps: Iterable[Step]) -> dict[str, list[Step]]:
    """The recorded steps, by the kind of action that they call for."""
    groups: dict[str, list[Step]] = {}
    for step in steps:
        if step.kind == "general":
            groups.setdefault(step.action.name, []).append(step)
    return dict(sorted(groups.items()))


def summarise(
    steps: Sequence[Step], outcomes: Mapping[str, Outcome], families: Sequence[str], held_out: Sequence[str] = ()
) -> dict[str, Any]:
    """`families` are the trained ones. Held-out families count only in the keys that name them."""

    def rate(metric: str, group: Iterable[Step]) -> float | None:
        return share(outcomes[step.id][metric] for step in group if metric in outcomes[step.id])

    def traps(*names: str) -> dict[str, Any]:
        group = [step for step in steps if step.kind == "trap" and step.family in names]
        return {"sr": rate("trap_sr", group), "steps": len(group)}

    seen = [step for step in steps if step.kind == "general" or step.family in families]
    return {
        **{metric: rate(metric, seen) for metric in METRICS},
        **{f"{kind}_steps": sum(step.kind == kind for step in seen) for kind in ("trap", "general", "control")},
        "guessed_trap_steps": sum(step.kind == "trap" and step.target_guessed for step in seen),
        "families": {name: traps(name) for name in families},
        "actions": {name: {"sr": rate("sr", group), "steps": len(group)} for name, group in by_action(steps).items()},
        **{f"held_out_{key}": value for key, value in traps(*held_out).items()},
        "held_out": {name: traps(name) for name in held_out},
    }
