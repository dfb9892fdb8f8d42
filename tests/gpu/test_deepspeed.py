"""DeepSpeed and NCCL on every visible card, against one process under plain torch."""

import pytest
import torch

from faithful_agent.core.settings.params import validate_params
from faithful_agent.pipeline.runners.launcher import launch as launch_stage
from tests.engine.trainings import check_against_one_process, launch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

CASES = ["sft-split", "sft-bf16", "rft-reuse", "rft-full"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("zero")
    launch(root, torch.cuda.device_count(), {}, CASES)
    return root


@pytest.mark.parametrize("zero", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_zero_makes_the_updates_of_plain_torch(root, tmp_path, case, zero):
    check_against_one_process(root, tmp_path, case, zero, error=0.1 if "bf16" in case else 0.01)


def test_a_trial_runs_through_the_stages_launcher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = {"name": "tiny-random-qwen3-vl", "precision": "bf16", "max_answer_tokens": 8}
    params, logged = validate_params({"model": model, "runtime": {"deepspeed": {"zero": 2}}}), {}
    launch_stage("trial", params, lambda _, figures: logged.update(figures))
    assert 0 < logged["peak_bytes"] < torch.cuda.get_device_properties(0).total_memory
