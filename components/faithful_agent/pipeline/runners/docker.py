"""Run one command in a container of its own, with the host's files at their paths. It ends when this process does."""

import os
import sys
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from docker.client import from_env
from docker.errors import APIError, DockerException, ImageNotFound
from docker.types import DeviceRequest, Mount
from huggingface_hub import constants as hub
from huggingface_hub import get_token
from requests import RequestException

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.ingest import PathSource
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import Docker, Runtime
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.experiment import with_home_sources
from faithful_agent.data.listing import is_log, is_remote
from faithful_agent.engine.base_model import local_folder
from faithful_agent.pipeline.runners import lifeline
from faithful_agent.pipeline.runners.lifeline import GRACE_SECONDS

WORKSPACE_LABEL = "faithful-agent.workspace"
COMMAND_LABEL = "faithful-agent.command"

_KILLED = 137
_STACK_NETWORK = "FAITHFUL_AGENT_NETWORK"
_DRIVERS = (Path("/proc/driver/nvidia"), Path("/dev/dxg"))  # the second is WSL's
_PASSED_ON = ("AWS_", "FAITHFUL_AGENT_", "HF_", "MLFLOW_", "NCCL_", "OMP_", "PYTORCH_", "DO_NOT_TRACK", "DVC_EXP_NAME")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_NAMES_A_FILE = ("_FILE", "_BUNDLE", "_CERT_PATH")
_HOST_ONLY = ("HF_HOME", "HF_TOKEN_PATH", "FAITHFUL_AGENT_RUNNER")


def container_options(command: list[str], params: Params, gpu: bool) -> dict[str, Any]:
    """Arguments for the Docker SDK's `containers.create`."""
    settings, environment = params.runtime.docker, _environment(params.runtime)
    options: dict[str, Any] = {
        "command": command,
        "working_dir": str(Path.cwd()),
        "user": f"{os.getuid()}:{os.getgid()}",
        "group_add": [str(group) for group in os.getgroups()],
        "environment": environment,
        "mounts": mounts(params, _credentials(environment)),
        "tmpfs": {environment["HOME"]: "exec,mode=1777"},
        "network": os.environ.get(_STACK_NETWORK) or settings.network,
        "labels": {WORKSPACE_LABEL: str(Path.cwd()), COMMAND_LABEL: " ".join(command)},
        "init": True,
        "stdin_open": True,  # the lifeline
        "auto_remove": True,
    }
    if gpu:
        options |= {"shm_size": int(settings.shm_gb * 2**30), "ipc_mode": "host" if settings.host_ipc else "private"}
    if gpu and (request := _gpus(settings)):
        options["device_requests"] = [request]
        if settings.gpus == "auto":  # the container numbers the chosen cards anew
            environment.pop("CUDA_VISIBLE_DEVICES", None)
    else:
        environment["NVIDIA_VISIBLE_DEVICES"] = "void"  # a CUDA image asks for all, and some engines oblige
    return options


def home() -> str:
    """An empty home at the host's path lets `~` in params.yaml mean the same inside."""
    return "/home/agent" if Path.home() in (Path("/"), Path("/tmp"), Path.cwd()) else str(Path.home())


def _gpus(settings: Docker) -> DeviceRequest | None:
    gpus = _visible_gpus() if settings.gpus == "auto" else settings.gpus
    if gpus and isinstance(gpus, list):
        return DeviceRequest(device_ids=[str(gpu) for gpu in gpus], capabilities=[["gpu"]])
    return DeviceRequest(count=-1, capabilities=[["gpu"]]) if gpus == "all" else None


def _visible_gpus() -> str | list[str]:
    if not any(path.exists() for path in _DRIVERS):
        return "none"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return "all"
    return list(takewhile(lambda gpu: gpu not in ("", "-1"), visible.replace(" ", "").split(",")))


def _environment(runtime: Runtime) -> dict[str, str]:
    named = {*runtime.docker.environment, runtime.teacher.key_variable, *_CERTIFICATES}
    passed = {
        name: value
        for name, value in os.environ.items()
        if (name.startswith(_PASSED_ON) or name.lower() in _PROXIES or name in named) and name not in _HOST_ONLY
    }
    if token := get_token():
        passed["HF_TOKEN"] = token
    own = {"HOME": home(), "XDG_CACHE_HOME": "/tmp/cache", "HF_HUB_CACHE": _absolute(hub.HF_HUB_CACHE)}
    return passed | own | plugins.for_containers() | {lifeline.VARIABLE: "1"}


