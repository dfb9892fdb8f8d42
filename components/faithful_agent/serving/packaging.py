"""A checkpoint as an MLflow model: the weights as they were evaluated, this library's code, and a signature."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError
from faithful_agent.core.plugins import REGISTERED, Plugin, PluginKind
from faithful_agent.core.store.formats import Format
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.engine.base_model import local_folder
from faithful_agent.engine.checkpoint import BUNDLED_BASE, base_of, is_whole, settings_of

REGISTERED_MODEL = Format("model", version=1)
DATA = "agent"
_CHECKPOINT, _PLUGINS = "checkpoint", "plugins"

_TIMEOUT, _MLFLOWS_SECONDS = "MLFLOW_HTTP_REQUEST_TIMEOUT", 120
_STORED_BYTES_PER_SECOND = 5e6  # by a slow server

_NEEDED = ("lazy-loader", "mlflow", "peft", "pillow", "pydantic", "rapidfuzz", "torch", "torchvision", "transformers")
_SIGNATURE = ModelSignature(
    Schema(
        [
            ColSpec("binary", "screenshot"),
            ColSpec("string", "goal"),
            ColSpec(AnyType(), "history", required=False),  # type: ignore[no-untyped-call]
            ColSpec("string", "instruction", required=False),
            ColSpec("boolean", "can_open", required=False),
            ColSpec(AnyType(), "elements", required=False),  # type: ignore[no-untyped-call]
        ]
    ),
    Schema([ColSpec("string", "thought"), ColSpec("string", "action"), ColSpec("string", "text")]),
)


@contextmanager
def packaged(checkpoint: Path) -> Iterator[dict[str, Any]]:
    """The arguments for `mlflow.pyfunc.log_model`. Nothing is pickled."""
    with TemporaryDirectory() as scratch:
        data = Path(scratch, DATA)
        shutil.copytree(checkpoint, data / _CHECKPOINT)
        if not is_whole(checkpoint) and (base := local_folder(base_of(checkpoint))):
            shutil.copytree(base, data / _CHECKPOINT / BUNDLED_BASE, ignore=shutil.ignore_patterns(".*"))
        settings, needed = settings_of(checkpoint), set(_NEEDED)
        if settings.reads_text:
            needed.update(("onnxruntime", "rapidocr"))
        if plugin := carry(settings.dialect, data / _PLUGINS):
            parts = plugin["module"].split(".")  # importing a module imports the packages above it
            needed.update(*(code_fingerprint(".".join(parts[: at + 1]))["libraries"] for at in range(len(parts))))
        REGISTERED_MODEL.write(data, plugin=plugin)
        with _time_to_store(data):
            yield {
                "loader_module": "faithful_agent.serving.pyfunc",
                "data_path": str(data),
                "code_paths": [str(Path(__file__).parents[1])],
                "signature": _SIGNATURE,
                "pip_requirements": [f"{name}=={version(name).partition('+')[0]}" for name in sorted(needed)],
            }


@contextmanager
def _time_to_store(folder: Path) -> Iterator[None]:
    """An MLflow server stores a whole upload before it replies, so the wait grows with the largest file."""
    if _TIMEOUT in os.environ:
        yield
        return
    largest = max(file.stat().st_size for file in folder.rglob("*"))
    os.environ[_TIMEOUT] = str(_MLFLOWS_SECONDS + int(largest / _STORED_BYTES_PER_SECOND))
    try:
        yield
    finally:
        del os.environ[_TIMEOUT]


@contextmanager
def checkpoint_in(data: Path) -> Iterator[Path]:
    """Load it inside the block, where its dialect is known."""
    with using(REGISTERED_MODEL.read(data).get("plugin"), data / _PLUGINS):
        yield data / _CHECKPOINT


def carry(dialect: str, folder: Path) -> dict[str, str] | None:
    """Copy a dialect's file or whole package into the folder, and say what `using` will need. Ours need no carrying.

    So a registered model is asked as it was trained, wherever it goes.
    """
    module = plugins.module_of("dialect", dialect)
    if plugins.is_ours(module):
        return None
    package = plugins.package_of(module)
    folder.mkdir()
    if package.is_dir():
        shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    else:
        shutil.copyfile(package, folder / package.name)
    return {"dialect": dialect, "module": module, "path": package.name}


@contextmanager
def using(carried: Mapping[str, str] | None, folder: Path) -> Iterator[None]:
    """Inside, the carried copy stands in for whatever has its names here, which may have been edited since."""
    if not carried:
        yield
        return
    top = carried["module"].partition(".")[0]

    def take_modules() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == top}

    def take_plugins() -> dict[tuple[PluginKind, str], Plugin]:
        keys = [key for key, plugin in REGISTERED.items() if plugin.module.partition(".")[0] == top]
        return {key: REGISTERED.pop(key) for key in {*keys, ("dialect", carried["dialect"])} & REGISTERED.keys()}

    plugins.load()  # or what is installed would register later, beside the copy
    modules, registered = take_modules(), take_plugins()
    try:
        try:
            plugins.execute(top, folder / carried["path"])
            import_module(carried["module"])
        except Exception as error:
            raise InputError(
                f"the model's own dialect {carried['dialect']!r} does not load ({type(error).__name__}: {error}); "
                "install the model's requirements"
            ) from None
        yield
    finally:
        take_plugins()
        REGISTERED.update(registered)
        if modules:
            take_modules()
            sys.modules.update(modules)
