"""Which MLflow to use: MLFLOW_TRACKING_URI, else `runtime.tracking_uri`, else a SQLite file in the workspace."""

import logging
import os
from pathlib import Path

import mlflow

from faithful_agent.config.runtime import Runtime

DATABASE = Path("mlflow.db")  # MLflow's own default, so a program started in the workspace needs no setting


def configured_uri(runtime: Runtime) -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or runtime.tracking_uri


def connect(runtime: Runtime) -> mlflow.MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    mlflow.set_tracking_uri(configured_uri(runtime) or f"sqlite:///{DATABASE.absolute()}")
    return mlflow.MlflowClient()
