"""A child process whose output is logged as it comes, and which leaves nothing running."""

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from faithful_agent.core.errors import redacted
from faithful_agent.pipeline.runners import lifeline

Log = Callable[[str], None]

_LINES_KEPT = 200


@dataclass(frozen=True)
class Finished:
    code: int
    last_lines: list[str]

    @property
    def complaint(self) -> str:
        """Our own message if there is one, else the end of the output."""
        ours = [at for at, line in enumerate(self.last_lines) if line.startswith("error: ")]
        if not ours:
            return "\n".join(self.last_lines[-5:])
        lines = [line for line in self.last_lines[ours[-1] :] if not line.startswith("ERROR: failed to reproduce")]
        return "\n".join(lines).removeprefix("error: ")


def for_children() -> dict[str, str]:
    """`dvc` and `faithful-agent` are those of this Python environment, activated or not."""
    return {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]), "PYTHONUNBUFFERED": "1"}


def run_process(command: Sequence[str], log: Log, variables: Mapping[str, str]) -> Finished:
    environment = {**os.environ, **variables, **for_children(), lifeline.VARIABLE: "1"}
    last: deque[str] = deque(maxlen=_LINES_KEPT)
    pipe, merged = subprocess.PIPE, subprocess.STDOUT
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=merged, env=environment, start_new_session=True
    ) as child:
        try:
            for raw in child.stdout or ():
                if line := redacted(raw.decode(errors="replace").rstrip(), environment):
                    log(line)
                    last.append(line)
            return Finished(child.wait(), list(last))
        except BaseException:
            _end_group(child)
            raise


def _end_group(child: subprocess.Popen[bytes]) -> None:
    """The output closes only when the last process of the group has ended."""
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGTERM)
        try:
            child.communicate(timeout=lifeline.GRACE_SECONDS + 5)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
