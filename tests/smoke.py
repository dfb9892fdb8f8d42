"""A workspace with the smoke profile, driven through its real commands."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from ruamel.yaml import YAML

NAME = "faithful-agent"
# Lets a model that has learnt next to nothing through, so that there is a version to look at.
OPEN_GATE = dict.fromkeys(["trap_sr", "family_sr", "general_sr", "control_ratio"], 0) | {
    **dict.fromkeys(["trap_steps", "family_steps", "general_steps", "control_steps"], 0),
    **dict.fromkeys(["over_abstention", "general_drop_from_base", "general_drop_from_sft", "trap_drop_from_sft"], 1),
}


class Workspace:
    def __init__(self, parent, profile="smoke"):
        self.folder = parent / "my workspace"
        identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        private = {"DVC_SITE_CACHE_DIR": str(parent / "dvc"), "PREFECT_HOME": str(parent / "prefect")}
        self.environment = {**os.environ, **identity, **private, "PATH": path}
        self.folder.mkdir()
        self.run(NAME, "init", ".", "--profile", profile)
        params = self.folder / "params.yaml"
        self.shipped = params.read_text().replace("name: rehearsal", f"name: {NAME}")  # so that verdicts count
        params.write_text(self.shipped)

    def start(self, *command, output=subprocess.PIPE, **variables):
        environment = self.environment | variables
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, text=True, stdout=output, stderr=output, start_new_session=True
        )

    def run(self, *command, check=True, **variables):
        process = self.start(*command, **variables)
        stdout, stderr = process.communicate()
        assert not check or process.returncode == 0, stdout + stderr
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def configure(self, **sections):
        """`shipped` with these changes and no others."""
        params = YAML().load(self.shipped)
        for name, changes in sections.items():
            params[name].update(changes)
        YAML().dump(params, self.folder / "params.yaml")

    def repro(self, **sections):
        """The stages that ran, fingerprint aside."""
        self.configure(**sections)
        return set(re.findall(r"Running stage '(.+)'", self.run("dvc", "repro").stdout)) - {"fingerprint"}

    def read(self, path):
        return json.loads((self.folder / path).read_text())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(probe, seconds=600, pause=0.2):
    """The first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"nothing came of {probe.__qualname__} in {seconds} s"
        time.sleep(pause)
    return value
