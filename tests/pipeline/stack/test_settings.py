import json
import re
import socket
import tomllib

import pytest
from dotenv import dotenv_values

from faithful_agent.core.settings.params import Params, validate_params
from faithful_agent.core.workspace.template import PACKAGE_FILES, WORKSPACE_FILES
from faithful_agent.pipeline.stack.settings import HOST, MOUNTS, STACK, WORKER, write_settings
from tests.builders import ROOT


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", "unix://engine")
    (tmp_path / "docker").mkdir()
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind("engine")


def test_passwords_are_made_once_and_only_their_owner_can_read_them(workspace):
    first = write_settings(Params())
    assert write_settings(Params()) == first == dotenv_values(STACK)
    assert {file.stat().st_mode & 0o777 for file in (STACK, WORKER, HOST)} == {0o600}
    STACK.unlink()
    assert write_settings(Params())["POSTGRES_PASSWORD"] != first["POSTGRES_PASSWORD"]


def test_a_users_own_lines_stay_as_windows_saved_them_too(workspace):
    STACK.write_bytes("\ufeffMLFLOW_PORT=5001\r\n# mine\r\nS3_IMAGE = other".encode())
    stack = write_settings(Params())
    assert (stack["MLFLOW_PORT"], stack["S3_IMAGE"], "# mine\n" in STACK.read_text()) == ("5001", "other", True)
    assert dotenv_values(HOST)["MLFLOW_TRACKING_URI"] == "http://127.0.0.1:5001"


def test_the_worker_sees_folders_outside_the_workspace_and_a_shell_gets_its_keys(workspace, tmp_path_factory):
    cache, logs = tmp_path_factory.mktemp("cache"), tmp_path_factory.mktemp("logs")
    WORKER.write_text("AWS_ACCESS_KEY_ID=mine\n")
    write_settings(validate_params({"ingest": {"sources": [str(logs)]}, "runtime": {"cache_dir": str(cache)}}))
    volumes = json.loads(MOUNTS.read_text())["services"]["worker"]["volumes"]
    assert {(str(cache), False), (str(logs), True)} < {(each["target"], each["read_only"]) for each in volumes}
    assert (dotenv_values(HOST)["AWS_ACCESS_KEY_ID"], dotenv_values(HOST).get("AWS_ENDPOINT_URL")) == ("mine", None)


def test_the_wheel_and_the_image_carry_the_same_files():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    image = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(wheel["force-include"]) == set(image) - {"components"} == {*WORKSPACE_FILES, *PACKAGE_FILES}
