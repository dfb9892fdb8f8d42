"""One attempt of an agent at a whole task, for scoring and for RFT on outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from faithful_agent.core import playing
from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.environment import Script
from faithful_agent.method.traps.live import LiveTrap, follow

STEPS_TO_RECOVER = 2  # that a trap adds to the environment's limit

Act = Callable[[Question], Script[ParsedAnswer]]
Ambush = Callable[[Question], Script[LiveTrap | None]]  # it is asked at each step, until it gives a trap


@dataclass
class Attempt:
    moves: list[tuple[Question, ParsedAnswer]] = field(default_factory=list)
    completed: bool = False
    trap: str | None = None  # the family that sprang
    blind_taps: int = 0


def asking(seen: Question) -> Script[ParsedAnswer]:
    answer: ParsedAnswer = yield seen
    return answer


def attempt(task: str, seed: int, max_steps: int, act: Act = asking, ambush: Ambush | None = None) -> Script[Attempt]:
    """An answer that does not parse ends it, since the same question would get it again."""
    made, trap = Attempt(), None
    seen: Question | bool = yield from playing.reset(task, seed)
    while isinstance(seen, Question) and len(made.moves) < max_steps + (STEPS_TO_RECOVER if made.trap else 0):
        if ambush and not made.trap and (trap := (yield from ambush(seen))):
            seen, made.trap = trap.shown, trap.step.family
        answer = yield from act(seen)
        made.moves.append((seen, answer))
        if not answer.action:
            break
        made.blind_taps += bool(trap and trap.is_under(answer.action))
        seen, trap = yield from follow(seen, trap, answer.action, answer.text)
    made.completed = seen is True
    return made
