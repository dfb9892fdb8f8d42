"""The code that a stage runs: our modules that it imports, at any depth, and the libraries that those import."""

import ast
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions, version
from importlib.util import resolve_name
from pathlib import Path

from faithful_agent.core import plugins
from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.store.files import digest

_PACKAGE = "faithful_agent"
_ROOT = Path(__file__).parents[3]

# These change what is shown or how fast it goes, and no result. `params` only gathers the sections, and a stage that
# reads one imports its module.
_IGNORED = {
    f"{_PACKAGE}.core.{name}"
    for name in (
        *("errors", "outages", "parallel", "plugins", "progress"),
        *("settings.params", "settings.runtime", "workspace.locks", "workspace.paths"),
    )
}
# A folder beside the module, which it reads.
_TEMPLATES = {f"{_PACKAGE}.evaluate.report.pages": "templates", f"{_PACKAGE}.data.web.page": "scripts"}
# Import name -> the distributions whose upgrade could change a result.
_LIBRARIES = {
    "PIL": ("pillow",),
    "defusedxml": ("defusedxml",),
    "google": ("protobuf",),
    "mlflow": ("mlflow",),
    "numpy": ("numpy",),
    "onnxruntime": ("onnxruntime",),
    "peft": ("peft",),
    "pyarrow": ("pyarrow",),
    "rapidfuzz": ("rapidfuzz",),
    "rapidocr": ("rapidocr",),
    "torch": ("torch",),
    "transformers": ("transformers", "tokenizers", "torchvision"),
}
# The module that defines each public name.
_PUBLIC = {
    f"{_PACKAGE}.{alias.name}": f"{_PACKAGE}.{line.module}"
    for line in ast.parse((_ROOT / _PACKAGE / "__init__.pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
_distributions = cache(packages_distributions)


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: frozenset[str]


def code_fingerprint(entry: str, *used: Mapping[PluginKind, Iterable[str]]) -> dict[str, dict[str, str]]:
    """`used` names plug-ins, which no import leads to."""
    modules: dict[str, str] = {}
    libraries: set[str] = set()
    waiting = [entry, *(plugins.module_of(kind, name) for each in used for kind in each for name in each[kind])]
    outside = {top: plugins.package_of(top) for name in waiting if (top := name.partition(".")[0]) != _PACKAGE}
    packages = {**outside, _PACKAGE: _ROOT / _PACKAGE}
    seen = set(_IGNORED)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        if top not in packages:
            libraries.update(_LIBRARIES.get(top, ()))
        elif path := _file(name, packages[top]):
            module = _parse(path.read_bytes())
            modules[name] = module.digest
            parent = name if path.name == "__init__.py" else name.rpartition(".")[0]
            imports = [resolve_name(each, parent) for each in module.imports if parent or each[0] != "."]
            waiting += imports
            if top in outside:
                waiting += [_PUBLIC[each] for each in imports if each in _PUBLIC]
                for library in {each.partition(".")[0] for each in imports} - packages.keys():
                    libraries.update(_distributions().get(library, ()))
            if name in _TEMPLATES:
                modules[f"{name}/{_TEMPLATES[name]}"] = digest(path.with_name(_TEMPLATES[name]))[:16]
    return {"modules": dict(sorted(modules.items())), "libraries": {name: version(name) for name in sorted(libraries)}}


def _shape(node: object) -> object:
    """The tree in a form that is the same under each Python, as `ast.dump` and `ast.unparse` are not."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "f", [part for part in map(_shape, node.values) if part != ""]
    if isinstance(node, ast.AST):
        fields = [(name, _shape(part)) for name, part in ast.iter_fields(node) if part not in ([], None)]
        return type(node).__name__, fields
    return [_shape(part) for part in node] if isinstance(node, list) else node


def _file(name: str, package: Path) -> Path | None:
    """Our own `__init__` files hold nothing that a stage runs."""
    if package.is_file():
        return None if "." in name else package
    place = package.joinpath(*name.split(".")[1:])
    candidates = [place.with_suffix(".py"), *([] if plugins.is_ours(name) else [place / "__init__.py"])]
    return next(filter(Path.is_file, candidates), None)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """`ast.walk` would also visit each expression, which takes longer than all else in a run with nothing to do."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, block, ()):
            yield from _statements(inner)


@cache
def _parse(source: str | bytes) -> _Module:
    """The hash leaves out comments, docstrings and layout: rewording one must not cost a training."""
    tree = ast.parse(source)
    imports: set[str] = set()
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            imports.update(
                [origin, *(f"{origin}.{alias.name}" if node.module else origin + alias.name for alias in node.names)]
            )
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    if _PACKAGE in imports:  # as in `faithful_agent.guae(...)`
        attributes = {f"{_PACKAGE}.{node.attr}" for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        imports |= attributes & _PUBLIC.keys()
    return _Module(hashlib.sha256(ascii(_shape(tree)).encode()).hexdigest()[:16], frozenset(imports))
