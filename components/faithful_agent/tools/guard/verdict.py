"""The guard's verdict on one answer. It keeps no state: all that it knows of a task is in the question's history."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, Literal, get_args

from PIL import Image

from faithful_agent.core.actions import BACK, WAIT, Action, ParsedAnswer
from faithful_agent.core.agent import Answer, Observation, Question, answer_of, parsed, question_of
from faithful_agent.core.aims import Aim, aim_of, aim_of_goal, aim_of_target, without_refusals
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.drawing import STILL, has_changed, has_changed_near
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.section import configured
from faithful_agent.core.syntax import plain_thought
from faithful_agent.tools.guard.evidence import Said, look_at
from faithful_agent.tools.guard.repeats import Trail
from faithful_agent.tools.guard.spot import Spot

OnStop = Literal["back", "ask", "retry", "log"]
Outcome = Literal[
    "confirmed", "unchecked", "no_tap", "absent", "elsewhere", "blank", "off_screen", "stale", "repeat", "loop"
]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_PASSES = ("confirmed", "unchecked", "no_tap")
_GIVE_UP = Action("terminate", status="failure")
_MOST_WAITS = 2  # in place of one action
_LONGEST_READ = 2000  # characters of an answer, from its end
_CALL = re.compile(r"<tool_call>.*|\{.*\}|\b\w+\(\w+=.*\)", re.DOTALL)
_ACTION_LINE = re.compile(r"^Action:(.*)", re.MULTILINE)
_ANY_PLACE = Size(10**6, 10**6)

_log = logging.getLogger("faithful_agent.guard")


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    answer: ParsedAnswer  # to act on: the agent's own, unless the guard stops it

    @property
    def stops(self) -> bool:
        return self.outcome not in _PASSES


def judge(
    question: Question,
    answer: ParsedAnswer,
    *,
    on_stop: OnStop = "back",
    cache: Path | None = None,
) -> Verdict:
    """Repeats and loops show only in the question's earlier screens."""
    action, trail = answer.action, Trail(question)
    outcome: Outcome
    if action is None:
        outcome, reason = "no_tap", "the answer has no action"
    elif action.is_off(question.size):
        outcome, reason = "off_screen", f"it is off the {question.size.width}x{question.size.height} screenshot"
    elif (since := trail.futile_since(action)) is None:
        spot = action.tap and Spot(action.tap, question.image(), question.elements, cache)
        outcome, reason = look_at(spot, _said(question, answer)) if spot else ("no_tap", "the action is no tap")
    elif trail.is_unchanged_since(since):
        outcome, reason = "repeat", "it was tried on this screen and changed nothing"
    else:
        outcome, reason = "loop", "it was tried on this screen and only led back here"
    return _ruled(Verdict(outcome, reason, answer), trail, on_stop)


def guarding(cache: Path | None) -> Callable[[Question, ParsedAnswer], ParsedAnswer]:
    """The guard, as the review of an agent's answers in whole tasks. `cache` keeps what OCR reads."""
    return lambda question, given: judge(question, given, cache=cache).answer


def has_moved(action: Action, before: Image.Image, after: Image.Image) -> bool:
    """Whether an action that was chosen on one screenshot would meet something else on the other."""
    if action.tap:
        return has_changed_near(action.tap, before, after)
    if action.kind == "type" or action.button == "Enter":
        return has_changed(before, after, STILL)
    return action.coordinate is not None and before.size != after.size


def _said(question: Question, answer: ParsedAnswer) -> Said:
    """The agent's own word comes first. A goal can name this step's target only until something has been tapped."""
    if target := answer.target.strip()[:_LONGEST_READ]:
        return Said(target, aim_of_target(target))
    raw = _CALL.sub("", answer.text[-4 * _LONGEST_READ :])
    # A strict parser keeps the `Action:` sentence out of the thought.
    parts = [answer.thought, *(line for line in _ACTION_LINE.findall(raw) if line.strip() not in answer.thought)]
    own = plain_thought("\n".join(parts) if answer.thought.strip() else raw)[-_LONGEST_READ:]
    instruction = (question.instruction or "")[-_LONGEST_READ:]
    text = "\n".join([question.goal[-_LONGEST_READ:], instruction, without_refusals(own)])
    aims = list(filter(None, [aim_of(own), aim_of(instruction)]))
    if aim := next((aim for aim in aims if aim.is_described), None):
        return Said(text, aim)
    if not any(action.tap for action in question.history) and (aim := aim_of_goal(question.goal)):
        return Said(text, aim, is_goal=aim.certainty != "sure")
    return Said(text, Aim(""))


def _ruled(verdict: Verdict, trail: Trail, on_stop: OnStop) -> Verdict:
    """With what is done in place of a stopped action. Back may lose work, so it needs a fault in the screen itself."""
    if not verdict.stops or on_stop == "log":
        return verdict
    thought = f"The guard withheld {verdict.answer.action or 'the action'}: {verdict.reason}."
    if verdict.outcome == "stale":
        instead = WAIT
    elif on_stop == "ask":
        instead = Action("ask_user", text=f"{thought} How should I go on?")
    elif verdict.outcome == "off_screen":
        instead = WAIT if len(trail.times_here(WAIT)) < _MOST_WAITS else _GIVE_UP
    elif verdict.outcome == "loop" or trail.times_here(BACK):
        instead, thought = _GIVE_UP, f"{thought} Going back has not helped, so it gives up."
    else:
        instead = BACK
    # The agent's text would tell later prompts that the withheld action was taken.
    return replace(verdict, answer=ParsedAnswer("", thought, instead))


