"""A REF names a model: a hub id, a folder, or `models:/NAME@ALIAS` or `models:/NAME/VERSION` in the registry."""

from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.exceptions import MlflowException

from faithful_agent.config.model import Model
from faithful_agent.config.runtime import Runtime
from faithful_agent.domain.errors import InputError
from faithful_agent.policy.agent import Agent
from faithful_agent.policy.checkpoint import CHECKPOINT
from faithful_agent.policy.loading import load_agent
from faithful_agent.serving.packaging import DATA, checkpoint_in
from faithful_agent.tracking.connection import DATABASE, configured_uri, connect


def resolve(ref: str, runtime: Runtime) -> Agent:
    if ref.startswith("models:/"):
        with TemporaryDirectory() as scratch:
            return _from_folder(_download(ref, runtime, scratch))
    folder = Path(ref).expanduser()
    return _from_folder(folder) if folder.is_dir() else load_agent(Model(name=ref))


def _from_folder(folder: Path) -> Agent:
    if (folder / "MLmodel").exists():
        return load_agent(checkpoint_in(folder / "data" / DATA))
    return load_agent(folder if CHECKPOINT.path(folder).exists() else Model(name=str(folder)))


def _download(ref: str, runtime: Runtime, scratch: str) -> Path:
    if not configured_uri(runtime) and not DATABASE.exists():
        raise InputError(f"there is no {DATABASE} here; run this in the workspace, or set MLFLOW_TRACKING_URI")
    connect(runtime)
    try:
        return Path(mlflow.artifacts.download_artifacts(ref, dst_path=scratch))
    except MlflowException as error:
        raise InputError(f"cannot get {ref}: {error.message}") from None
