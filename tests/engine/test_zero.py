"""Two CPU processes under ZeRO against one under plain torch."""

import pytest

from faithful_agent.core.store.files import digest
from tests.engine.trainings import CASES, STOPS, check_against_one_process, launch

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("zero")
    launch(root, 2, {"DS_ACCELERATOR": "cpu", "CUDA_VISIBLE_DEVICES": ""})
    return root


@pytest.mark.parametrize("zero", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_two_processes_make_the_updates_of_one(root, tmp_path, case, zero):
    check_against_one_process(root, tmp_path, case, zero, error=0.1 if "bf16" in case else 0.002)


@pytest.mark.parametrize("zero", [2, 3])
@pytest.mark.parametrize("case", STOPS)
def test_a_signal_to_one_process_stops_both_and_they_resume_to_the_same_weights(root, case, zero):
    assert digest(root / f"{case}-{zero}-resumed/out") == digest(root / f"{case}-{zero}/out")
