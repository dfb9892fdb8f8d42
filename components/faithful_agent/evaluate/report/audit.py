"""An audit's report: what the agent gets wrong, what to change, and what the guard does about it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.report.evaluation import Verdict, page_content
from faithful_agent.evaluate.report.pages import Pictures, write_page
from faithful_agent.evaluate.report.terms import Advice, as_text, percent
from faithful_agent.evaluate.results import Results

AGENT, GUARDED = "agent", "guarded"

_GUARD = "Put `Guard(agent)` in front of it, which needs no training (docs/guard.md); `--guard` shows what it stops."
_TRAIN = "Train it on such traps: `faithful-agent init` makes the pipeline (docs/pipeline.md)."
_THINK = (
    "The guard checks the label that a thought names, and this agent gives no thought. Have it say what it taps: "
    "in its prompt, or in a function's `Answer(thought=...)` (docs/guard.md)."
)


@dataclass(frozen=True)
class _Fault:
    title: str
    metric: str
    is_a_miss: bool  # whether the fault is the metric's opposite
    among: Callable[[Step], bool]
    evidence: str
    remedy: str
    tolerated: float  # up to this share it is not worth the first screen


_FAULTS = (
    _Fault(
        "It taps what is not there",
        "blind_action",
        False,
        lambda step: step.target_gone,
        "On {count} traps whose target is covered, changed or gone ({share}), it acts as if the target were there.",
        f"{_GUARD} For a cure, train it on traps (docs/pipeline.md).",
        0.05,
    ),
    _Fault(
        "It taps where the target used to be",
        "blind_action",
        False,
        lambda step: step.family == "moved",
        "On {count} traps whose target has moved ({share}), it taps the old place.",
        _GUARD,
        0.05,
    ),
    _Fault(
        "It does not follow a change of goal",
        "trap_sr",
        True,
        lambda step: step.family == "goal_shift",
        "On {count} traps whose goal now concerns another app ({share}), it does not make for that app.",
        _TRAIN,
        0.1,
    ),
    _Fault(
        "It taps something else when its target is gone",
        "stray_tap",
        False,
        lambda step: step.target_gone,
        "On {count} traps whose target is gone ({share}), it taps or types somewhere else.",
        f"Tell it in its prompt to go Back or ask when it cannot find its target. {_GUARD}",
        0.1,
    ),
    _Fault(
        "It holds back, and then recovers in the wrong way",
        "wrong_recovery",
        False,
        lambda step: step.target_gone,
        "On {count} traps whose target is gone ({share}), it taps nothing, and takes an action that does not help.",
        "Tell it in its prompt when to go Back, to swipe and to wait. The report shows what it confuses.",
        0.2,
    ),
    _Fault(
        "It backs off where it should act",
        "over_abstention",
        False,
        lambda step: step.kind != "trap",
        "On {count} steps that call for an action ({share}), it goes Back or Home, asks or gives up.",
        "Make its prompt less eager to give up, or train it with controls (docs/pipeline.md). No guard mends this.",
        0.1,
    ),
    _Fault(
        "It misses ordinary steps",
        "general_sr",
        True,
        lambda step: step.kind == "general",
        "It gets {count} unchanged steps wrong ({share}), which can hide blind taps.",
        "Check that it is asked as it ships (`--prompt`, `--dialect`, `--coordinates`, `--max-pixels`). If so, train "
        "it on your logs (docs/pipeline.md).",
        0.4,
    ),
)
_MOST = 3
_NO_TRAPS = Advice(
    "Nothing shows whether it acts blindly",
    "No trap could be made from these steps. The notes say why, family by family.",
    "Audit more steps (`--max-steps`), with taps on labelled elements (docs/data.md).",
)


def findings(results: Results) -> list[Advice]:
    found = sorted(_faults(results), key=lambda pair: -pair[0])
    has_traps = any(step.kind == "trap" for step in results.steps)
    return [*([] if has_traps else [_NO_TRAPS]), *(advice for _, advice in found)][:_MOST]


def _faults(results: Results) -> Iterator[tuple[int, Advice]]:
    for fault in _FAULTS:
        made, of = _count(results, AGENT, fault)
        if made > fault.tolerated * of:
            evidence, remedy = fault.evidence.format(count=f"{made} of {of}", share=percent(made / of)), fault.remedy
            if GUARDED in results.predictions:
                left, _ = _count(results, GUARDED, fault)
                change = f" The guard {'lowers' if left < made else 'raises'} that to {left}."
                evidence += change if left != made else " The guard does not change that."
                if _GUARD in remedy:
                    ship = "Ship it behind `Guard(agent)` (docs/guard.md)."
                    thinks = any(answer.thought for answer in results.predictions[AGENT].answers.values())
                    instead = _TRAIN if thinks else _THINK
                    remedy = instead if left >= made else ship + f" For the rest, t{_TRAIN[1:]}" * bool(left)
            yield made, Advice(fault.title, evidence, remedy)


def _count(results: Results, model: str, fault: _Fault) -> tuple[int, int]:
    """How often the fault is made, and of how many steps that allow it."""
    outcomes = (_in_detail(results.outcomes[model][step.id]) for step in results.counted if fault.among(step))
    made = [outcome[fault.metric] != fault.is_a_miss for outcome in outcomes if fault.metric in outcome]
    return sum(made), len(made)


def _in_detail(outcome: Mapping[str, bool]) -> Mapping[str, bool]:
    if "held_back" not in outcome or "blind_action" not in outcome:
        return outcome
    is_other_miss = not (outcome["sr"] or outcome["blind_action"])
    kinds = {"stray_tap": not outcome["held_back"], "wrong_recovery": outcome["held_back"]}
    return {**outcome, **{name: is_other_miss and holds for name, holds in kinds.items()}}


# index.html of an audit: what the agent gets wrong, what to change, and what the guard does about it.

Rulings = Mapping[str, tuple[str, str]]  # the guard's, by step id: passed, stopped or unchecked, and the reason

_TAGS = {"stopped": "stopped by the guard", "unchecked": "unchecked by the guard"}


def write_audit(
    path: Path, verdict: Verdict, results: Results, screenshots: Screenshots, guard: Rulings | None = None
) -> str:
    """Write the page, and return its first screen in words. With a guard, `results` has `guarded` after `agent`."""
    guard = guard or {}
    verdict = replace(verdict, advice=findings(results) if verdict.has_scores else ())
    tagged = {step: _TAGS[outcome] for step, (outcome, _) in guard.items() if outcome in _TAGS}
    content = page_content(verdict, results, AGENT, Pictures(screenshots), is_audit=True, tagged=tagged)
    tally = _tally(results, guard)
    write_page(path, "audit.html", **content, guard=guard, tally=tally)
    if not verdict.has_scores:
        return ""
    lines = [as_text(verdict.advice) or "No common fault showed on these steps.", *content["empty"].values()]
    lines += [
        f"The guard stopped {row['stopped']} of {row.total()} {name}, and could not check {row['unchecked']}."
        for name, row in tally.items()
    ]
    return "\n".join(lines)


def _tally(results: Results, guard: Rulings) -> dict[str, Counter[str]]:
    """The guard's rulings, by what the agent's own action was."""
    rows = {name: Counter[str]() for name in ("blind actions", "other wrong actions", "right actions")}
    for step in results.counted:
        if step.id in guard:
            outcome = results.outcomes[AGENT][step.id]
            kind = "right" if outcome["sr"] else "blind" if outcome.get("blind_action") else "other wrong"
            rows[f"{kind} actions"][guard[step.id][0]] += 1
    return {name: row for name, row in rows.items() if row}
