import os
import signal

import pytest
from filelock import FileLock
from ruamel.yaml import YAML

from tests.smoke import NAME, Workspace, eventually


@pytest.mark.slow
def test_ctrl_c_ends_a_flow_its_stage_and_its_temporary_server(tmp_path):
    workspace = Workspace(tmp_path)
    YAML().dump({"stages": {"long": {"cmd": "flock held sleep 600"}}}, workspace.folder / "dvc.yaml")
    run = workspace.start("env", "--default-signal=INT", NAME, "run")
    eventually((workspace.folder / "held").exists)
    os.killpg(run.pid, signal.SIGINT)
    log = run.communicate(timeout=180)[1]
    assert (run.returncode, "Crashed" in log, "Traceback" in log) == (130, True, False), log
    FileLock(workspace.folder / "held", blocking=False).acquire()
    with pytest.raises(ProcessLookupError):
        os.killpg(run.pid, 0)
