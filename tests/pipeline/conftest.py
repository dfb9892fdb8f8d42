import pytest

from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.serving.connection import DATABASE, connect


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    """A database to copy, since MLflow's migrations take seconds."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
        connect(Runtime())
    return folder / DATABASE
