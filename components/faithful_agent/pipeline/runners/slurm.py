"""Run a command as a Slurm job, and again if the scheduler cuts it short. The job ends when this process does.

submitit would ignore SIGTERM and requeue from the first rank at once, whereas our save needs every rank. It also learns
a job's fate from `sacct`, which a cluster without accounting lacks, and relays no output while the job runs.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.outages import wait_out
from faithful_agent.core.progress import say
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.locks import exclusive
from faithful_agent.engine.stopping import STOPPED, on_stop_signal
from faithful_agent.pipeline.runners.choice import VARIABLE
from faithful_agent.pipeline.runners.process import Log, for_children

ONE_TASK = ("--nodes=1", "--ntasks=1", "--ntasks-per-node=1")

_DEFAULTS = ("--signal=TERM@120", "--export=ALL", "--no-requeue")  # the user's options come later, and win
# Some releases of srun do not take the job's cores for each task unless they are told.
_SRUN = "exec srun --kill-on-bad-exit=1 --export=ALL ${SLURM_CPUS_PER_TASK:+--cpus-per-task=$SLURM_CPUS_PER_TASK}"
_EVICTED = ("PREEMPTED", "NODE_FAIL")
_ENDED = (*_EVICTED, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE")
# When one task fails, srun ends the others, and gives their code as if the whole job had been asked to stop.
_FAILED_TASK = re.compile(rf"^srun: error: .*: Exited with exit code (?!{STOPPED}$)(\d+)$")
_OUTAGE = re.compile("Unable to contact|timed out|temporarily|Zero Bytes")
_MOST_SECONDS_BETWEEN_QUESTIONS = 30  # all users of a cluster share its controller


@dataclass(frozen=True)
class _Status:
    state: str
    code: int = 0
    reason: str = ""
    is_evicted: bool = False


def run_job(
    title: str,
    command: Sequence[str],
    runtime: Runtime,
    log: Log,
    options: Sequence[str] = (),
    progress: Callable[[], int] = lambda: 0,
) -> int:
    """The command's exit code. A job that meets its time limit is followed by another only if `progress` has risen."""
    if not shutil.which("sbatch"):
        raise InputError(
            "the slurm runner finds no `sbatch`; run this on a cluster's login node, or use --runner local"
        )
    folder = (paths.JOBS / title).absolute()
    name = f"{title}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
    output, stop = folder / "slurm.log", Event()
    with exclusive(folder / "slurm.lock", f"another job for {title}"), on_stop_signal(stop.set):
        _clear(name, stop)
        output.write_bytes(b"")
        lines = _Tail(output, log)
        while not stop.is_set():
            before, lines.failure = progress(), None
            job = _submit(name, command, [*runtime.slurm, *options], output)
            say(f"{title} is Slurm job {job}. Its output is also in {output}")
            status = _attend(job, lines, stop, runtime.outage_seconds)
            if stop.is_set():
                break
            if status.state == "COMPLETED" and not status.code:
                return 0
            if status.is_evicted:
                say(f"Job {job} was preempted or lost a node, so {title} goes on in another.")
            elif status.state == "FAILED" and lines.failure:
                return lines.failure
            elif status.state != "TIMEOUT" and (status.state, status.code) != ("FAILED", STOPPED):
                return _code_of_failure(job, status, output)
            elif progress() > before:
                say(f"Job {job} ran out of time, so {title} goes on in another.")
            else:
                raise InputError(
                    f"job {job} ran out of time before {title} got any further; raise --time in runtime.slurm"
                )
    sys.exit(STOPPED)


def _code_of_failure(job: str, status: _Status, output: Path) -> int:
    if status.state == "OUT_OF_MEMORY":
        raise InputError(f"job {job} ran out of the node's memory; raise --mem in runtime.slurm")
    if status.state != "FAILED":
        raise TransientError(f"Slurm ended job {job} as {status.state}")
    if not output.stat().st_size:
        raise InputError(f"job {job} failed and wrote nothing; its nodes must be able to write to {output.parent}")
    return status.code or 1


def _clear(name: str, stop: Event) -> None:
    """A job outlives us if this host dies, and must not work beside the next."""
    mine = (f"--user={os.getuid()}", f"--name={name}")
    while _ask("squeue", "--noheader", *mine) and not stop.wait(1):
        _ask("scancel", *mine)


