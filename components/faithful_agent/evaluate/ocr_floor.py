"""The third floor: what a rule scores that matches the goal's words with the screen's list, and otherwise goes Back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.geometry import Size
from faithful_agent.core.listing import UNNAMED, controls, listing
from faithful_agent.core.ocr import NEAR_MATCH, legible_words, likeness
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import track
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.results import Results

_QUOTED = re.compile(r"""["“「]([^"“”]+)["”」]|(?<!\w)['‘](.+?)['’](?!\w)""")
_IDLE = frozenset(legible_words("a an the this that my me i it s to of in on for and with tap press click open"))
_STEM = 5  # letters
_LEAST_OVERLAP = 1 / 3


def with_ocr_floor(
    results: Results, screenshots: Screenshots, runtime: Runtime, uses_ocr: bool, is_instructed: bool = False
) -> Results:
    """Without OCR it takes the elements on trust, and there is no floor unless some step has any."""
    if not uses_ocr and not any(step.listed for step in results.steps):
        return results
    screens = defaultdict(list)
    for step in results.steps:
        screens[step.screenshot, step.listed].append(step)
    work = partial(_answers, screenshots if uses_ocr else None, runtime.cache, is_instructed)
    found = track(on_all_cores(work, screens.values(), runtime.workers), "word-match floor", len(screens))
    return replace(results, ocr_answers={name: answer for some in found for name, answer in some.items()})


def best_match(goal: str, entries: Sequence[Element], size: Size) -> Action:
    """Quoted text is a label to tap, or else text for a field. Without it, the label that shares most words wins."""
    if quote := _QUOTED.search(goal):
        text = quote[1] or quote[2]
        named = max(entries, key=lambda entry: likeness(text, entry.text), default=None)
        if named and likeness(text, named.text) >= NEAR_MATCH:
            return _tap(named)
        fields = [entry for entry in entries if entry.editable]
        if any(field.focused for field in fields):
            return Action("type", text=text)
        return _tap(max(fields, key=lambda field: _overlap(field.text, goal))) if fields else BACK
    options = [(entry.text, _tap(entry)) for entry in sorted(entries, key=lambda entry: not entry.clickable)]
    options += [("scroll down", swipe("up", size)), ("scroll up", swipe("down", size)), ("home screen", HOME)]
    label, action = max(options, key=lambda option: _overlap(option[0], goal))
    return action if _overlap(label, goal) >= _LEAST_OVERLAP else BACK


def _overlap(label: str, goal: str) -> float:
    """The words in common, times their share of the label's."""
    own = set() if label == UNNAMED else _stems(label)
    return len(own & _stems(goal)) ** 2 / max(len(own), 1)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:_STEM] for word in legible_words(text) if word not in _IDLE}


def _tap(entry: Element) -> Action:
    return Action("click", entry.box.centre)


def _answers(
    screenshots: Screenshots | None, cache: Path, is_instructed: bool, steps: list[Step]
) -> dict[str, ParsedAnswer]:
    """The steps share their screen."""
    given, name, size = steps[0].listed, steps[0].screenshot, steps[0].size
    entries = listing(given, screenshots.image(name), cache) if screenshots else controls(given, size)
    goals = {step.id: step.instruction if is_instructed and step.instruction else step.goal for step in steps}
    return {step: ParsedAnswer("", "", best_match(goal, entries, size)) for step, goal in goals.items()}
