"""An agent that is a Python function of the user's."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Observation, Question, observation_of, parsed
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import InputError
from faithful_agent.core.store.files import digest
from faithful_agent.core.text import storable

_EXAMPLE = "such as my_agent:act for the function `act` in my_agent.py"


@dataclass(frozen=True)
class FunctionAgent:
    function: Callable[[Observation], object]
    source: Path | None  # the file of the module that was named
    version: str | None  # the hashes of its code when it was imported
    dialect: Dialect  # in which raw text is read
    writes_pixels: bool

    @classmethod
    def named(cls, name: str, dialect: Dialect, writes_pixels: bool) -> Self:
        """`name` is module:function. The current folder is importable."""
        module, _, attribute = name.partition(":")
        module = module.removesuffix(".py")
        if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
            raise InputError(f"--agent {name!r}: give module:function, {_EXAMPLE}")
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        try:
            function = pkgutil.resolve_name(f"{module}:{attribute}")
        except (Exception, SystemExit) as error:
            raise InputError(f"--agent {name} cannot be imported from {here}: {_told(error, None)}") from None
        if not callable(function) or inspect.isclass(function) or inspect.iscoroutinefunction(function):
            raise InputError(
                f"--agent {name} must be a plain function of one Observation; "
                "write one around a class or an async function (with asyncio.run)"
            )
        source = _file_of(sys.modules[module])
        code = filter(None, {source, _file_of(inspect.getmodule(function)), *_imported_from(Path(here))})
        return cls(function, source, "+".join(sorted(map(digest, code))) or None, dialect, writes_pixels)

    def answer(self, question: Question) -> ParsedAnswer:
        """An exception is this one answer's failure. That includes `sys.exit`, which would pass for our success."""
        seen, in_pixels = observation_of(question), self.writes_pixels and self.dialect.in_pixels
        try:
            result = self.function(seen)
        except (Exception, SystemExit) as error:
            return ParsedAnswer("", "", None, failure=_told(error, self.source))
        return parsed(result, in_pixels(question.size) if in_pixels else self.dialect, question.size)


def _file_of(module: object) -> Path | None:
    file = inspect.getattr_static(module, "__file__", None)  # a lazy module would load on an ordinary look
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


def _imported_from(folder: Path) -> list[Path]:
    """The user's own modules, without those of an environment that lies there too."""
    files = filter(None, map(_file_of, list(sys.modules.values())))
    return [file for file in files if file.is_relative_to(folder) and not file.is_relative_to(sys.prefix)]


def _told(error: BaseException, source: Path | None) -> str:
    """The exception and where it was raised: the last place in `source`, or else the last of all."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if frame.filename != pkgutil.__file__]
    frames = [frame for frame in frames if Path(frame.filename) == source] or frames
    place = "".join(f" ({Path(f.filename).name}, line {f.lineno})" for f in frames[-1:] if f.filename[0] != "<")
    return storable(f"{type(error).__name__}: {error!s:.300}{place}")
