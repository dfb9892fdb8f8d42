"""The stack's files in docker/. Three hold variables, passwords among them, so only their owner can read them.

`.env` is Compose's, and `worker.env` the worker's own; what the user writes in them stays. `host.env` follows from
them, for a shell on the host.
"""

import hashlib
import json
import os
import secrets
import shlex
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values, set_key
from huggingface_hub import constants as hub

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import Params
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.runners import docker

STACK, WORKER, HOST = (paths.DOCKER / name for name in (".env", "worker.env", "host.env"))
MOUNTS = paths.DOCKER / "compose.mounts.json"
_COMPOSE_FILES = (paths.DOCKER / "compose.yaml", MOUNTS, paths.DOCKER / "compose.override.yaml")
_OWN_S3 = "http://s3:8333"


def write_settings(params: Params) -> dict[str, str]:
    """Bring the files up to date. Returns Compose's variables."""
    socket = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    if not socket.is_socket():
        raise InputError(
            "the stack mounts the workspace, so it needs the Docker engine of this host; unset DOCKER_HOST"
        )
    _write_mounts(params)
    once = {
        "COMPOSE_PROJECT_NAME": f"faithful-agent-{hashlib.sha256(bytes(Path.cwd())).hexdigest()[:8]}",
        "PREFECT_PORT": "4200",
        "MLFLOW_PORT": "5000",
        "S3_PORT": "8333",
        **{
            name: secrets.token_hex(16)
            for name in ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")
        },
    }
    always = {
        "FAITHFUL_AGENT_IMAGE": params.runtime.docker.image,
        "COMPOSE_FILE": os.pathsep.join(file.name for file in _COMPOSE_FILES if file.exists()),
        "WORKSPACE": str(Path.cwd()),
        "MODEL_CACHE": str(Path(hub.HF_HUB_CACHE).resolve()),
        "HOST_USER": f"{os.getuid()}:{os.getgid()}",
        "DOCKER_SOCKET": str(socket),
        "DOCKER_GROUP": str(socket.stat().st_gid),
    }
    stack = once | _read(STACK) | always
    _write(STACK, stack)
    keys = {"AWS_ACCESS_KEY_ID": stack["S3_ACCESS_KEY"], "AWS_SECRET_ACCESS_KEY": stack["S3_SECRET_KEY"]}
    if not WORKER.exists():
        _write(WORKER, keys | {"AWS_ENDPOINT_URL": _OWN_S3, "AWS_EC2_METADATA_DISABLED": "true"})

    host = {
        "PREFECT_API_URL": f"{address(stack, 'PREFECT')}/api",
        "PREFECT_API_AUTH_STRING": f"admin:{stack['PREFECT_PASSWORD']}",
        "MLFLOW_TRACKING_URI": address(stack, "MLFLOW"),
        # MLflow would send a client to its store directly, by a name that only containers know.
        "MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD": "false",
        "MLFLOW_ENABLE_PROXY_MULTIPART_UPLOAD": "false",
    }
    for name, value in _read(WORKER).items():  # so that `check` tries the worker's keys
        if name.startswith("AWS_"):
            host[name] = address(stack, "S3") if value == _OWN_S3 else value
    HOST.touch(mode=0o600)
    HOST.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in host.items()))
    return stack


def address(stack: Mapping[str, str], service: str) -> str:
    return f"http://127.0.0.1:{stack[f'{service}_PORT']}"


def _write_mounts(params: Params) -> None:
    """The worker sees what a stage's container will."""
    volumes = [
        {"type": "bind", "source": mount["Source"], "target": mount["Target"], "read_only": mount["ReadOnly"]}
        for mount in docker.mounts(params)
        if Path(mount["Source"]).exists()
    ]
    home = docker.home()
    environment = {"HOME": home, **plugins.for_containers()}
    worker = {"volumes": volumes, "tmpfs": [f"{home}:exec,mode=1777"], "environment": environment}
    MOUNTS.write_text(json.dumps({"services": {"worker": worker}}, indent=2).replace("$", "$$"))


def _read(file: Path) -> dict[str, str]:
    return {name: value for name, value in dotenv_values(file, encoding="utf-8-sig").items() if value}


def _write(file: Path, variables: Mapping[str, str]) -> None:
    file.touch()
    file.chmod(0o600)
    file.write_text(file.read_text(encoding="utf-8-sig"), encoding="utf-8")  # Compose takes no BOM or CRLF
    stored = _read(file)
    for name, value in variables.items():
        if stored.get(name) != value:
            set_key(file, name, value, quote_mode="auto")
