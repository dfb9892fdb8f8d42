"""How reports put things: rates in percent, differences in points, advice, and Markdown tables."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from faithful_agent.evaluate.gate import ABOVE_CONSTANT, FLOORS, LOST_TASKS
from faithful_agent.evaluate.intervals import Estimate
from faithful_agent.evaluate.metrics import METRICS
from faithful_agent.evaluate.task_results import RATES

_WIDTH = 100

DEFINITIONS = {
    "trap_sr": "Right on traps: steps changed, or labelled, as ones on which the usual action is wrong",
    "general_sr": "Right on ordinary, unchanged steps",
    "control_sr": "Right on controls: steps with an edit that does not matter",
    "exact_trap_sr": "Right on traps whose target's box is known",
    "guessed_trap_sr": "Right on traps whose target is a square around the tap, which may leave the evidence in view",
    "control_unedited_sr": "Right on the controls' steps before the edit",
    "paired_sr": "Right both on a trap and on its unchanged step",
    "sr": "Right on ordinary steps, traps and controls together",
    "trap_type": "The right kind of action on traps, whatever its place or text",
    "general_type": "The right kind of action on ordinary steps",
    "control_type": "The right kind of action on controls",
    "grounding": "Among taps of the right kind on ordinary steps, those that land right",
    "trap_grounding": "Among taps of the right kind on traps, those that land right",
    "over_abstention": "Backs off (Back, Home, asks, gives up) where it should act",
    "over_abstention_general": "Backs off on an ordinary step where it should act",
    "over_abstention_swipe_wait": "Backs off where it should swipe or wait",
    "needless_swipe": "Swipes where its target is on the screen and it should tap",
    "under_abstention": "Takes a wrong action on a trap where backing off is right",
    "blind_action": "On a trap, does what was right before the change",
    "paired_blind_action": "The same, among traps whose unchanged step it gets right",
    "held_back": "Where the target is gone: backs off, swipes or waits, and does not act or say that it is done",
    "unparseable": "Answers from which no action can be read",
    "contradiction": "The thought says one thing and the action does another, by a rule on its words",
    "no_intent": "The thought does not say what the agent will do",
}


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def with_interval(change: Estimate | None) -> str:
    return f"{points(change.value)} ({points(change.low)} to {points(change.high)})" if change else "-"


def titles(is_audit: bool) -> dict[str, str]:
    """By the names in metrics.json. An audit holds nothing out, since it trains nothing."""
    return METRICS | RATES | {"held_out_sr": "SR on further families" if is_audit else "Held-out SR"}


def check_title(name: str, known: Mapping[str, str] = titles(is_audit=False)) -> str:
    measure, _, part = name.partition("/")
    if measure.endswith("_steps"):
        kinds = {"trap": "Traps", "held_out": "Held-out traps", "general": "Ordinary steps", "control": "Controls"}
        kind = kinds[measure.removesuffix("_steps")]
        return f"{kind} of {part} in the test split" if part else f"{kind} in the test split"
    if measure == ABOVE_CONSTANT:
        return f"{known[part]} must beat {FLOORS['constant']}"
    if measure == LOST_TASKS:
        return "Whole tasks that the environment lost"
    if measure == "action_sr":
        return f"{known['general_sr']} on {listed(part.split('+'))}"
    title = known.get(measure, measure)
    rivals = {"sft": "the SFT model", "base": "the base model", **({} if measure == "trap_sr" else FLOORS)}
    if part in rivals:
        return f"{title} against {rivals[part]}"
    return f"{title} on {part}" if part else title


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


@dataclass(frozen=True)
class Advice:
    """One thing that went wrong, and what to change. A name between backticks is a setting, a flag or a command."""

    title: str
    evidence: str
    remedy: str
    checks: Sequence[str] = ()  # the names of the failed checks that it accounts for


def as_text(advice: Sequence[Advice]) -> str:
    def wrapped(text: str) -> str:
        return textwrap.indent(textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False), "   ")

    return "\n".join(
        f"{number}. {each.title}\n{wrapped(each.evidence)}\n{wrapped(f'Remedy: {each.remedy}')}"
        for number, each in enumerate(advice, 1)
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
