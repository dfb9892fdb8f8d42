"""A stage on two nodes through DeepSpeed's launcher, pdsh and an SSH server of our own on loopback."""

import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import mlflow
import pytest

from faithful_agent.core.workspace import paths
from tests.smoke import NAME, Workspace, eventually, free_port

NODES = ("127.0.0.1", "127.0.0.2")


@pytest.fixture
def ssh(tmp_path):
    """The server's port, and the options with which to log in."""
    port, key = free_port(), tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    settings = [f"HostKey {key}", f"AuthorizedKeysFile {key}.pub", "StrictModes no", "PasswordAuthentication no"]
    settings += ["PidFile none", *(f"ListenAddress {node}:{port}" for node in NODES)]
    (tmp_path / "sshd_config").write_text("\n".join(settings))
    Path("/run/sshd").mkdir(exist_ok=True)

    def is_up():
        with suppress(OSError), socket.create_connection((NODES[0], port)):
            return True

    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", tmp_path / "sshd_config"]) as server:
        try:
            eventually(is_up, seconds=30)
            yield port, f"-i {key} -o StrictHostKeyChecking=no -o UserKnownHostsFile={tmp_path / 'known'}"
        finally:
            server.terminate()


def test_two_nodes_train_and_stop_on_a_signal_and_resume(tmp_path, ssh):
    workspace, (port, options) = Workspace(tmp_path), ssh
    (workspace.folder / "hosts").write_text("".join(f"{node} slots=1\n" for node in NODES))
    passed = ("AWS_EC2_METADATA_DISABLED", "HF_HUB_DISABLE_TELEMETRY", "PATH")
    variables = {name: workspace.environment[name] for name in passed} | {"OMP_NUM_THREADS": 1}
    (workspace.folder / ".deepspeed_env").write_text("".join(f"{n}={value}\n" for n, value in variables.items()))
    launcher = ["--no_ssh_check", f"--ssh_port={port}", f"--master_addr={NODES[0]}", f"--master_port={free_port()}"]
    deepspeed = {"zero": 3, "hostfile": "hosts", "launcher_options": launcher}
    workspace.configure(
        model={"max_answer_tokens": 16}, sft={"epochs": 2}, runtime={"checkpoint_minutes": 0, "deepspeed": deepspeed}
    )
    workspace.environment["PDSH_SSH_ARGS_APPEND"] = options
    workspace.run("dvc", "repro", "annotate")

    stage = workspace.start(NAME, "stage", "sft")
    eventually(lambda: stage.poll() is not None or list((workspace.folder / paths.RESUME).glob("sft/*/step-*")))
    stage.send_signal(signal.SIGTERM)
    said = stage.communicate()[1]
    assert (stage.returncode, "sft stopped after step" in said) == (143, True), said

    assert "sft resumes after step" in workspace.run("dvc", "repro", "sft").stderr
    assert workspace.read(next((workspace.folder / paths.RESUME).glob("sft/*/inputs.json")))["processes"] == 2
    assert (workspace.folder / paths.CHECKPOINTS["sft"] / "adapter_model.safetensors").stat().st_size > 100_000
    client = mlflow.MlflowClient(f"sqlite:///{workspace.folder / 'mlflow.db'}")
    resumed, _ = client.search_runs([client.get_experiment_by_name(NAME).experiment_id], "tags.stage = 'sft'")
    rows = len((workspace.folder / paths.PLOTS / "sft.csv").read_text().splitlines())
    assert sorted(point.step for point in client.get_metric_history(resumed.info.run_id, "loss")) == [*range(1, rows)]