def _submit(name: str, command: Sequence[str], options: Sequence[str], output: Path) -> str:
    pattern = str(output).replace("%", "%%")
    ours = [f"--job-name={name}", f"--chdir={Path.cwd()}", f"--output={pattern}", f"--error={pattern}"]
    script = f"--wrap={_SRUN} {shlex.join(command)}"
    try:
        reply = _ask("sbatch", *_DEFAULTS, *options, *ours, "--open-mode=append", "--parsable", script)
    except InputError as refusal:
        raise InputError(
            f"Slurm refused the job ({refusal}); correct runtime.slurm. `sinfo` lists partitions"
        ) from None
    if not reply.isdecimal():
        raise InputError(f"sbatch named no job of this cluster ({reply!r}); correct runtime.slurm")
    return reply


class _Tail:
    """Opens the file anew each time, since only then must NFS show what another host has written."""

    def __init__(self, file: Path, log: Log) -> None:
        self._file, self._log, self._read = file, log, 0
        self.failure: int | None = None  # the exit code of a task that failed by itself

    def relay(self) -> None:
        with self._file.open("rb") as opened:
            opened.seek(self._read)
            whole, end, _ = opened.read().rpartition(b"\n")
        self._read += len(whole + end)
        for line in filter(None, whole.decode(errors="replace").split("\n")):
            if failed := _FAILED_TASK.match(line.rstrip()):
                self.failure = int(failed[1])
            self._log(redacted(line.rstrip(), os.environ))


def _attend(job: str, lines: _Tail, stop: Event, outage_seconds: float) -> _Status:
    """Until the job has ended. It is asked after ever more seldom, and often again once it is cancelled."""
    status, since, due = _Status("PENDING", reason="None"), time.monotonic(), 0.0
    with _cancelling(job) as cancel:
        is_cancelled = False
        while status.state not in _ENDED:
            time.sleep(0.2)
            now = time.monotonic()
            if stop.is_set() and not is_cancelled:
                cancel()
                is_cancelled, since, due = True, now, now
            if now >= due:
                due, last = now + min(1 + (now - since) / 20, _MOST_SECONDS_BETWEEN_QUESTIONS), status
                status = wait_out(
                    lambda: _status(job), "Slurm", lambda e: isinstance(e, TransientError), outage_seconds
                )
                if status.state == "PENDING" and status.reason != last.reason:
                    say(f"Job {job} waits in the queue ({status.reason}).")
            lines.relay()
    return status


@contextmanager
def _cancelling(job: str) -> Iterator[Callable[[], None]]:
    """A process apart cancels the job when its input closes, as it does even if this one is killed outright."""
    watch = ["sh", "-c", 'read _; exec scancel --quiet "$0"', job]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        watch, stdin=pipe, stdout=nowhere, stderr=nowhere, env=_environment(), start_new_session=True
    ) as watcher:
        assert watcher.stdin
        yield watcher.stdin.close


def _status(job: str) -> _Status:
    fields = "--Format=State:|,exit_code:|,PreemptTime:|,Reason:"
    try:
        line = _ask("squeue", "--noheader", "--states=all", f"--jobs={job}", fields)
    except InputError as refusal:
        if "Invalid job id" not in str(refusal):
            raise
        line = ""
    if not line:  # the controller forgets a job some minutes after its end
        return _Status("FAILED")
    state, code, preempted, reason = line.split("|", 3)
    # A job that stops within a preemption's grace time counts as failed, and only the time tells why.
    is_evicted = state in _EVICTED or (state != "CANCELLED" and preempted[:1].isdigit())
    signal, exit_code = int(code) & 0x7F, int(code) >> 8
    return _Status(state, 128 + signal if signal else exit_code, reason, is_evicted)


def _ask(*command: str) -> str:
    """In a session of its own, so that Ctrl-C does not lose the number of a job that has been submitted."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=_environment(), start_new_session=True
    )
    if done.returncode:
        complaint = "; ".join(done.stderr.strip().splitlines())
        raise (TransientError if _OUTAGE.search(complaint) else InputError)(complaint)
    return done.stdout.strip()


def _environment() -> dict[str, str]:
    """Where we are in a job ourselves, its variables would shape the new one. A user's would filter what we ask."""
    foreign = ("SLURM_", "SRUN_", "SQUEUE_", "SCANCEL_")
    kept = {n: value for n, value in os.environ.items() if not n.startswith(foreign) or n.startswith("SLURM_CONF")}
    return kept | for_children() | {VARIABLE: "local"}
