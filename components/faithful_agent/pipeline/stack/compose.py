"""Building the image, and starting and stopping the services of docker/compose.yaml."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3

from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.outages import wait_out
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import Docker
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.template import PACKAGE, PACKAGE_FILES, WORKSPACE_FILES, copy_template
from faithful_agent.data.buckets import s3
from faithful_agent.pipeline.runners.docker import engine
from faithful_agent.pipeline.stack import settings

_BUCKETS = ("episodes", "dvc", "mlflow")


def up(params: Params) -> str:
    """Start what is not running, and register the deployment. Returns where to go next."""
    engine()
    stack = settings.write_settings(params)
    try:
        _compose(stack, "up", "--detach")
    except TransientError:
        _wait_until_healthy(stack["COMPOSE_PROJECT_NAME"])  # a service's own last words say more than Compose does
        raise
    _wait_until_healthy(stack["COMPOSE_PROJECT_NAME"])
    _make_buckets(stack, params.runtime.outage_seconds)
    _compose(stack, "exec", "-T", "worker", "prefect", "--no-prompt", "deploy", "--all")
    return (
        f"  Prefect   {settings.address(stack, 'PREFECT')}   (admin:PREFECT_PASSWORD, which is in {settings.STACK})\n"
        f"  MLflow    {settings.address(stack, 'MLFLOW')}\n"
        f"  S3        {settings.address(stack, 'S3')}   (buckets: {', '.join(_BUCKETS)})\n\n"
        f"`source {settings.HOST}` points this shell at them."
    )


def down(params: Params) -> None:
    """The volumes stay."""
    if not settings.STACK.exists():
        raise InputError("this workspace has no stack; `faithful-agent stack up` starts one")
    _compose(settings.write_settings(params), "down")


def compose_command() -> list[str]:
    has_docker = shutil.which("docker")
    if has_docker and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    if shutil.which("docker-compose"):
        return ["docker-compose"]
    raise InputError("Docker Compose is not installed, and the stack needs it")


def _compose(stack: Mapping[str, str], *arguments: str) -> None:
    # Compose lets the shell's variables win over .env, and a stray POSTGRES_PASSWORD must not.
    environment = {**os.environ, **stack}
    if subprocess.call([*compose_command(), *arguments], cwd=paths.DOCKER, env=environment):
        raise TransientError(
            f"Compose failed; its output above says why. Ports are set in {settings.STACK}, and "
            f"`docker compose logs` in {paths.DOCKER}/ shows a service's own words"
        )


def _wait_until_healthy(project: str) -> None:
    """Each health check gives up by itself, which ends the wait."""
    client = engine()
    while True:
        containers = client.containers.list(all=True, filters={"label": f"com.docker.compose.project={project}"})
        starting = [each for each in containers if each.health in ("starting", "unhealthy")]
        for each in starting:
            if each.health == "unhealthy" or each.attrs["RestartCount"] > 2:
                raise TransientError(f"{each.name} did not start:\n{each.logs(tail=10).decode(errors='replace')}")
        if not starting:
            return
        time.sleep(1)


def _make_buckets(stack: Mapping[str, str], seconds: float) -> None:
    session = boto3.Session(stack["S3_ACCESS_KEY"], stack["S3_SECRET_KEY"], region_name="us-east-1")
    client = session.client("s3", endpoint_url=settings.address(stack, "S3"))

    def make() -> None:
        for name in set(_BUCKETS) - {bucket["Name"] for bucket in client.list_buckets()["Buckets"]}:
            client.create_bucket(Bucket=name)

    wait_out(make, "the stack's S3", s3.is_outage, seconds)


def build_image(settings: Docker) -> None:
    """From the package that is installed here, so that worker and stages run the same code."""
    engine()
    dockerfile = paths.DOCKER / "Dockerfile"
    if not shutil.which("docker") or not dockerfile.exists():
        raise InputError(f"building the image takes the `docker` command and {dockerfile}")
    base = ["--build-arg", f"BASE_IMAGE={settings.base_image}"] if settings.base_image else []
    with TemporaryDirectory() as context:
        copy_template([*WORKSPACE_FILES, *PACKAGE_FILES], Path(context))
        left_out = shutil.ignore_patterns("__pycache__", "template")
        shutil.copytree(PACKAGE, Path(context, "components", PACKAGE.name), ignore=left_out)
        options = ["--file", str(dockerfile), "--tag", settings.image, "--network", settings.network, *base]
        if subprocess.call(["docker", "build", *options, context]):
            raise TransientError("the image did not build; Docker's output above says why")
