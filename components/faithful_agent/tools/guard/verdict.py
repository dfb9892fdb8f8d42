"""The guard's verdict on one answer. It keeps no state: all that it knows of a task is in the question's history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, Literal, get_args

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.agent import Answer, Observation, Question, answer_of, parsed, question_of
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import InputError
from faithful_agent.core.ocr import read_text
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Element
from faithful_agent.tools.guard.evidence import look_for
from faithful_agent.tools.guard.names import target_name
from faithful_agent.tools.guard.repeats import Trail

OnStop = Literal["back", "ask"]
Outcome = Literal["confirmed", "unchecked", "no_tap", "absent", "elsewhere", "repeat", "loop"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_STOPS = ("absent", "elsewhere", "repeat", "loop")
_GIVE_UP = Action("terminate", status="failure")


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    answer: ParsedAnswer  # to act on: the agent's own, unless the guard stops it

    @property
    def stops(self) -> bool:
        return self.outcome in _STOPS


def judge(
    question: Question,
    answer: ParsedAnswer,
    *,
    elements: Sequence[Element] = (),
    on_stop: OnStop = "back",
    cache: Path | None = None,
) -> Verdict:
    """Repeats and loops show only in the question's earlier screens."""
    action, trail = answer.action, Trail(question)
    if action is None:
        return Verdict("no_tap", "the answer has no action", answer)
    outcome, reason = _repeated(action, trail) or _aimed(action, answer.thought, question, elements, cache)
    if outcome not in _STOPS:
        return Verdict(outcome, reason, answer)
    thought = f"The guard withheld {action}: {reason}."
    if on_stop == "ask":
        instead = Action("ask_user", text=f"{thought} How should I go on?")
    elif outcome == "loop" or trail.times_here(BACK):
        instead, thought = _GIVE_UP, f"{thought} Going back has not helped, so it gives up."
    else:
        instead = BACK
    # The agent's text would tell later prompts that the withheld action was taken.
    return Verdict(outcome, reason, ParsedAnswer("", thought, instead))


def _repeated(action: Action, trail: Trail) -> tuple[Outcome, str] | None:
    if action.status or (since := trail.futile_since(action)) is None:
        return None
    if trail.is_unchanged_since(since):
        return "repeat", "it was tried on this screen and changed nothing"
    return "loop", "it was tried on this screen and only led back here"


def _aimed(
    action: Action, thought: str, question: Question, elements: Sequence[Element], cache: Path | None
) -> tuple[Outcome, str]:
    if action.tap is None:
        return "no_tap", "the action is no tap"
    if (name := target_name(thought, question)) is None:
        return "unchecked", "no label is named for this tap"
    image = question.image()
    return look_for(name, action.tap, image, read_text(image, cache), elements)


# The guard as an agent around another.


class Guard:
    """An agent that passes on another's answer, unless the screen or the history shows that it is blind or futile.

    `agent` returns an `Answer`, an action, None, or text in `dialect`. In place of an action that it stops, the guard
    goes Back, or with `on_stop="ask"` asks the user, and its thought says why. It sees repeats and loops only in the
    screenshots of `Observation.history`, so one guard serves any number of tasks and threads. `cache_dir` keeps what
    OCR has read. With `coordinates="pixels"`, the points in raw text are pixels of the screenshot, and on no grid.
    """

    def __init__(
        self,
        agent: Callable[[Observation], Answer | Mapping[str, Any] | str | None],
        *,
        on_stop: OnStop = "back",
        dialect: str = "mobile_use",
        coordinates: Literal["pixels"] | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> None:
        if not callable(agent):
            raise InputError(f"an agent is a callable, such as load_agent(REF), and not {agent!r:.60}")
        if on_stop not in get_args(OnStop):
            raise InputError(f"on_stop is {' or '.join(map(repr, get_args(OnStop)))}, and not {on_stop!r:.60}")
        self._agent, self._on_stop = agent, on_stop
        self._dialect: Dialect = configured("dialect", dialect)
        self._in_pixels = self._dialect.in_pixels if coordinates == "pixels" else None
        if coordinates and not self._in_pixels:
            raise InputError("coordinates is 'pixels' or None, and for the dialects mobile_use, ui_tars and autoglm")
        self._cache = Path(cache_dir).expanduser() if cache_dir else None
        self._counts: dict[str, int] = dict.fromkeys(OUTCOMES, 0)
        self._counting = Lock()

    def __call__(self, observation: Observation) -> Answer:
        question = question_of(observation)
        if len(question.elements) < len(observation.elements):
            raise InputError('each element is written as {"box": [left, top, right, bottom], "text": "OK"}')
        dialect = self._in_pixels(question.size) if self._in_pixels else self._dialect
        given = parsed(self._agent(observation), dialect, question.size)
        verdict = judge(question, given, elements=question.elements, on_stop=self._on_stop, cache=self._cache)
        with self._counting:
            self._counts[verdict.outcome] += 1
        return answer_of(verdict.answer)

    @property
    def counts(self) -> dict[str, int]:
        """How many answers have had each outcome so far."""
        with self._counting:
            return dict(self._counts)
