import re
from collections import namedtuple

import pytest

from faithful_agent.config.params import load_params
from faithful_agent.preflight import checks
from faithful_agent.store import workspace as layout
from tests.builders import ingest
from tests.workspace import Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("check"))


@pytest.fixture
def check(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", workspace.environment["DVC_SITE_CACHE_DIR"])

    def run(runner="local", **sections):
        workspace.configure(**sections)
        return {finding.subject: finding for finding in checks.findings(load_params(layout.PARAMS), runner)}

    return run


def test_a_new_workspace_is_in_order_and_its_steps_are_guessed_well(check, tmp_path):
    found = check()
    assert [finding for finding in found.values() if finding.is_problem] == []
    steps = ingest(tmp_path / "steps", *load_params(layout.PARAMS).ingest.model_dump()["sources"])
    assert int(re.search(r"about (\d+) recorded", found["steps"].text)[1]) == pytest.approx(len(steps), rel=0.25)


def test_full_tuning_counts_its_saves(check, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"model_type": "qwen3_vl"}')
    (tmp_path / "model.safetensors").write_bytes(bytes(10**7))
    monkeypatch.setattr(checks.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**8))
    monkeypatch.setattr(checks, "_devices", lambda runner: "not asked")
    shared = {"model": {"name": str(tmp_path)}, "runtime": {"vision_cache_gb": 0}}
    assert [check(sft={"tuning": way}, **shared)["disk"].is_problem for way in ("lora", "full")] == [False, True]


def test_one_pass_shows_every_problem(check, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setattr(checks.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    found = check("docker", ingest={"sources": ["nowhere"]}, model={"name": "./no/such/model"})
    assert [subject for subject, finding in found.items() if finding.is_problem] == [
        "source",
        "model",
        "devices",
        "disk",
    ]
