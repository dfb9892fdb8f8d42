"""A REF names a model: a hub id, a folder, or `models:/NAME@ALIAS` or `models:/NAME/VERSION` in the registry."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.exceptions import MlflowException

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.engine.checkpoint import CHECKPOINT
from faithful_agent.serving.connection import connect, is_outage, patiently
from faithful_agent.serving.contract import CONTRACT
from faithful_agent.serving.packaging import DATA, checkpoint_in


@contextmanager
def resolved(ref: str, runtime: Runtime) -> Iterator[Model | Path]:
    """A base model's settings, or a checkpoint that lasts as long as the block."""
    if ref.startswith("models:/"):
        connect(runtime, create=False)
        with TemporaryDirectory() as scratch, _in_folder(patiently(lambda: _download(ref, scratch), runtime)) as found:
            yield found
    elif (folder := Path(ref).expanduser()).is_dir():
        with _in_folder(folder) as found:
            yield found
    else:
        yield Model(name=ref)


def _in_folder(folder: Path) -> AbstractContextManager[Model | Path]:
    if (folder / "MLmodel").exists():
        return checkpoint_in(folder / "data" / DATA)
    if CONTRACT.path(folder).exists():
        raise InputError(f"{folder} is an export, made for other servers; name the version or checkpoint behind it")
    return nullcontext(folder if CHECKPOINT.path(folder).exists() else Model(name=str(folder)))


def _download(ref: str, scratch: str) -> Path:
    try:
        return Path(mlflow.artifacts.download_artifacts(ref, dst_path=scratch))
    except MlflowException as error:
        if is_outage(error) and "Not a proper models:/ URI" not in error.message:
            raise
        raise InputError(f"cannot get {ref}: {error.message}") from None
