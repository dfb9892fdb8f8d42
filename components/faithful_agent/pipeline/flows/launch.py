"""Running the workspace's own flow in this process."""

import os
import runpy
import signal
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError, TransientError


def run_flow(file: Path, **parameters: object) -> Any:
    """The final state of the flow that has its file's name. A failure is raised."""
    if not file.exists():
        raise InputError(f"{file} is missing; copy it from a new workspace (`faithful-agent init`)")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "300")
    if not check_server():
        _start_temporary_server()
    state = runpy.run_path(str(file))[file.stem](**parameters, return_state=True)
    try:
        state.result()
    except TimeoutError:
        raise TransientError(state.message) from None
    return state


def check_server() -> str | None:
    """The address of the Prefect server, if one is set and answers."""
    from prefect import get_client  # it reads its settings when it is imported
    from prefect.settings import get_current_settings

    if not (url := get_current_settings().api.url):
        return None
    try:
        with get_client(sync_client=True) as client:
            client.api_version()
    except Exception as error:  # the client passes on whatever its transport raises
        raise InputError(
            f"Prefect at {url} does not answer ({error}). Start it, correct PREFECT_API_URL and "
            "PREFECT_API_AUTH_STRING, or unset them to do without a server"
        ) from None
    return str(url)


def _start_temporary_server() -> None:
    """It inherits a blocked SIGINT. If Ctrl-C ended it too, the flow would try for minutes to tell it so."""
    from prefect import get_client

    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        get_client(sync_client=True)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
