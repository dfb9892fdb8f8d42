"""The paper's recipe on the real samples, with a tiny Qwen3-VL, in two processes that the stages launch."""

import mlflow

from faithful_agent.store import workspace as layout
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.records import read_records
from tests.workspace import NAME, Workspace


def test_it_runs_through_every_stage(tmp_path, shared):
    workspace = Workspace(tmp_path, "paper")
    ran = workspace.repro(
        model={"name": "tiny-random-qwen3-vl", "max_pixels": 256**2, "max_answer_tokens": 16},
        ingest={"sources": [str(shared / "samples")], "test_share": 0.3},
        rft={"steps": 2, "rollouts": 4},
        register={"allow_small_test_set": True},
        runtime={"deepspeed": {"zero": 3, "processes": 2}},
    )
    assert ran == set(layout.OUTPUTS)
    assert "trap_steps" in {check["name"] for check in workspace.read(layout.GATE)["checks"] if not check["passed"]}
    steps = list(read_steps(*(workspace.folder / dataset for dataset in layout.DATASETS)))
    assert {step.split for step in steps if step.kind == "control"} <= {"test"}
    answered = [record["id"] for record in read_records(workspace.folder / layout.ANSWERS["rft"])]
    assert answered == [step.id for step in steps if step.split == "test"] != []

    client = mlflow.MlflowClient(f"sqlite:///{workspace.folder / 'mlflow.db'}")
    (run,) = client.search_runs([client.get_experiment_by_name(NAME).experiment_id], "tags.stage = 'rft'")
    assert [point.step for point in client.get_metric_history(run.info.run_id, "kl")] == [1, 2]
