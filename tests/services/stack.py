"""The compose stack around one workspace, and the ways in which tests look at it and break it."""

import json
import os
import subprocess
from contextlib import contextmanager

import boto3
import httpx
import mlflow
from docker.client import from_env
from dotenv import dotenv_values
from ruamel.yaml import YAML

from faithful_agent.pipeline.runners.docker import COMMAND_LABEL, WORKSPACE_LABEL
from faithful_agent.pipeline.stack.compose import compose_command
from tests.example import install_example
from tests.services import images
from tests.smoke import NAME, OPEN_GATE, Workspace, eventually, free_port

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class Stack(Workspace):
    SERVICES = ("postgres", "s3", "mlflow", "prefect", "worker")

    def __init__(self, parent, base):
        super().__init__(parent)
        self.docker = from_env()
        self.watched = None  # the flow run last triggered
        self.image = f"{base}-agent"
        self.environment["HF_HUB_CACHE"] = str(parent / "model cache")
        mounts = [images.LIBRARIES] if images.BORROWS else []
        self.environment |= install_example(parent / "site")  # which no image has
        self.configure(
            model={"max_answer_tokens": 48},
            ingest={"sources": ["s3://episodes/logs"], "test_share": 0.3},
            perturb={"rates": {"occlusion": 0.6, "removal": 0.6, "goal_shift": 1, "dead_end": 0}},
            rft={"preset": "rloo"},
            register={"gate": OPEN_GATE},
            retrain={"retry_seconds": 5},
            runtime={"threads": 1, "docker": {"image": self.image, "base_image": base, "mounts": mounts}},
        )
        self.shipped = (self.folder / "params.yaml").read_text()
        YAML().dump(images.compose_override(), self.folder / "docker/compose.override.yaml")
        chosen = {f"{service}_PORT": free_port() for service in ("PREFECT", "MLFLOW", "S3")}
        chosen |= {"POSTGRES_IMAGE": base, "S3_IMAGE": base}
        (self.folder / "docker/.env").write_text("".join(f"{name}={value}\n" for name, value in chosen.items()))
        self.run("dvc", "remote", "add", "--default", "store", "s3://dvc")
        self.run("git", "commit", "--all", "--message", "Use the stack")

    def up(self, *options):
        self.run(NAME, "stack", "up", *options)
        self.connect()

    def connect(self):
        self.settings = dotenv_values(self.folder / "docker/.env")
        self.host = dotenv_values(self.folder / "docker/host.env")
        self.environment |= self.host
        self.host_user = f"{os.getuid()}:{os.getgid()}"
        self.mlflow = mlflow.MlflowClient(*[self.host["MLFLOW_TRACKING_URI"]] * 2)
        session = boto3.Session(self.host["AWS_ACCESS_KEY_ID"], self.host["AWS_SECRET_ACCESS_KEY"])
        self.s3 = session.client("s3", endpoint_url=self.host["AWS_ENDPOINT_URL"])
        self.idle_commands = self.worker_commands()
        self.deployment = self.prefect("GET", "/deployments/name/retrain/weekly")

    def remove(self):
        for container in self.stage_containers():
            container.remove(force=True)
        subprocess.run([*compose_command(), "down", "--volumes", "--timeout", "1"], cwd=self.folder / "docker")
        subprocess.run(["docker", "rmi", self.image], capture_output=True)

    def service(self, name):
        labels = [f"com.docker.compose.project={self.settings['COMPOSE_PROJECT_NAME']}"]
        (container,) = self.docker.containers.list(
            True, filters={"label": [*labels, f"com.docker.compose.service={name}"]}
        )
        return container

    @contextmanager
    def without(self, name):
        self.service(name).stop(timeout=0)
        try:
            yield
        finally:
            self.service(name).start()
            eventually(lambda: self.service(name).health == "healthy")

    def stage_containers(self, stage=None):
        labels = [f"{WORKSPACE_LABEL}={self.folder}", *([f"{COMMAND_LABEL}={NAME} stage {stage}"] if stage else [])]
        return self.docker.containers.list(True, filters={"label": labels}, ignore_removed=True)

    def at_work(self, stage):
        """The stage's container, once it has opened its run in MLflow."""

        def opened():
            assert not self.watched or self.state(self.watched)["type"] not in ENDED, self.log(self.watched)
            containers = self.stage_containers(stage)
            running = [run for run in self.stage_runs(stage) if run.info.status == "RUNNING"] if containers else []
            is_logging = any((self.folder / ".state/mlflow-backlog" / run.info.run_id).exists() for run in running)
            return is_logging and containers[0]

        return eventually(opened, pause=0.5)

    def stage_runs(self, stage):
        """Oldest first."""
        experiment = self.mlflow.get_experiment_by_name(NAME)
        return self.mlflow.search_runs([experiment.experiment_id], f"tags.stage = '{stage}'")[::-1]

    def aliases(self):
        return {alias: int(version) for alias, version in self.mlflow.get_registered_model(NAME).aliases.items()}

    def versions(self):
        return sorted(int(version.version) for version in self.mlflow.search_model_versions())

    def download(self, address, folder):
        return self.run("mlflow", "artifacts", "download", "-u", address, "-d", folder).stdout.strip()

    def worker_commands(self):
        """Less the health check, which comes and goes."""
        return {row[-1] for row in self.service("worker").top()["Processes"] if "urlopen" not in row[-1]}

    def prefect(self, method, path, body=None):
        auth = tuple(self.host["PREFECT_API_AUTH_STRING"].split(":"))
        reply = httpx.request(method, self.host["PREFECT_API_URL"] + path, json=body, auth=auth, timeout=60)
        reply.raise_for_status()
        return json.loads(reply.content or "null")

    def trigger(self, **parameters):
        path = f"/deployments/{self.deployment['id']}/create_flow_run"
        self.watched = self.prefect("POST", path, {"parameters": parameters})["id"]
        return self.watched

    def fired_by_schedule(self):
        """The weekly schedule, hurried on until it has fired once."""
        (schedule,) = self.deployment["schedules"]
        assert (schedule["active"], schedule["schedule"]["cron"]) == (True, "0 2 * * 1")
        path = f"/deployments/{self.deployment['id']}/schedules/{schedule['id']}"
        self.prefect("PATCH", path, {"schedule": {"cron": "* * * * *"}})
        started = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
        (run,) = eventually(lambda: self.prefect("POST", "/flow_runs/filter", started), pause=1)
        self.prefect("PATCH", path, {"active": False})
        assert run["auto_scheduled"]
        self.watched = run["id"]
        return self.watched

    def events(self, run):
        found = self.prefect("POST", "/events/filter", {"filter": {"resource": {"id": [f"prefect.flow-run.{run}"]}}})
        return [event["event"] for event in found["events"]]

    def state(self, run):
        return self.prefect("GET", f"/flow_runs/{run}")["state"]

    def ending(self, run, expected):
        """The run's last message."""
        state = eventually(lambda: (state := self.state(run))["type"] in ENDED and state, seconds=900, pause=2)
        assert state["name"] == expected, self.log(run)
        return state["message"]

    def tasks(self, run, until):
        """By name, once the task `until` and all others have ended. They reach the server a little late."""

        def ask():
            found = self.prefect("POST", "/task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})
            by_name = {task["name"]: task for task in found}
            return until in by_name and all(task["state_type"] in ENDED for task in found) and by_name

        return eventually(ask, seconds=120, pause=2)

    def wait_for_a_task(self, run):
        eventually(lambda: self.prefect("POST", "/task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}}), pause=1)

    def log(self, run):
        lines = []
        query = {"logs": {"flow_run_id": {"any_": [run]}}}
        while page := self.prefect("POST", "/logs/filter", query | {"offset": len(lines)}):
            lines += (line["message"] for line in page)
        return "\n".join(lines)

    def page(self, run):
        (artifact,) = self.prefect("POST", "/artifacts/filter", {"flow_runs": {"id": {"any_": [run]}}})
        return artifact["data"]
