"""What a container is given. tests/services starts real ones."""

import os
import shutil

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.runners import docker as runner
from faithful_agent.pipeline.runners.choice import wants_gpu
from faithful_agent.pipeline.runners.docker import container_options, engine
from tests.builders import ROOT, log_line, write_log


@pytest.fixture(autouse=True)
def in_a_workspace(tmp_path, monkeypatch):
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    shutil.copy(ROOT / "dvc.yaml", ".")


def options(gpu, sources=("demo",), **docker):
    params = validate_params({"ingest": {"sources": list(sources)}, "runtime": {"docker": docker}})
    return container_options(["faithful-agent"], params, gpu)


def test_only_the_stages_that_run_a_model_are_marked():
    marked = [stage for stage in paths.OUTPUTS if wants_gpu(stage)]
    assert marked == ["sft", "rft", "predict@base", "predict@sft", "predict@rft"]


def test_only_a_marked_stage_gets_gpus_and_shared_memory():
    marked, plain = (options(gpu, gpus=[1, 3], shm_gb=2) for gpu in (True, False))
    assert (marked["device_requests"][0].device_ids, marked["shm_size"], marked["ipc_mode"]) == (
        ["1", "3"],
        2**31,
        "host",
    )
    assert not {"device_requests", "shm_size", "ipc_mode"} & set(plain)
    assert "device_requests" not in options(True, gpus="none")
    assert plain["user"] == f"{os.getuid()}:{os.getgid()}"


@pytest.mark.parametrize(
    ("visible", "requests"), [(None, [(-1, [])]), ("3, GPU-1f", [(0, ["3", "GPU-1f"])]), ("", []), ("-1", [])]
)
def test_auto_gives_the_gpus_that_this_shell_may_use(monkeypatch, tmp_path, visible, requests):
    monkeypatch.setattr(runner, "_DRIVERS", [tmp_path])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [(each.count, each.device_ids) for each in options(True).get("device_requests", [])] == requests


def test_chosen_gpus_are_not_chosen_from_again_inside(monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "_DRIVERS", [tmp_path])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    chosen, every = (options(True, gpus=gpus, environment=["CUDA_VISIBLE_DEVICES"]) for gpus in ("auto", "all"))
    assert [each["environment"].get("CUDA_VISIBLE_DEVICES") for each in (chosen, every)] == [None, "2,3"]


def test_only_known_and_named_variables_go_in(monkeypatch):
    for name in ("MLFLOW_TRACKING_TOKEN", "MY_KEY", "OTHER_KEY", "PREFECT_API_AUTH_STRING", "FAITHFUL_AGENT_RUNNER"):
        monkeypatch.setenv(name, "marked")
    given = options(False, environment=["MY_KEY"])["environment"]
    assert {name for name, value in given.items() if value == "marked"} == {"MLFLOW_TRACKING_TOKEN", "MY_KEY"}


def test_a_source_is_shown_read_only_with_its_screenshots(tmp_path):
    log = write_log(tmp_path / "logs", log_line())
    is_read_only = {mount["Target"]: mount["ReadOnly"] for mount in options(False, [str(log)])["mounts"]}
    assert (is_read_only[str(log.parent)], is_read_only[str(tmp_path / "workspace")]) == (True, False)


def test_no_engine_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    with pytest.raises(InputError, match=r"cannot reach the Docker engine.*--runner local"):
        engine()