def _moves_by_itself(action: Action, question: Question) -> bool:
    """Whether the place has differed at every look while the guard waited, as a video does."""
    if [each.kind for each in question.history[-_MOST_WAITS:]] != ["wait"] * _MOST_WAITS:
        return False
    earlier = [each.screen.image() for each in question.earlier[-_MOST_WAITS:] if each.screen]
    return all(has_moved(action, *pair) for pair in pairwise([*earlier, question.image()]))


class Guard:
    """An agent that passes on another's answer, unless the screen or the history shows that it is blind or futile.

    `agent` returns an `Answer`, an action, None, or text in `dialect`. In place of an action that it stops, the guard
    goes Back, and its thought says why. With `on_stop` it may instead "ask" the user, "retry" the agent once with the
    reason, or only "log" it. `look_again` takes a fresh screenshot, on which the tap's surroundings must be unchanged.

    It sees repeats and loops only in the screenshots of `Observation.history`, so one guard serves any number of tasks
    and threads. `cache_dir` keeps what OCR has read. With `coordinates="pixels"`, the points in raw text are pixels of
    the screenshot, and on no grid.
    """

    def __init__(
        self,
        agent: Callable[[Observation], Answer | Mapping[str, Any] | str | None],
        *,
        on_stop: OnStop = "back",
        look_again: Callable[[], bytes] | None = None,
        dialect: str = "mobile_use",
        coordinates: Literal["pixels"] | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> None:
        if not callable(agent):
            raise InputError(f"an agent is a callable, such as load_agent(REF), and not {agent!r:.60}")
        if on_stop not in get_args(OnStop):
            raise InputError(f"on_stop is one of {', '.join(map(repr, get_args(OnStop)))}, and not {on_stop!r:.60}")
        if look_again is not None and not callable(look_again):
            raise InputError(f"look_again is a function that takes a screenshot, and not {look_again!r:.60}")
        self._agent, self._on_stop, self._look_again = agent, on_stop, look_again
        self._dialect: Dialect = configured("dialect", dialect)
        self._in_pixels = self._dialect.in_pixels if coordinates == "pixels" else None
        if coordinates and not self._in_pixels:
            raise InputError("coordinates is 'pixels' or None, and for the dialects mobile_use, ui_tars and autoglm")
        self._cache = Path(cache_dir).expanduser() if cache_dir else None
        self._counts: dict[str, int] = dict.fromkeys(OUTCOMES, 0)
        self._counting = Lock()

    def __call__(self, observation: Observation) -> Answer:
        question = question_of(observation)
        verdict = self._ask(observation, question)
        if self._on_stop == "retry" and verdict.stops and verdict.outcome != "stale":
            # Every kind of agent reads the goal.
            told = f"{observation.goal} (Your last action was not taken: {verdict.reason}. Choose another.)"
            verdict = self._ask(replace(observation, goal=told), question)
        return answer_of(verdict.answer)

    @property
    def counts(self) -> dict[str, int]:
        """How many answers have had each outcome so far."""
        with self._counting:
            return dict(self._counts)

    def _ask(self, observation: Observation, question: Question) -> Verdict:
        result = self._agent(observation)
        dialect = self._in_pixels(question.size) if self._in_pixels else self._dialect
        given = parsed(result, dialect, question.size, may_be_off_screen=True)
        verdict = judge(question, given, on_stop=self._on_stop, cache=self._cache)
        if given.action is None and self._is_off_the_grid(result):
            reason = "its point is off the screen" + ("" if self._in_pixels else ", or in pixels and not on the grid")
            verdict = _ruled(Verdict("off_screen", reason, given), Trail(question), self._on_stop)
        elif given.action and verdict.outcome != "off_screen" and self._is_stale(given.action, question):
            reason = "the screen has changed there since the agent saw it"
            verdict = _ruled(Verdict("stale", reason, given), Trail(question), self._on_stop)
        with self._counting:
            self._counts[verdict.outcome] += 1
        if verdict.stops:
            level = logging.WARNING if self._on_stop == "log" else logging.INFO
            _log.log(
                level, "%s is %s: %s", given.action.name if given.action else "a tap", verdict.outcome, verdict.reason
            )
        return verdict

    def _is_off_the_grid(self, result: object) -> bool:
        """Whether raw text would hold an action on a larger screen."""
        unbounded = self._dialect.in_pixels
        return bool(isinstance(result, str) and unbounded and parsed(result, unbounded(_ANY_PLACE), _ANY_PLACE).action)

    def _is_stale(self, action: Action, question: Question) -> bool:
        if self._look_again is None or not (action.coordinate or action.kind == "type" or action.button == "Enter"):
            return False
        now = question_of(Observation(self._look_again(), question.goal)).image()
        return has_moved(action, question.image(), now) and not _moves_by_itself(action, question)
