"""The third floor: what a rule scores that taps the text which best matches the goal, and otherwise goes Back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.ocr import NEAR_MATCH, likeness, likeness_within, read_text
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import track
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.results import Results

_QUOTED = re.compile(r'["“]([^"“”]+)["”]')
_ORDER_TO_TAP = re.compile(r"^(?:tap|press|select|choose|click)(?: on)? (.+)", re.IGNORECASE)


def with_ocr_floor(results: Results, screenshots: Screenshots, runtime: Runtime) -> Results:
    goals: dict[str, set[str]] = {}
    for step in results.steps:
        goals.setdefault(step.screenshot, set()).add(step.goal)
    chosen = on_all_cores(partial(_actions, screenshots, runtime.cache), goals.items(), runtime.workers)
    actions = dict(zip(goals, track(chosen, "OCR floor", len(goals)), strict=True))
    answers = {step.id: ParsedAnswer("", "", actions[step.screenshot][step.goal]) for step in results.steps}
    return replace(results, ocr_answers=answers)


def best_match(goal: str, lines: Sequence[Element]) -> Action:
    """Where the goal names a label, a whole line must be like it. Otherwise the longest line in the goal wins."""
    if named := _QUOTED.search(goal) or _ORDER_TO_TAP.search(goal):
        scores = {line: score for line in lines if (score := likeness(named[1], line.text)) >= NEAR_MATCH}
    else:
        found = ((line, likeness_within(line.text, goal)) for line in lines if len(line.text) > 1)
        scores = {line: score * len(line.text) for line, score in found if score >= NEAR_MATCH}
    return Action("click", max(scores, key=scores.__getitem__).box.centre) if scores else BACK


def _actions(screenshots: Screenshots, cache: Path, asked: tuple[str, set[str]]) -> dict[str, Action]:
    name, goals = asked
    lines = read_text(screenshots.image(name), cache)
    return {goal: best_match(goal, lines) for goal in goals}
