"""The GPU's code paths on a make-believe card. No figure of a GPU comes from here."""

import json
import subprocess
import sys

import pytest

from tests.builders import ROOT


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    command = [sys.executable, "-m", "tests.engine.on_fake_card", tmp_path_factory.mktemp("card")]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    return json.loads(done.stdout.splitlines()[-1])


def test_sft_rft_and_predict_keep_every_tensor_on_its_device(found):
    assert (found["device"], found["answers"]) == ("cuda", 2)
    assert found["sft_losses"][1] < found["sft_losses"][0]
    assert found["sampler_gap"] < 0.1


def test_a_tensor_that_is_left_on_the_host_is_caught(found):
    assert "on the same device" in found["planted"]


def test_a_token_of_the_8b_model_takes_few_launches_and_one_wait(found):
    assert 36 < found["launches"] <= 1400
    assert found["waits"] == 1
