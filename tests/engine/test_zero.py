"""Two CPU processes under ZeRO against one under plain torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForImageTextToText

from faithful_agent.core.store.files import digest
from faithful_agent.engine.checkpoint import is_whole, save_checkpoint, settings_of
from faithful_agent.engine.tiny import build_tiny
from tests.builders import ROOT
from tests.colours import Colours, small_policy
from tests.engine.trainings import CASES, STOPS, following, train
from tests.smoke import free_port


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("zero")
    save_checkpoint(root / "start", Colours(root).undecided())
    launcher = [sys.executable, "-m", "deepspeed.launcher.runner", "--num_gpus=2", f"--master_port={free_port()}"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*launcher, "--no_local_rank", "--module", "tests.engine.trainings", root],
        cwd=ROOT,
        env=os.environ | {"DS_ACCELERATOR": "cpu", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PATH": path},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-8000:]
    return root


def stock_weights(checkpoint):
    """As stock transformers or peft loads them, in one vector."""
    if is_whole(checkpoint):
        model = AutoModelForImageTextToText.from_pretrained(checkpoint)
    else:
        model = PeftModel.from_pretrained(build_tiny(settings_of(checkpoint).name)[0], checkpoint, torch_device="cpu")
    return torch.cat([weight.detach().float().flatten() for weight in model.parameters()])


@pytest.mark.parametrize("zero", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_two_processes_make_the_updates_of_one(root, tmp_path, case, zero):
    theirs = root / f"{case}-{zero}"
    with following(theirs.glob("rollouts-*")) as tipped:
        expected = train(tmp_path, case, root / "start")
    assert len(tipped) <= 1
    if (model := CASES[case][0]) is not None:
        save_checkpoint(tmp_path / "before", small_policy(**model))
    before, after = map(stock_weights, [root / "start" if model is None else tmp_path / "before", tmp_path / "out"])
    assert model is not None or expected[0]["flat_groups"] < 1
    error = 0.1 if "bf16" in case else 0.002
    first, second = (json.loads((theirs / f"curve-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second == [pytest.approx(row, rel=error, abs=2e-5) for row in expected]
    assert (stock_weights(theirs / "out") - after).norm() < 3 * error * (after - before).norm()


@pytest.mark.parametrize("zero", [2, 3])
@pytest.mark.parametrize("case", STOPS)
def test_a_signal_to_one_process_stops_both_and_they_resume_to_the_same_weights(root, case, zero):
    assert digest(root / f"{case}-{zero}-resumed/out") == digest(root / f"{case}-{zero}/out")