def mounts(params: Params, also: Iterable[Path] = ()) -> list[Mount]:
    written = [paths.HOME, params.runtime.cache, Path(hub.HF_HUB_CACHE)]
    for folder in written:
        folder.mkdir(parents=True, exist_ok=True)
    read = [
        *_local_sources(params),
        *filter(None, [local_folder(params.model)]),
        *map(Path, params.runtime.docker.mounts),
        *map(Path, params.plugins),
        *plugins.installed().values(),
        *also,
    ]
    found = {str(Path.cwd()): Mount(str(Path.cwd()), str(Path.cwd()), type="bind")}
    for path in (*written, *read):
        real = path.expanduser().resolve()
        for target in (str(real), _absolute(path)):  # they differ for a link
            if not Path(target).is_relative_to(Path.cwd()):
                found.setdefault(target, Mount(target, str(real), type="bind", read_only=path not in written))
    return list(found.values())


def _credentials(environment: dict[str, str]) -> list[Path]:
    if os.environ.get(_STACK_NETWORK):  # the stack's worker sees its image's files, which the engine cannot mount
        return []
    named = [Path(value) for name, value in environment.items() if name.endswith(_NAMES_A_FILE)]
    return [path for path in (Path.home() / ".aws", *named) if path.exists()]


def _local_sources(params: Params) -> list[Path]:
    """A file comes with its folder, where its screenshots are."""
    sources = [each for each in with_home_sources(params.ingest).sources if isinstance(each, PathSource)]
    found = [
        Path(path).expanduser() for each in sources for path in (each.path, *each.also_read) if not is_remote(path)
    ]
    return [path.parent if path.is_file() or is_log(path) else path for path in found]


def _absolute(path: Path | str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())


def engine() -> Any:
    try:
        return from_env(timeout=300)
    except DockerException as error:
        raise InputError(
            f"cannot reach the Docker engine ({error}). Start it, and join the `docker` group or set DOCKER_HOST; "
            "or do without containers by --runner local"
        ) from None


def run_in_container(command: list[str], params: Params, gpu: bool) -> int:
    """The command's exit code. Its output becomes ours."""
    client, name = engine(), params.runtime.docker.image
    options = container_options(command, params, gpu)
    try:
        image = client.images.get(name).id
        options["environment"]["FAITHFUL_AGENT_IMAGE_ID"] = image
        code = _attend(client.containers.create(image, **options))
    except ImageNotFound:
        raise InputError(
            f"there is no image {name!r}; build it with `faithful-agent stack build`, pull it, or correct "
            "runtime.docker.image"
        ) from None
    except APIError as error:
        raise _explained(str(error.explanation), options) from None
    except RequestException as error:
        raise TransientError(f"the Docker engine stopped answering: {error}") from None
    if code == _KILLED:
        raise TransientError("the container was killed, by someone or for want of memory")
    return code


def _attend(container: Any) -> int:
    try:
        with closing(container.attach_socket(params={"stdin": 1, "stream": 1})):
            output = threading.Thread(target=_relay, args=[container.attach(stream=True, demux=True)], daemon=True)
            output.start()
            container.start()
            code = int(container.wait()["StatusCode"])
            output.join()
        return code
    finally:
        with suppress(APIError, RequestException):  # it is gone already, as a rule
            container.stop(timeout=GRACE_SECONDS)
            container.remove(force=True)


def _relay(chunks: Iterable[tuple[bytes | None, bytes | None]]) -> None:
    for chunk in chunks:
        for stream, content in zip((sys.stdout, sys.stderr), chunk, strict=True):
            with suppress(BrokenPipeError):
                stream.buffer.write(content or b"")
                stream.buffer.flush()


def _explained(refusal: str, options: dict[str, Any]) -> Exception:
    words = refusal.lower()
    if "device_requests" in options and any(word in words for word in ("gpu", "nvidia", "device driver")):
        remedy = (
            "Docker cannot give this stage its GPUs. Install the NVIDIA driver and Container Toolkit, or set "
            "runtime.docker.gpus to other ids or to none"
        )
    elif "mount" in words:
        remedy = "a folder cannot be mounted. Check ingest.sources and runtime.docker.mounts against the Docker host"
    elif "network" in words:
        remedy = "the container's network does not exist. Check runtime.docker.network"
    elif "executable file not found" in words:
        remedy = "the image holds no faithful-agent. Build it with `faithful-agent stack build`"
    else:
        return TransientError(f"the Docker engine failed: {refusal}")
    return InputError(f"{remedy} ({refusal})")
