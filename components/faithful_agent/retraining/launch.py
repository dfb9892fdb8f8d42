"""Running the workspace's own flow in this process."""

import runpy

from prefect import get_client
from prefect.settings import get_current_settings

from faithful_agent.domain.errors import InputError, PassingError
from faithful_agent.store import workspace


def run_flow(**parameters: object) -> str:
    """The ending in a line. A failure is raised."""
    check_server()
    state = runpy.run_path(str(workspace.FLOW))["retrain"](**parameters, return_state=True)
    try:
        state.result()
    except TimeoutError:
        raise PassingError(state.message) from None
    return f"{state.name}: {state.message}"


def check_server() -> str | None:
    """The address of the Prefect server, if one is set and answers."""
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
