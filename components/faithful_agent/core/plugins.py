"""Registering and finding plug-ins: ours by their place, others by an entry point or by `plugins:` in params.yaml."""

import json
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from faithful_agent.core.errors import InputError
from faithful_agent.core.workspace.paths import users_file

PluginKind = Literal["trap", "reward", "estimator", "reader", "dialect", "environment"]
_RESERVED = ("all", "continued_sft")  # a row of the report, and a preset that is no estimator

GROUP = "faithful_agent"
# For a container, whose image lacks the host's plug-ins: as JSON, where each entry point's package lies.
MOUNTED = "FAITHFUL_AGENT_PLUGINS"

# Each module of these packages registers the plug-in of its own name, and is imported only when that is needed.
_PACKAGES: dict[PluginKind, str] = {
    "trap": "method.traps.families",
    "reader": "data.readers",
    "dialect": "core.dialects",
    "environment": "data.environments",
}
# These modules register all of their kind, and are quick to import.
_MODULES: dict[PluginKind, str] = {"reward": "method.reward.terms", "estimator": "method.advantages"}
_files: dict[str, tuple[Path, bytes]] = {}  # by the name in `plugins:`, where each lay and what it held


@dataclass(frozen=True)
class Plugin:
    kind: PluginKind
    name: str
    source: Callable[..., Any]  # what its author wrote; the keyword-only parameters are its settings
    build: Callable[..., Any]  # from those settings to what the pipeline uses

    @property
    def module(self) -> str:
        return self.source.__module__


REGISTERED: dict[tuple[PluginKind, str], Plugin] = {}


def register(kind: PluginKind, name: str, source: Callable[..., Any], build: Callable[..., Any]) -> None:
    """A name is part of step ids, settings and metrics."""
    if not (name.isascii() and name.isidentifier() and name.islower()) or name in _RESERVED:
        raise InputError(f"the {kind} {name!r} needs another name, of small letters, digits and underscores")
    if taken := REGISTERED.get((kind, name)):
        raise InputError(f"the {kind} {name!r} is registered already, by {taken.module}; rename one of them")
    REGISTERED[kind, name] = Plugin(kind, name, source, build)


def load(files: Iterable[str] = ()) -> None:
    """Register what is installed, and these files of the workspace. Repeating it costs nothing."""
    _load_installed()
    for name in files:
        path, module = users_file(name).absolute(), "plugin_" + re.sub(r"\W", "_", name.removesuffix(".py"))
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"the plug-in {name} is no Python file here; correct `plugins:`")
        if _files.get(name) != (content := (path, path.read_bytes())):
            for key, plugin in list(REGISTERED.items()):
                if plugin.module == module or _file_of(plugin) == path.resolve():
                    del REGISTERED[key]
            with _registering(name, module):
                execute(module, path)
            _files[name] = content


def loaded_files() -> list[str]:
    return list(_files)


def installed() -> dict[str, Path]:
    """By each entry point's module, the folder or file of its top-level package."""
    found = _mounted()
    for point in entry_points(group=GROUP):
        if not find_spec(point.module.partition(".")[0]):
            raise InputError(f"the plug-in {point.name} names {point.module}, which is missing; install it again")
        found.setdefault(point.module, package_of(point.module))
    return found


def for_containers() -> dict[str, str]:
    """The variable by which a container finds the packages, once they are mounted at their paths."""
    found = {module: str(package) for module, package in installed().items()}
    return {MOUNTED: json.dumps(found)} if found else {}


def package_of(module: str) -> Path:
    spec = find_spec(module.partition(".")[0])
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])) if spec else "")


def names(kind: PluginKind) -> list[str]:
    _load_installed()
    return sorted({*_our_names(kind), *(name for each, name in REGISTERED if each == kind)})


def module_of(kind: PluginKind, name: str) -> str:
    """Without importing those of our packages."""
    if name not in (known := names(kind)):
        nearest = get_close_matches(name.lower(), known, n=1, cutoff=0.7)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}, or add its plug-in"
        raise InputError(f"unknown {kind} {name!r}; {hint}")
    return REGISTERED[kind, name].module if (kind, name) in REGISTERED else f"{GROUP}.{_PACKAGES[kind]}.{name}"


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == GROUP


def find(kind: PluginKind, name: str) -> Plugin:
    if (kind, name) not in REGISTERED:
        import_module(module_of(kind, name))
    return REGISTERED[kind, name]


def execute(module: str, path: Path) -> None:
    """Import a file or a package's folder under this name. Cached bytecode would miss an edit of the same second."""
    file = path / "__init__.py" if path.is_dir() else path
    if spec := spec_from_file_location(module, file, submodule_search_locations=[str(path)] if path.is_dir() else None):
        sys.modules[module] = loaded = module_from_spec(spec)
        exec(compile(file.read_bytes() if file.exists() else b"", file, "exec"), vars(loaded))


@contextmanager
def exits_refused() -> Iterator[None]:
    """`sys.exit` in someone else's code is an error, so that work which it cut short never passes for done.

    Our own exits, such as that on SIGTERM, go through, whatever code they interrupt.
    """
    try:
        yield
    except SystemExit as stop:
        frames = list(traceback.walk_tb(stop.__traceback__))
        foreign = list(takewhile(lambda each: not is_ours(each[0].f_globals.get("__name__", "")), reversed(frames)))
        is_unread = stop.code == 1 and isinstance(stop.__context__, BrokenPipeError)  # rich's exit, behind `| head`
        if is_unread or not foreign:
            raise
        frame, line = foreign[-1]
        raise InputError(
            f"{frame.f_code.co_filename}, line {line}: {frame.f_code.co_name} ended the program by "
            f"sys.exit({stop.code!r}); a plug-in must return its result, or raise an exception"
        ) from None


def _file_of(plugin: Plugin) -> Path:
    """Its author may have imported a workspace's file under its own name too."""
    return Path(getattr(sys.modules.get(plugin.module), "__file__", None) or "").resolve()


def _mounted() -> dict[str, Path]:
    return {module: Path(path) for module, path in json.loads(os.environ.get(MOUNTED, "{}")).items()}


@cache
def _our_names(kind: PluginKind) -> list[str]:
    if kind in _MODULES:
        import_module(module := f"{GROUP}.{_MODULES[kind]}")
        return [plugin.name for plugin in REGISTERED.values() if plugin.module == module]
    return [each.name for each in pkgutil.iter_modules(import_module(f"{GROUP}.{_PACKAGES[kind]}").__path__)]


@cache
def _load_installed() -> None:
    for module, package in sorted(installed().items()):
        with _registering(module, top := module.partition(".")[0]):
            if module in _mounted() and top not in sys.modules:
                execute(top, package)
            import_module(module)


@contextmanager
def _registering(title: str, package: str) -> Iterator[None]:
    """A plug-in that fails leaves nothing registered."""

    def its_own() -> list[tuple[PluginKind, str]]:
        return [key for key, plugin in REGISTERED.items() if plugin.module.partition(".")[0] == package]

    try:
        yield
        if not its_own():
            raise InputError("it registers nothing; decorate its function, as with `register_trap`")
        for kind, name in its_own():
            if name in _our_names(kind):
                raise InputError(f"the {kind} {name!r} is one of ours; rename it")
    except (Exception, SystemExit) as error:
        for key in its_own():
            del REGISTERED[key]
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"the plug-in {title} cannot be used: {cause}") from None
