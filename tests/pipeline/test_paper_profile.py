"""The paper's recipe on the real samples, with a tiny Qwen3-VL."""

import pytest

from faithful_agent.core.settings.params import read_yaml
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.core.store.files import read_records
from faithful_agent.core.workspace import paths
from tests.builders import ROOT, ingest
from tests.data.aitz import write_episode
from tests.data.android_control import SHARD, TAP, record
from tests.smoke import NAME, Workspace

pytestmark = pytest.mark.slow


def test_it_runs_through_every_stage_and_two_processes_predict_as_one(tmp_path, shared):
    workspace = Workspace(tmp_path, "paper")
    small = {
        "model": {"name": "tiny-random-qwen3-vl", "precision": "fp32", "max_pixels": 256**2, "max_answer_tokens": 16},
        "ingest": {"sources": [str(shared / "samples")], "test_share": 0.3},
        "rft": {"steps": 2, "batch_size": 4, "rollouts": 4},
        "register": {"allow_small_test_set": True},
    }
    assert workspace.repro(**small, runtime={"deepspeed": {}}) == set(paths.OUTPUTS)
    assert "trap_steps" in {check["name"] for check in workspace.read(paths.GATE)["checks"] if not check["passed"]}
    steps = list(read_steps(*(workspace.folder / dataset for dataset in (*paths.DATASETS, paths.HELD_OUT))))
    assert {step.split for step in steps if step.kind == "control"} <= {"test"}
    alone = read_records(workspace.folder / paths.ANSWERS["rft"])
    assert [record["id"] for record in alone] == [step.id for step in steps if step.split == "test"] != []

    (workspace.folder / paths.ANSWERS["rft"]).unlink()
    workspace.configure(**small, runtime={"deepspeed": {"zero": 2, "processes": 2}})
    workspace.run(NAME, "stage", "predict@rft")
    assert read_records(workspace.folder / paths.ANSWERS["rft"]) == alone


def test_it_gets_through_the_public_datasets_own_bad_records_and_counts_them(tmp_path):
    settings = read_yaml(ROOT / "profiles/paper.yaml")["ingest"]
    off_screen, no_text = TAP | {"y": 9000}, {"action_type": "input_text", "text": ""}
    shard = tmp_path / SHARD
    shard.write_bytes(b"".join(record(n, each) for n, each in enumerate([TAP, *[off_screen] * 12, no_text])))
    aitz = write_episode(tmp_path / "aitz", {"episode_length": 3}, {"step_id": 2})
    sources = [
        given | {"path": str(path)}
        for given, path in zip(map(dict, settings.pop("sources")), (shard, aitz), strict=True)
    ]
    steps = ingest(tmp_path / "out", *sources, **settings)
    counts = DATASET.read(tmp_path / "out")["counts"]
    assert ([step.source for step in steps], counts["episodes_cut_short"]) == (["android_control", "aitz"], 1)
    assert counts["bad_records"] == 13
