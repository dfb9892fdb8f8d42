"""The smoke profile in two processes, started by Slurm, by torchrun and over SSH, against one process."""

import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import mlflow
import numpy
import pytest
from safetensors.numpy import load_file

from faithful_agent.core.store.files import read_records
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.runners.launcher import REPORT
from tests.smoke import NAME, Workspace, eventually, free_port

NODES = ("127.0.0.1", "127.0.0.2")
ROUNDING = {"sft": 1e-3, "rft": 0.05}  # as shares of the weights, and of the little that two steps of RFT move them
BY_SLURM = {"FAITHFUL_AGENT_RUNNER": "slurm"}


class Trained(Workspace):
    def __init__(self, parent):
        super().__init__(parent)
        self.configure(model={"max_answer_tokens": 16})
        self.shipped = (self.folder / "params.yaml").read_text()
        self.run("dvc", "repro", "rft")
        self.alone = {stage: self.weights(stage) for stage in paths.CHECKPOINTS}
        self.client = mlflow.MlflowClient(f"sqlite:///{self.folder / 'mlflow.db'}")

    def weights(self, stage):
        stored = load_file(self.folder / paths.CHECKPOINTS[stage] / "adapter_model.safetensors")
        return numpy.concatenate([stored[name].ravel() for name in sorted(stored)])

    def forget(self, stage):
        for folder in (paths.RESUME / stage, paths.CHECKPOINTS[stage]):
            shutil.rmtree(self.folder / folder)

    def check_trained_by_two(self, stage):
        """To the weights of one process, and with each step once on the curve of its latest run in MLflow."""
        assert self.read(next((self.folder / paths.RESUME / stage).glob("*/inputs.json")))["processes"] == 2
        change = numpy.linalg.norm(self.alone[stage] - (self.alone["sft"] if stage == "rft" else 0))
        assert numpy.linalg.norm(self.weights(stage) - self.alone[stage]) < ROUNDING[stage] * change
        experiment = self.client.get_experiment_by_name(NAME).experiment_id
        latest = self.client.search_runs([experiment], f"tags.stage = '{stage}'")[0].info.run_id
        steps = self.read(paths.PLOTS / f"{stage}.json")["steps"]
        assert sorted(point.step for point in self.client.get_metric_history(latest, "loss")) == [*range(1, steps + 1)]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Trained(tmp_path_factory.mktemp("ranks"))


def test_slurm_trains_on_two_nodes_past_a_preemption(workspace, cluster):
    workspace.configure(runtime={"deepspeed": {"zero": 2}, "slurm": ["--nodes=2"]})
    workspace.forget("rft")  # first, from the very same SFT weights, since their rounding could tip a rollout's draw
    workspace.run(NAME, "stage", "rft", **cluster.variables, **BY_SLURM)
    workspace.check_trained_by_two("rft")

    workspace.forget("sft")
    stage = workspace.start(NAME, "stage", "sft", **cluster.variables, **BY_SLURM)
    output = workspace.folder / paths.JOBS / "sft/slurm.log"
    eventually(lambda: stage.poll() is not None or (output.exists() and REPORT in output.read_text()), pause=0.05)
    cluster.preempt()
    said = stage.communicate()[1]
    assert stage.returncode == 0, said
    assert all(words in said for words in ("was preempted", "sft resumes after step")), said
    workspace.check_trained_by_two("sft")


def test_without_deepspeed_a_job_has_one_task(workspace, cluster):
    workspace.configure(runtime={"slurm": ["--nodes=2"]})
    done = workspace.run(NAME, "stage", "predict@base", check=False, **cluster.variables, **BY_SLURM)
    assert (done.returncode, "set runtime.deepspeed.zero" in done.stderr, "Traceback" in done.stderr) == (
        2,
        True,
        False,
    )
    checked = workspace.run(NAME, "check", "--runner", "slurm", **cluster.variables)
    assert "CPU threads (slurm runner)" in checked.stdout

    workspace.configure()
    assert "is Slurm job" in workspace.run(NAME, "stage", "predict@base", **cluster.variables, **BY_SLURM).stderr
    assert read_records(workspace.folder / paths.ANSWERS["base"])


def test_torchrun_starts_the_ranks(workspace):
    workspace.forget("sft")
    workspace.configure(runtime={"deepspeed": {"zero": 2}})
    place = ["--nproc-per-node=2", f"--master-addr={NODES[0]}", f"--master-port={free_port()}"]
    workspace.run("torchrun", *place, "--no-python", NAME, "stage", "sft")
    workspace.check_trained_by_two("sft")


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


def test_two_nodes_over_ssh_stop_on_a_signal_and_resume(workspace, ssh):
    port, options = ssh
    workspace.forget("sft")
    (workspace.folder / "hosts").write_text("".join(f"{node} slots=1\n" for node in NODES))
    passed = ("AWS_EC2_METADATA_DISABLED", "HF_HUB_DISABLE_TELEMETRY", "PATH")
    variables = {name: workspace.environment[name] for name in passed} | {"OMP_NUM_THREADS": 1}
    (workspace.folder / ".deepspeed_env").write_text("".join(f"{n}={value}\n" for n, value in variables.items()))
    launcher = ["--no_ssh_check", f"--ssh_port={port}", f"--master_addr={NODES[0]}", f"--master_port={free_port()}"]
    deepspeed = {"zero": 3, "hostfile": "hosts", "launcher_options": launcher}
    workspace.configure(runtime={"checkpoint_minutes": 0, "deepspeed": deepspeed})

    stage = workspace.start(NAME, "stage", "sft", PDSH_SSH_ARGS_APPEND=options)
    eventually(lambda: stage.poll() is not None or list((workspace.folder / paths.RESUME).glob("sft/*/step-*")))
    stage.send_signal(signal.SIGTERM)
    said = stage.communicate()[1]
    assert (stage.returncode, "sft stopped after step" in said) == (143, True), said

    workspace.configure(runtime={"deepspeed": deepspeed})
    assert "sft resumes after step" in workspace.run(NAME, "stage", "sft", PDSH_SSH_ARGS_APPEND=options).stderr
    workspace.check_trained_by_two("sft")
