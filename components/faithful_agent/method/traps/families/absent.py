"""Absent: the screen is not edited, and the goal asks for a label that it lacks.

Where a task's wording can take another label, the recorded step is the control. Any other step gets a new task of one
step, and the same task for its own label as a control.
"""

import math
import re
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, replace

from faithful_agent.core.actions import BACK
from faithful_agent.core.elements import in_plain_view, is_readable, labels_in
from faithful_agent.core.ocr import NEAR_MATCH, likeness_within
from faithful_agent.core.seeding import draw
from faithful_agent.core.steps import MODEL_LABELLED, Step
from faithful_agent.core.text import app_key, fold, mentions
from faithful_agent.method.traps import fairness
from faithful_agent.method.traps.fairness import UnfairError, has_an_icon, is_latin, keywords, listed_words
from faithful_agent.method.traps.family import Read, Scene, SceneFamily, register_family
from faithful_agent.method.traps.scrolling import recovering

_NAME = "absent"
_WORDINGS = (('Tap "', '"'), ("Tap ", ""), ("Select ", ""), ('Choose "', '"'))
_OFFERS = 12  # labels of the same app, and as many of any
_LONGEST_COMPARED = 200  # characters of a text in which a near match is looked for
# A screen may offer what these ask for in another word.
_HAS_SYNONYMS = keywords(
    "ok okay yes no cancel done next continue allow deny accept agree confirm save skip got start started sign log "
    "确定 取消 完成 登录"
)
_FREELY_WORDED = {"field", "relative", MODEL_LABELLED}  # generated goals that say more than their label

Wording = tuple[str, str]  # the goal before and after its label
_Key = tuple[object, ...]


@dataclass(frozen=True)
class Loan:
    labels: list[str]  # the most plausible first
    wording: Wording | None  # the step's own, if it can take them


def make(scene: Scene) -> list[Step]:
    loans: dict[str, Loan] = scene.lent[_NAME]
    has_wording = any(loan.wording for loan in loans.values())
    made: list[Step] = []
    for step in scene.steps:
        if step.target and scene.draw(_NAME, step.id) < scene.settings.rate(_NAME):
            with scene.skipping(_NAME):
                loan = loans[step.id]
                if has_wording and not loan.wording:
                    raise UnfairError("wording_takes_no_other_label")
                asked = {each.sought for each in made}
                made += _pair(scene, step, replace(loan, labels=[each for each in loan.labels if each not in asked]))
    return made


def _pair(scene: Scene, step: Step, loan: Loan) -> list[Step]:
    fairness.check_in_app(step)
    if not (own := _label(step)):
        raise UnfairError("no_label")
    if step.history and step.history[-1].direction:
        raise UnfairError("may_have_been_passed")
    if not scene.settings.recoveries:
        fairness.check_no_scrolling(step, None)
    label = _lacking(loan.labels, step)
    before, after = loan.wording or _WORDINGS[int(scene.draw(_NAME, "wording", step.id) * len(_WORDINGS))]
    task = step if loan.wording else replace(step, history=(), goal_app=None)

    def asking(label: str) -> Step:
        goal = f"{before}{label}{after}"
        return replace(task, family=_NAME, goal=goal, instruction=step.instruction and goal, thought=None)

    trap = replace(asking(label), kind="trap", action=BACK, also_right=(), sought=label, target_gone=True)
    trap = replace(trap, target=None, target_guessed=False)
    fairness.check_no_other_way(trap, None)
    scene.check_not_blank()
    if scene.settings.recoveries:
        trap = recovering(trap, task, None, is_stuck=False, may_lie_further=True)
    others = (e.text for e in step.elements if step.target and not e.box.mostly_in(step.target))
    if loan.wording or not scene.gets_control(_NAME, step) or fold(own) in map(fold, others):
        return [trap]
    return [trap, replace(asking(own), kind="control")]


def _lacking(labels: list[str], step: Step) -> str:
    """The first that shares no word with the screen or its list, and is no near match of anything on it."""
    texts = {element.text for element in (*step.elements, *step.listed) if element.text} | {step.goal_app or ""}
    shown = set().union(*map(keywords, texts), *map(listed_words, step.listed))
    for label in labels:
        if shown.isdisjoint(keywords(label)) and all(
            likeness_within(label, text[:_LONGEST_COMPARED]) < NEAR_MATCH for text in texts
        ):
            return label
    raise UnfairError("no_label_to_borrow")


def _label(step: Step) -> str | None:
    """What a click's target says: the longest label that the goal uses, or else its first."""
    if step.target is None or step.action.kind != "click":
        return None
    labels = labels_in(step.target, step.elements if step.generated else in_plain_view(step.elements, step.size))
    if named := [label for label in labels if mentions(step.goal, label)]:
        return max(named, key=len)
    return next((label for label in labels if is_readable(label) and keywords(label)), None)


def _wording(step: Step, label: str | None) -> Wording | None:
    if not label or any(mentions(action.text or "", label) for action in step.history):
        return None
    if step.generated and not _FREELY_WORDED.isdisjoint(step.subsplits):
        return None
    found = list(re.finditer(rf"(?<![a-z0-9]){re.escape(label)}(?![a-z0-9])", step.goal, re.IGNORECASE))
    return (step.goal[: found[-1].start()], step.goal[found[-1].end() :]) if found else None


class Labels:
    """Lends each step the labels that other tasks of its source and split tap."""

    def __init__(self, read: Read, seed: int) -> None:
        found: dict[_Key, set[str]] = defaultdict(set)
        for step in read(False):
            label = _label(step)
            if label and _can_be_missed(label):
                wording = _wording(step, label)
                for key in (*_keys(step, label, None), *(_keys(step, label, wording) if wording else ())):
                    found[key].add(label)
        # Labels stand on a ring by hash, so a new episode changes the loan of few old steps.
        self._rings = {
            key: sorted((draw(seed, "label", each), each) for each in labels) for key, labels in found.items()
        }

    def __call__(self, step: Step, seed: int) -> Loan:
        if not (label := _label(step)):
            return Loan([], None)
        wording = _wording(step, label)
        # In "Search Mail for bills" the label is a verb. A wording that was seen with another label can take any.
        if wording and not step.generated and len(self._rings.get(_keys(step, label, wording)[-1], ())) < 2:
            wording = None
        labels = []
        for ring in (self._rings.get(key, []) for key in _keys(step, label, wording)):
            start = bisect(ring, (draw(seed, "borrower", step.id), ""))
            labels += [ring[(start + offset) % len(ring)][1] for offset in range(min(len(ring), _OFFERS))]
        return Loan(labels, wording)


def _can_be_missed(label: str) -> bool:
    has_words = sum(map(str.isalpha, label)) > (2 if label.isascii() else 1) and keywords(label)
    return (
        bool(has_words) and is_readable(label) and not has_an_icon(label) and _HAS_SYNONYMS.isdisjoint(keywords(label))
    )


def _keys(step: Step, label: str, wording: Wording | None) -> tuple[_Key, _Key]:
    """Where a step's labels come from: its own app, and then any, in the script of its own label.

    A recorded wording takes the labels of like tasks on targets of a like shape. A list's entry, asked for where a
    tab was, would lie behind that tab.
    """
    kind: _Key = (step.source, step.split, is_latin(label))
    if wording and step.target and not step.generated:
        parts = (fold(part.replace(step.goal_app or "", "")) for part in wording)
        kind = (*kind, *parts, round(math.log2(step.target.width / step.target.height)))
    return (*kind, app_key(step.app)), kind


register_family(SceneFamily(_NAME, make, "what the goal asks for is not on this screen", lender=Labels), make)
