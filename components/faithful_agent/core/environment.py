"""An environment plug-in, and running tasks in it so that its faults are never the agent's.

A task is a script: a generator that yields each `Call` of the environment and each `Question` for the agent. So many
advance together, the agent answers in batches, and a script that meets a fault simply starts again.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, Protocol, Self, TypeVar, get_args

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Observation, Question
from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.plugins import is_ours, module_of, register
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import EnvironmentChoice
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Split

MOST_LOST_SHARE = 0.1  # of the tasks by which a model is judged, since the lost ones may be the telling ones
_TRIES = 3  # of one script
_MOST_LOST = 5  # different scripts in a row; then it is the environment that is down
_SECONDS_TO_CLOSE = 10


class Environment(Protocol):
    """Making one must be cheap and connect to nothing. It may also have:

    - `held_out`, the tasks that no training sees;
    - `solve()`, which returns the right action in the present state, or a list with the one to teach first;
    - `close()`, which after a hang is called from another thread than all else;
    - `max_steps`, `instances` (how many may be open at once) and `timeout_seconds` (of a call).
    """

    @property
    def tasks(self) -> Sequence[str]: ...

    def reset(self, task: str, seed: int) -> Observation: ...

    def step(self, action: dict[str, Any]) -> Observation | bool:
        """The next screen or, once the task is over, whether it succeeded."""


Written = TypeVar("Written", bound=Callable[..., Environment])
Result = TypeVar("Result")


def register_environment(written: Written) -> Written:
    """Make a class with `tasks`, `reset` and `step` an environment, under its name in lower case."""
    if missing := [name for name in ("reset", "step") if not hasattr(written, name)]:
        raise InputError(f"the environment {written.__name__} needs a method {missing[0]!r}")
    register("environment", written.__name__.lower(), written, lambda **settings: partial(written, **settings))
    return written


class FaultError(Exception):
    """The environment hung, crashed or showed a damaged screen."""


@dataclass(frozen=True)
class Lost:
    """In the place of the result of a script that met a fault at every try."""

    cause: str


@dataclass(frozen=True)
class Call:
    method: str
    arguments: tuple[object, ...] = ()


Script = Generator[Call | Question, Any, Result]
Ask = Callable[[Mapping[int, Question]], Sequence[ParsedAnswer]]  # the questions are keyed by their script's place


class _Instance:
    """On a thread of its own, since drivers are bound to one. A pool's thread that hangs would block the exit."""

    def __init__(self, make: Callable[[], Environment]) -> None:
        self._make = make
        self._made: Any = None
        self._calls: SimpleQueue[tuple[Call, Future[Any]]] = SimpleQueue()
        self._latest: Future[Any] | None = None
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, call: Call) -> Future[Any]:
        self._latest = Future()
        self._calls.put((call, self._latest))
        return self._latest

    def close(self) -> None:
        is_stuck = self._latest and not self._latest.done()
        closed = self.submit(Call("close"))
        if is_stuck:
            closed = _Instance(lambda: self._made).submit(Call("close"))
        wait([closed], _SECONDS_TO_CLOSE)

    def _serve(self) -> None:
        while True:
            call, future = self._calls.get()
            try:
                self._made = self._make() if self._made is None else self._made
                future.set_result(getattr(self._made, call.method)(*call.arguments))
            except BaseException as error:  # `sys.exit` too
                future.set_exception(error)
            if call.method == "close":
                return


@dataclass
class _Running(Generic[Result]):
    place: int
    script: Script[Result]
    tries: int = 1
    wants: Call | Question | None = None


