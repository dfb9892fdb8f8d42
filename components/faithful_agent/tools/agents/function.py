"""An agent that is a Python function of the user's."""

import inspect
import os
import pkgutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Observation, Question, observation_of, parsed
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import NO_WORD, InputError, redacted
from faithful_agent.core.store.files import digest
from faithful_agent.core.text import storable

_EXAMPLE = "such as my_agent:act for the function `act` in my_agent.py"
_HANGS_IN_A_ROW = 3  # then it is the function, and not the questions


class _Hang(BaseException):
    """No `except Exception` in a loop of retries swallows it."""


@dataclass
class FunctionAgent:
    function: Callable[[Observation], object]
    source: Path | None  # the file of the module that was named
    version: str | None  # the hashes of its code when it was imported
    dialect: Dialect  # in which raw text is read
    writes_pixels: bool
    seconds: float  # for one answer
    _hangs: int = _HANGS_IN_A_ROW - 1  # one that has never answered gets no second try

    @classmethod
    def named(cls, name: str, dialect: Dialect, writes_pixels: bool, seconds: float) -> Self:
        """`name` is module:function. The current folder is importable."""
        module, _, attribute = name.partition(":")
        module = module.removesuffix(".py")
        if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
            raise InputError(f"--agent {name!r}: give module:function, {_EXAMPLE}")
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        function, error = _attempt(partial(pkgutil.resolve_name, f"{module}:{attribute}"))
        if error:
            raise InputError(f"--agent {name} cannot be imported from {here}: {_told(error, None)}")
        if not callable(function) or inspect.isclass(function) or inspect.iscoroutinefunction(function):
            raise InputError(
                f"--agent {name} must be a plain function of one Observation; "
                "write one around a class or an async function (with asyncio.run)"
            )
        source = _file_of(sys.modules[module])
        code = filter(None, {source, _file_of(inspect.getmodule(function)), *own_modules()})
        return cls(function, source, "+".join(sorted(map(digest, code))) or None, dialect, writes_pixels, seconds)

    def answer(self, question: Question) -> ParsedAnswer:
        """An exception or a hang is this one answer's failure."""
        seen, in_pixels = observation_of(question), self.writes_pixels and self.dialect.in_pixels
        result, error = _attempt(partial(_within, self.seconds, partial(self.function, seen)))
        self._hangs = self._hangs + 1 if isinstance(error, _Hang) else 0
        if error:
            failure = _told(error, self.source)
            if self._hangs >= _HANGS_IN_A_ROW:
                raise InputError(f"the function hangs: {failure}. Mend it, or raise --timeout")
            return ParsedAnswer("", "", None, failure=failure)
        given = parsed(result, in_pixels(question.size) if in_pixels else self.dialect, question.size)
        keys = {name: value for name, value in os.environ.items() if len(value) >= NO_WORD}
        text, thought, target = (redacted(said, keys) for said in (given.text, given.thought, given.target))
        return replace(given, text=text, thought=thought, target=target)


def own_modules() -> list[Path]:
    """Those imported so far from the current folder, without those of an environment that lies there too."""
    files, here = filter(None, map(_file_of, list(sys.modules.values()))), Path.cwd()
    return [file for file in files if file.is_relative_to(here) and not file.is_relative_to(sys.prefix)]


def _attempt(work: Callable[[], object]) -> tuple[object, BaseException | None]:
    """The result or the error of the user's code. Its `sys.exit` is an error, and Ctrl-C and SIGTERM are not.

    The command's handler of SIGTERM makes way for `SIG_IGN`, which shows even if the user's code swallows the exit.
    """
    handler = signal.getsignal(signal.SIGTERM)
    try:
        return work(), None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return None, error
    finally:
        if handler != signal.SIG_IGN and signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
            sys.exit(128 + signal.SIGTERM)


def _within(seconds: float, work: Callable[[], object]) -> object:
    """Only the main thread can be interrupted. On any other, work that hangs is left behind."""
    hang = _Hang(f"no answer within {seconds:g} s")
    if threading.current_thread() is not threading.main_thread():
        outcome: Future[object] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        if not wait([outcome], seconds).done:
            raise hang
        return outcome.result()

    def interrupt(*_: object) -> None:
        raise hang

    handler = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def _file_of(module: object) -> Path | None:
    file = inspect.getattr_static(module, "__file__", None)  # a lazy module would load on an ordinary look
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


def _told(error: BaseException, source: Path | None) -> str:
    """The exception and where it was raised: the last place in `source`, or else the last of all."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename not in (__file__, pkgutil.__file__)]
    frames = [frame for frame in frames if Path(frame.filename) == source] or frames
    place = "".join(f" ({Path(f.filename).name}, line {f.lineno})" for f in frames[-1:] if f.filename[0] != "<")
    said = str(error) if isinstance(error, _Hang) else f"{type(error).__name__}: {error}"
    return f"{redacted(storable(said), os.environ):.300}{place}"
