"""Ending with one's parent, even one that was killed outright.

The parent holds the other end of standard input and never writes. However it ends, the child reads end-of-file. That
works through DVC, which hands its standard input on, and into a container, whose processes are nobody's children.
"""

import os
import signal
import sys
import threading
import time

VARIABLE = "FAITHFUL_AGENT_LIFELINE"
GRACE_SECONDS = 20  # from SIGTERM to SIGKILL; Prefect gives a cancelled flow 30


def hold_lifeline() -> None:
    """Make SIGTERM unwind this process as Ctrl-C does, and send it one when a parent that asked for this is gone."""

    def unwind(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a second one must not cut the cleaning up short
        sys.exit(128 + number)

    def watch() -> None:
        while os.read(0, 1):
            pass
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGTERM, unwind)
    if os.environ.pop(VARIABLE, None):
        threading.Thread(target=watch, daemon=True).start()
