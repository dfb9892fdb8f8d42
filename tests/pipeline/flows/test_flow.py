"""How the flow meets a failing stage: real Prefect and DVC, over a dvc.yaml of shell commands."""

import runpy
from pathlib import Path

import pytest
from filelock import FileLock
from prefect import get_client
from prefect.testing.utilities import prefect_test_harness
from ruamel.yaml import YAML

from faithful_agent.core.errors import InputError, TransientError
from tests.smoke import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with prefect_test_harness(server_startup_timeout=300):
        yield Workspace(tmp_path_factory.mktemp("flow"))


@pytest.fixture
def failure_of(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", workspace.environment["DVC_SITE_CACHE_DIR"])

    def run(command, **retrain):
        """The flow's error, how often the stage was tried, and the published page."""
        Path("tries").write_text("")
        stages = {
            "later": {"cmd": "echo later >> tries", "deps": ["made"]},
            "first": {"cmd": f"echo first >> tries; {command}", "outs": ["made"]},
        }
        YAML().dump({"stages": stages}, Path("dvc.yaml"))
        workspace.configure(retrain={"retries": 2, "retry_seconds": 0} | retrain)
        state = runpy.run_path("flows/retrain.py")["retrain"](return_state=True)
        assert state.name == "Failed"
        with get_client(sync_client=True) as client:
            (page,) = (a.data for a in client.read_artifacts() if a.flow_run_id == state.state_details.flow_run_id)
        return state.result(raise_on_failure=False), Path("tries").read_text().split(), page

    return run


def test_a_passing_fault_is_tried_again_a_bounded_number_of_times(failure_of):
    error, tries, _ = failure_of("exit 1")
    assert (type(error), tries) == (TransientError, ["first"] * 3)


def test_bad_input_is_not_and_its_message_stays_text_on_the_page(failure_of):
    error, tries, page = failure_of("echo 'error: line 3 has ``` in it'; exit 2")
    assert (type(error), str(error), tries) == (InputError, "first: line 3 has ``` in it", ["first"])
    assert "````text\nfirst: line 3 has ``` in it\n````" in page


def test_a_stage_past_its_time_is_ended(failure_of):
    _, tries, page = failure_of("flock held sleep 600", timeout_hours=10 / 3600)
    assert (tries, "retrain.timeout_hours" in page) == (["first"], True)
    FileLock("held", blocking=False).acquire()
