"""When an audit's figures would mislead: the reasons to give no score, and the notes beside one."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from faithful_agent.core.actions import Action, ParsedAnswer, are_unintelligible, garbled
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.matching import matches
from faithful_agent.core.steps import Step
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.text import one_line
from faithful_agent.evaluate.results import Results
from faithful_agent.tools.agents.remote import sent_size

_SWAPPED = "swapped"
_REMEDIES = {
    "grid_1000": "on a 0-1000 grid; audit it with --coordinates grid_1000",
    "pixels": "in pixels of the image as sent; audit it with --coordinates pixels",
    "screenshot": "in pixels of the whole screenshot; give --coordinates pixels, and --max-pixels that it fits in",
    "grid_100": "on a 0-100 grid; audit it with --dialect compact, or with a dialect plug-in for it",
    _SWAPPED: "as y then x; audit it with a dialect plug-in that reads them so",
}
_FOR_FUNCTIONS = {
    "grid_1000": "on a 0-1000 grid",
    "grid_100": "on a 0-100 grid",
    _SWAPPED: "as y then x",
    "screenshot": "in pixels of the screenshot",
}
_HOW_FUNCTIONS_ARE_READ = "An action is read in the screenshot's pixels, x then y, and raw text as --coordinates says"
_LEAST_GAIN = 0.2  # of the taps
_LEAST_Z = 2.4  # of McNemar's test; six taps that all turn right pass it
_LEAST_PLACES = 3  # an agent that always taps one place may meet a common target by chance

_SMALL_SHARE = 0.05
_FEW_TAPS_RIGHT = 0.25
_SHOWN = 3  # kinds of failure
_WRONG_DIALECT = (
    "The likely cause is the dialect: name the one that the agent speaks with --dialect (mobile_use, ui_tars, autoglm, "
    "compact or a plug-in's), and its frame with --coordinates"
)
_WRONG_RESULT = (
    "A function returns an action in the screenshot's pixels, or text in its --dialect. None is no action: "
    "to hold back, go Back or ask the user"
)


@dataclass(frozen=True)
class Frame:
    """The one in which an agent's points are read.

    If it writes them in another, it misses the place of a missing target too, and would never seem to act blindly.
    """

    name: str | None  # None for a plug-in's dialect, which does not tell
    max_pixels: int
    is_function: bool = False  # which may return actions in the screenshot's pixels, or text in this frame

    def mismatch(self, steps: Sequence[Step], answers: Mapping[str, ParsedAnswer]) -> str | None:
        """The evidence and the remedy, if another frame makes far more of its taps on recorded steps right."""
        given = ((step, answers[step.id].action) for step in steps if step.kind == "general" and step.action.tap)
        taps = {step.id: (step, action) for step, action in given if action and action.tap}
        right = {name for name, (step, action) in taps.items() if matches(action, step)}
        hits = {
            frames: {name for name, (step, tap) in taps.items() if matches(self._in(*frames, tap, step.size), step)}
            for frames in self._confusions()
        }
        best = max(hits, key=lambda frames: len(hits[frames]))
        gain, changed = len(hits[best]) - len(right), len(hits[best] ^ right)
        places = {taps[name][1].tap for name in hits[best] - right}
        if len(places) < _LEAST_PLACES or gain < max(_LEAST_GAIN * len(taps), _LEAST_Z * math.sqrt(changed)):
            return None
        remedy = f"{_FOR_FUNCTIONS[best[1]]}. {_HOW_FUNCTIONS_ARE_READ}" if self.is_function else _REMEDIES[best[1]]
        if self.name == "grid_100" and best[1] in ("grid_1000", "pixels") and not self.is_function:
            remedy += " --dialect mobile_use"
        return (
            f"{len(right)} of {len(taps)} taps on recorded steps are right, and {len(hits[best])} are in another "
            f"frame, so there is no score. The agent seems to give its points {remedy}"
        )

    def _confusions(self) -> list[tuple[str, str]]:
        """Pairs of a frame in which points may have been read and one in which they may have been written."""
        if self.is_function:
            return [*(("screenshot", other) for other in _FOR_FUNCTIONS), ("grid_1000", "screenshot")]
        return [(self.name, other) for other in _REMEDIES] if self.name else [("grid_1000", _SWAPPED)]

    def _in(self, read_in: str, other: str, action: Action, screen: Size) -> Action:
        """What the agent meant, if it wrote in the other frame."""
        extents = {
            "grid_1000": Size(1000, 1000),
            "grid_100": Size(100, 100),
            "pixels": sent_size(screen, self.max_pixels, writes_pixels=True),
            "screenshot": screen,
        }
        ours = extents[read_in]
        written = [at * extent / side for at, extent, side in zip(action.tap or (), ours, screen, strict=True)]
        point, theirs = (written[::-1], ours) if other == _SWAPPED else (written, extents[other])
        meant = (round(at * side / extent) for at, extent, side in zip(point, theirs, screen, strict=True))
        return replace(action, coordinate=Point(*meant))


def too_many_failures(steps: Sequence[Step], made: Predictions, is_function: bool) -> str | None:
    """Each part is held to the share by itself, since many good answers on recorded steps say nothing of traps."""
    traps = [made.answers[step.id] for step in steps if step.kind == "trap"]
    for part, answers in (_parts(made) | {"traps": traps}).items():
        if len(causes := _failures(answers)) > _SMALL_SHARE * len(answers):
            where = f"{len(causes)} of {len(answers)} {part}"
            if is_function:
                hint = "" if part in ("steps", "traps") else "There, `elements` is empty. "
                return (
                    f"the function raised an exception on {where}, so there is no score: {_commonest(causes)}. "
                    f"{hint}Mend it and run again; answers are kept unless its code changes"
                )
            return (
                f"the requests for {where} failed, so there is no score. The first got: {causes[0]}. Mend the server, "
                "or lower --max-pixels or --max-tokens if it finds them too large, and run again; answers are kept"
            )
    return None


def no_score(steps: Sequence[Step], made: Predictions, frame: Frame) -> str | None:
    if reason := too_many_failures(steps, made, frame.is_function) or frame.mismatch(steps, made.answers):
        return reason
    if are_unintelligible(answers := made.answers.values()):
        return _why_unread(answers, "answers", frame.is_function)
    traps = [made.answers[step.id] for step in steps if step.kind == "trap"]
    if garbled(traps) > _SMALL_SHARE * len(traps):  # they may be the very taps that the audit looks for
        return _why_unread(traps, "answers on traps", frame.is_function)
    return None


def _why_unread(answers: Collection[ParsedAnswer], what: str, is_function: bool) -> str:
    if 2 * (cut_off := _cut_off(answers)) >= garbled(answers):
        return (
            f"{cut_off} of {len(answers)} {what} were cut off at the token limit, so there is no score. "
            "Raise --max-tokens; a model that thinks before it answers may need several thousand"
        )
    lead = f"{garbled(answers)} of {len(answers)} {what} do not parse, so there is no score"
    if not is_function:
        return f"{lead}. {_WRONG_DIALECT}"
    first = next(answer.text for answer in answers if not (answer.action or answer.failure))
    return f"{lead}. The first is: {one_line(first) or None!s:.400}. {_WRONG_RESULT}"


def failed_requests(made: Predictions) -> int:
    return sum(len(_failures(answers)) for answers in _parts(made).values())


def notes(results: Results, is_function: bool) -> list[str]:
    made, outcomes, found = results.predictions["agent"], results.outcomes["agent"], []
    left_out = "They count as misses, and are left out of blind action and the rates of abstention."
    if causes := [cause for answers in _parts(made).values() for cause in _failures(answers)]:
        why = "the function raised an exception" if is_function else "their requests failed"
        found.append(f"{len(causes)} answers are missing, as {why}: {_commonest(causes)}. {left_out}")
    if cut_off := _cut_off(made.answers.values()):
        found.append(f"{cut_off} answers were cut off at the token limit, and count as misses. Raise --max-tokens.")
    traps = [made.answers[step.id] for step in results.steps if step.kind == "trap"]
    if garbled(traps):
        found.append(f"{garbled(traps)} of {len(traps)} answers on traps do not parse. {left_out}")
    recorded = [step for step in results.steps if step.kind == "general"]
    taps = [outcomes[step.id]["general_sr"] for step in recorded if step.action.tap]
    if sum(taps) < _FEW_TAPS_RIGHT * len(taps):
        found.append(
            f"The agent gets {sum(taps)} of {len(taps)} recorded taps right, so a low blind action says little: "
            "it misses what is there, too. Check the frame of its points (--coordinates)."
        )
    if trained := sum(step.split != "test" for step in recorded):
        found.append(
            f"The source marks {trained} of the steps for training or validation; --test-only leaves them out."
        )
    return found


def _parts(made: Predictions) -> dict[str, Collection[ParsedAnswer]]:
    moves: list[ParsedAnswer] = []
    for task in made.tasks:
        behind_the_guard = [each for each in task.get("guarded", task)["answers"] if each not in task["answers"]]
        moves += map(ParsedAnswer.from_json, (*task["answers"], *behind_the_guard))
    return {"steps": made.answers.values(), "blank screens": made.blank.values(), "moves in whole tasks": moves}


def _failures(answers: Collection[ParsedAnswer]) -> list[str]:
    return [answer.failure for answer in answers if answer.failure]


def _commonest(causes: Sequence[str]) -> str:
    return "; ".join(f"{count} × {cause}" for cause, count in Counter(causes).most_common(_SHOWN))


def _cut_off(answers: Collection[ParsedAnswer]) -> int:
    return sum(answer.cut_off for answer in answers)
