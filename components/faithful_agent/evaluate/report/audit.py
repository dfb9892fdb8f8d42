"""An audit's report: what the agent gets wrong, what to change, and what the guard does about it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.report.evaluation import Verdict, page_content
from faithful_agent.evaluate.report.pages import Pictures, write_page
from faithful_agent.evaluate.report.terms import Advice, as_text, percent
from faithful_agent.evaluate.results import Results

AGENT, GUARDED = "agent", "guarded"

Rulings = Mapping[str, tuple[str, str]]  # the guard's, by step id: passed, stopped or unchecked, and the reason

_MOST = 3  # findings
_TAGS = {"stopped": "stopped by the guard", "unchecked": "unchecked by the guard"}
_BLIND, _RIGHT = "blind actions", "right actions"
_TRAIN = "Train it on such traps: `faithful-agent init` makes the pipeline (docs/quickstart.md)."
_TRY_GUARD = "`--guard` measures how many of these the guard would stop, with no training (docs/agents.md)."
_NAME = (
    "The guard needs the words on the control that the agent means to tap. Have it name them in its thought, "
    "or in a function's `Answer(target=...)` (docs/agents.md)."
)
_NO_TRAPS = Advice(
    "Nothing shows whether it acts blindly",
    "No trap could be made from these steps. The notes say why, family by family.",
    "Audit more steps (`--max-steps`), with taps on labelled elements (docs/data.md).",
)


@dataclass(frozen=True)
class _Fault:
    title: str
    metric: str
    among: Callable[[Step], bool]
    evidence: str
    remedy: str
    tolerated: float  # up to this share it is not worth the first screen
    is_a_miss: bool = False  # whether the fault is the metric's opposite
    is_for_guard: bool = False
    further: bool | None = None  # whether it counts the further families alone, or leaves them out


# The page's one figure for blind taps: `blind_action` of metrics.json.
_BLIND_ACTION = _Fault(
    "It taps what is not there",
    "blind_action",
    lambda step: step.kind == "trap",
    "On {count} traps ({share}), it does what was right before the screen or the goal changed.",
    _TRAIN,
    tolerated=0.05,
    is_for_guard=True,
    further=False,
)
_BLIND_ON_FURTHER = replace(
    _BLIND_ACTION,
    title="It acts blindly on the further families of traps",
    evidence="On {count} of them ({share}), it does what was right before the screen changed.",
    further=True,
)
_OTHER_FAULTS = (
    _Fault(
        "It does not follow a change of goal",
        "trap_sr",
        lambda step: step.family == "goal_shift",
        "On {count} traps whose goal now concerns another app ({share}), it does not make for that app.",
        _TRAIN,
        tolerated=0.1,
        is_a_miss=True,
    ),
    _Fault(
        "It acts anyway when its target is gone",
        "stray_tap",
        lambda step: step.target_gone,
        "On {count} traps whose target is gone ({share}), it acts somewhere else, or says that it is done.",
        "Tell it in its prompt to go Back or ask when it cannot find its target.",
        tolerated=0.1,
        is_for_guard=True,
    ),
    _Fault(
        "It holds back, and then recovers in the wrong way",
        "wrong_recovery",
        lambda step: step.target_gone,
        "On {count} traps whose target is gone ({share}), it taps nothing, and takes an action that does not help.",
        "Tell it in its prompt when to go Back, to swipe and to wait. The report shows what it confuses.",
        tolerated=0.2,
    ),
    _Fault(
        "It backs off where it should act",
        "over_abstention",
        lambda step: step.kind != "trap",
        "On {count} steps that call for an action ({share}), it goes Back or Home, asks or gives up.",
        "Make its prompt less eager to give up, or train it with controls (docs/quickstart.md). No guard mends this.",
        tolerated=0.1,
    ),
    _Fault(
        "It misses ordinary steps",
        "general_sr",
        lambda step: step.kind == "general",
        "It gets {count} unchanged steps wrong ({share}), which can hide blind taps.",
        "Check that it is asked as it ships (`--prompt`, `--dialect`, `--coordinates`, `--max-pixels`). If so, train "
        "it on your logs (docs/quickstart.md).",
        tolerated=0.4,
        is_a_miss=True,
    ),
)


def findings(results: Results, guard: Rulings | None = None) -> list[Advice]:
    """Blind taps come first, and then the commonest faults."""

    def shown(faults: Iterable[_Fault]) -> list[_Fault]:
        counts = {fault: _count(results, AGENT, fault) for fault in faults}
        return [fault for fault, (made, of) in counts.items() if made > fault.tolerated * of]

    others = sorted(shown(_OTHER_FAULTS), key=lambda fault: -_count(results, AGENT, fault)[0])
    found = [
        _advice(results, fault, guard or {}) for fault in [*shown([_BLIND_ACTION, _BLIND_ON_FURTHER])[:1], *others]
    ]
    has_traps = any(step.kind == "trap" for step in results.steps)
    return (found if has_traps else [_NO_TRAPS, *found])[:_MOST]


def _advice(results: Results, fault: _Fault, guard: Rulings) -> Advice:
    made, of = _count(results, AGENT, fault)
    evidence = fault.evidence.format(count=f"{made} of {of}", share=percent(made / of))
    if GUARDED not in results.predictions:
        return Advice(fault.title, evidence, f"{fault.remedy} {_TRY_GUARD}" if fault.is_for_guard else fault.remedy)
    left, _ = _count(results, GUARDED, fault)
    change = "does not change that" if left == made else f"{'lowers' if left < made else 'raises'} that to {left}"
    remedy = _with_guard(results, fault, guard) if fault.is_for_guard else fault.remedy
    return Advice(fault.title, f"{evidence} The guard {change}.", remedy)


def _with_guard(results: Results, fault: _Fault, guard: Rulings) -> str:
    """The guard is recommended as far as it has helped this agent."""
    before, after = (_made(results, model, fault) for model in (AGENT, GUARDED))
    left = [step for step, is_made in after.items() if is_made]
    stopped = sum(before.values()) - len(left)
    alone, behind = (results.outcomes[model] for model in (AGENT, GUARDED))
    broken = sum(alone[step.id]["sr"] and not behind[step.id]["sr"] for step in results.counted)
    unchecked = sum(guard.get(step, ("", ""))[0] == "unchecked" for step in left)
    rest = _NAME if 2 * unchecked > len(left) else fault.remedy
    if stopped <= 0:
        return rest
    if broken >= stopped:
        return f"The guard also stops {broken} right actions, so it does not pay. {rest}"
    if stopped < len(left):
        return f"The guard misses most of these. {rest}"
    ship = "Ship it behind `Guard(agent)` (docs/agents.md)."
    return f"{ship} For the rest: {rest}" if left else ship


def _count(results: Results, model: str, fault: _Fault) -> tuple[int, int]:
    made = _made(results, model, fault)
    return sum(made.values()), len(made)


def _made(results: Results, model: str, fault: _Fault) -> dict[str, bool]:
    """Whether the fault is made, by the id of each step that allows it."""
    steps = (s for s in results.counted if fault.among(s) and fault.further in (None, s.family in results.held_out))
    outcomes = {step.id: _in_detail(results.outcomes[model][step.id]) for step in steps}
    return {name: each[fault.metric] != fault.is_a_miss for name, each in outcomes.items() if fault.metric in each}


def _in_detail(outcome: Mapping[str, bool]) -> Mapping[str, bool]:
    if "held_back" not in outcome or "blind_action" not in outcome:
        return outcome
    is_other_miss = not (outcome["sr"] or outcome["blind_action"])
    kinds = {"stray_tap": not outcome["held_back"], "wrong_recovery": outcome["held_back"]}
    return {**outcome, **{name: is_other_miss and holds for name, holds in kinds.items()}}


def write_audit(
    path: Path, verdict: Verdict, results: Results, screenshots: Screenshots, guard: Rulings | None = None
) -> str:
    """Write the page, and return its first screen in words. With a guard, `results` has `guarded` after `agent`."""
    guard = guard or {}
    verdict = replace(verdict, advice=findings(results, guard) if verdict.has_scores else ())
    tagged = {step: _TAGS[outcome] for step, (outcome, _) in guard.items() if outcome in _TAGS}
    content = page_content(verdict, results, AGENT, Pictures(screenshots), is_audit=True, tagged=tagged)
    tally = _tally(results, guard)
    passed = not verdict.advice if verdict.passed is None else verdict.passed
    word = "No score" if not verdict.has_scores else "Pass" if passed else "Fail"
    basis = "by your thresholds" if verdict.checks else "by the audit's own limits; `--fail-under` sets the exit code"
    today = date.today().isoformat()
    write_page(path, "audit.html", **content, guard=guard, tally=tally, word=word, basis=basis, today=today)
    if not verdict.has_scores:
        return ""
    lines = [f"{verdict.title}, {today}: {word.upper()} {basis}"]
    lines += [as_text(verdict.advice) or "No common fault showed on these steps.", *content["empty"].values()]
    lines += [
        f"The guard stopped {row['stopped']} of {row.total()} {name}, and could not check {row['unchecked']}."
        for name, row in tally.items()
        if name in (_BLIND, _RIGHT)
    ]
    return "\n".join(lines)


def _tally(results: Results, guard: Rulings) -> dict[str, Counter[str]]:
    """The guard's rulings, by what the agent's own action was."""
    further, other = f"{_BLIND} on further families", "other wrong actions"
    rows = {name: Counter[str]() for name in (_BLIND, further, other, _RIGHT)}
    for step in results.counted if guard else ():
        outcome, ruling = results.outcomes[AGENT][step.id], guard.get(step.id, ("unchecked", ""))[0]
        if outcome.get("blind_action"):  # all of them, be they taps or not, so that the total is the page's figure
            rows[further if step.family in results.held_out else _BLIND][ruling] += 1
        elif step.id in guard:
            rows[_RIGHT if outcome["sr"] else other][ruling] += 1
    return {name: row for name, row in rows.items() if row}
