"""A real Slurm of two nodes on loopback, with a key and files of its own."""

import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.smoke import eventually, free_port

NODES = ("one", "two")
SETTINGS = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=1
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=1
PartitionName=spare Nodes=ALL PriorityTier=1 Default=YES
PartitionName=gentle Nodes=ALL PriorityTier=1 GraceTime=60
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


class Cluster:
    def __init__(self, folder):
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, *command):
        return subprocess.run(command, env=os.environ | self.variables, capture_output=True, text=True).stdout.split()

    def jobs(self, *options):
        return self.run("squeue", "--noheader", "--format=%i", *options)

    def preempt(self):
        """The job is frozen first, so that it cannot end meanwhile. Slurm wakes it for the signal."""
        self.run("scancel", "--signal=STOP", *self.jobs())
        self.run("sbatch", "--partition=urgent", "--nodes=2", "--output=/dev/null", "--wrap=true")


@contextmanager
def started():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short
        folder.chmod(0o755)
        cluster = Cluster(folder)

        def start(*command):
            # Slurm listens at the address of the host's name, so the daemons get a name of their own.
            named = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh", *command]
            daemon = stack.enter_context(subprocess.Popen(named, env=os.environ | cluster.variables, cwd=folder))
            stack.callback(daemon.terminate)

        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        start("/usr/sbin/munged", "--foreground", *(f"--{name}={folder}/munge.{end}" for name, end in files.items()))
        eventually((folder / "munge.socket").exists, seconds=60)

        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, ports=[free_port() for _ in range(3)]))
        start("/usr/sbin/slurmctld", "-D")
        for node in NODES:
            start("/usr/sbin/slurmd", "-D", "-N", node)
        eventually(lambda: cluster.run("sinfo", "--noheader", "--format=%T") == ["idle"], seconds=120)
        try:
            yield cluster
        finally:
            cluster.run("scancel", "--me")
            eventually(lambda: not cluster.jobs(), seconds=120)