class World:
    """An environment's open instances. Leaving its `with` closes them."""

    def __init__(self, choice: EnvironmentChoice) -> None:
        self.name = choice.type
        self._make = configured("environment", self.name, {self.name: choice.settings})
        try:
            own = self._make()
            tasks, self.held_out = list(own.tasks), list(getattr(own, "held_out", ()))
        except Exception as error:
            raise InputError(f"the environment {self.name} cannot be made: {_cause(error)}") from None
        self.trained = [task for task in tasks if task not in self.held_out]
        self.has_solver = hasattr(own, "solve")
        self.max_steps: int = getattr(own, "max_steps", 20)
        self._most_open: int = getattr(own, "instances", 1)
        self._seconds: float = getattr(own, "timeout_seconds", 120)
        are_names = not isinstance(own.tasks, str) and all(isinstance(task, str) for task in tasks)
        if not (are_names and self.trained and set(self.held_out) <= set(tasks)):
            raise InputError(f"the environment {self.name} must list names in `tasks`, and only some in `held_out`")
        if not all(
            isinstance(each, int | float) and each > 0 for each in (self.max_steps, self._most_open, self._seconds)
        ):
            raise InputError(
                f"the environment {self.name} needs positive `max_steps`, `instances` and `timeout_seconds`"
            )
        self._open: dict[int, _Instance] = {}  # by seat
        self._lost_in_a_row: set[object] = set()  # a group of attempts is one script, which one bad seed loses whole

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def tasks(self, split: Split, count: int, *names: object, held_out: bool = False) -> list[tuple[str, int]]:
        """So many tasks, in turn, each with a seed of the split. Other `names` give other seeds."""
        listed = self.held_out if held_out else self.trained
        turns = (divmod(at, len(listed)) for at in range(count))
        return [(listed[which], seed_of(split, listed[which], number, *names)) for number, which in turns]

    def run(self, scripts: Sequence[Callable[[], Script[Result]]], ask: Ask | None = None) -> Iterator[Result | Lost]:
        """Each script's result, in order."""
        waiting, given = deque(range(len(scripts))), 0
        seats: dict[int, _Running[Result]] = {}
        results: dict[int, Result | Lost] = {}

        def advance(seat: int, reply: Callable[[], object]) -> None:
            running = seats[seat]
            try:
                running.wants = running.script.send(reply())
            except StopIteration as end:
                results[seats.pop(seat).place] = end.value
                self._lost_in_a_row.clear()
            except FaultError as fault:
                self._open.pop(seat).close()
                if running.tries == _TRIES:
                    results[seats.pop(seat).place] = self._lost(scripts[running.place], str(fault))
                    return
                say(f"The environment {self.name} failed ({fault}), so the task starts again.")
                seats[seat] = _Running(running.place, scripts[running.place](), running.tries + 1)
                advance(seat, lambda: None)

        while waiting or seats:
            for seat in range(int(self._most_open)):
                while waiting and seat not in seats:
                    seats[seat] = _Running(place := waiting.popleft(), scripts[place]())
                    advance(seat, lambda: None)
            if calls := {seat: each.wants for seat, each in seats.items() if isinstance(each.wants, Call)}:
                futures = {seat: self._instance(seat).submit(call) for seat, call in calls.items()}
                wait(futures.values(), self._seconds)
                for seat, future in futures.items():
                    advance(seat, partial(self._reply, calls[seat], future))
            elif asked := {seat: each.wants for seat, each in seats.items() if isinstance(each.wants, Question)}:
                assert ask
                answers = ask({seats[seat].place: question for seat, question in asked.items()})
                for seat, answer in zip(asked, answers, strict=True):
                    advance(seat, partial(lambda given: given, answer))
            while given in results:
                yield results.pop(given)
                given += 1

    def _instance(self, seat: int) -> _Instance:
        if seat not in self._open:
            self._open[seat] = _Instance(self._make)
        return self._open[seat]

    def _reply(self, call: Call, future: Future[Any]) -> object:
        if not future.done():
            raise FaultError(f"{call.method} took over {self._seconds:g} s")
        # Ours tell what to install. Another's may come from `read_elements`, on a hierarchy that was cut off.
        if isinstance(error := future.exception(), InputError) and is_ours(module_of("environment", self.name)):
            raise error
        if error:
            raise FaultError(f"{call.method} raised {_cause(error)}")
        return future.result()

    def _lost(self, script: object, cause: str) -> Lost:
        self._lost_in_a_row.add(script)
        if len(self._lost_in_a_row) >= _MOST_LOST:
            raise TransientError(f"the environment {self.name} failed {_MOST_LOST} tasks in a row: {cause}")
        say(f"warning: the environment {self.name} failed a task {_TRIES} times, so that is left out: {cause}")
        return Lost(cause)


def seed_of(split: Split, *names: object) -> int:
    """No two splits share one. It fits a signed 32-bit integer."""
    return 3 * int(draw("environment", *names) * 2**29) + get_args(Split).index(split)


def _cause(error: BaseException) -> str:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return redacted(text, os.environ)[:300]
