"""Which MLflow to use: MLFLOW_TRACKING_URI, else `runtime.tracking_uri`, else a SQLite file in the workspace."""

import logging
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import mlflow
import requests
from mlflow.exceptions import ERROR_CODE_TO_HTTP_STATUS, InvalidUrlException, MlflowException

from faithful_agent.core.errors import InputError, without_passwords
from faithful_agent.core.outages import wait_out
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import write_bytes
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive

T = TypeVar("T")

DATABASE = Path("mlflow.db")  # MLflow's own default, so a program started in the workspace needs no setting

_ENVIRONMENT = {
    # MLflow would repeat any request, also one that added a version and lost its reply. `patiently` retries instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def configured_uri(runtime: Runtime) -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or runtime.tracking_uri


def connect(runtime: Runtime, create: bool = True) -> mlflow.MlflowClient:
    """`create` allows a new, empty database, which is of no use to a reader."""
    if not create and not configured_uri(runtime) and not DATABASE.exists():
        raise InputError(f"there is no {DATABASE} here; run this in the workspace, or set MLFLOW_TRACKING_URI")
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if not configured_uri(runtime) and not DATABASE.exists():
        _create_database()
    mlflow.set_tracking_uri(configured_uri(runtime) or f"sqlite:///{DATABASE.absolute()}")
    if mlflow.get_registry_uri().startswith("databricks-uc"):  # said now, and not by `register` after days of training
        raise InputError(
            "Databricks' Unity Catalog refuses tags with `/` or `.` in their names, which a version needs; set "
            "MLFLOW_REGISTRY_URI to `databricks` for the workspace's own registry, or to another MLflow"
        )
    return patiently(mlflow.MlflowClient, runtime)


def _create_database() -> None:
    """Apart, so that a kill leaves no half-made one, and MLflow's migrations need not each wait for the disk."""
    from sqlalchemy import Engine, event

    def unsynced(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    with TemporaryDirectory() as scratch, exclusive(paths.LOCKS / DATABASE.name, f"the making of {DATABASE}"):
        if DATABASE.exists():
            return
        event.listen(Engine, "connect", unsynced)
        try:
            mlflow.MlflowClient(f"sqlite:///{scratch / DATABASE}")
        finally:
            event.remove(Engine, "connect", unsynced)
        write_bytes(DATABASE, (scratch / DATABASE).read_bytes())


def patiently(call: Callable[[], T], runtime: Runtime) -> T:
    """Make an idempotent call to MLflow, waiting out an outage. A refusal is the user's to fix."""
    try:
        return wait_out(call, f"MLflow at {mlflow.get_tracking_uri()}", is_outage, runtime.outage_seconds)
    except (MlflowException, requests.HTTPError) as error:
        cause = without_passwords(str(error))
        raise InputError(f"cannot use MLflow; check MLFLOW_TRACKING_URI and runtime.tracking_uri: {cause}") from None


def is_outage(error: Exception) -> bool:
    """Of the server, its database or its artifact store."""
    # Every stage imports this module, and few meet an error.
    from boto3.exceptions import S3UploadFailedError
    from sqlalchemy.exc import OperationalError

    from faithful_agent.data.buckets import s3

    if isinstance(error, MlflowException):
        status = ERROR_CODE_TO_HTTP_STATUS.get(error.error_code, 500)
        return (status >= 500 or status == 429) and not isinstance(error, InvalidUrlException)
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code >= 500 or error.response.status_code == 429
    if isinstance(error, S3UploadFailedError) and isinstance(error.__context__, Exception):
        return s3.is_outage(error.__context__)
    return isinstance(error, requests.RequestException | OperationalError) or s3.is_outage(error)


def or_none(call: Callable[[], T]) -> T | None:
    """What MLflow answers, or None where it has no such thing."""
    try:
        return call()
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
