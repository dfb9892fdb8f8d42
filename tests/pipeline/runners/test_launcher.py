import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.settings.runtime import DeepSpeed, Runtime
from faithful_agent.pipeline.runners.launcher import _cards_by_uuid, _options, check_deepspeed
from faithful_agent.pipeline.runners.slurm import run_job


@pytest.mark.parametrize(
    ("visible", "processes", "option", "cards"),
    [
        ("GPU-8a1f,GPU-03bc", None, ["--num_gpus", "2"], ["GPU-8a1f", "GPU-03bc"]),
        ("MIG-77d0,MIG-41ee", 1, ["--num_gpus", "1"], ["MIG-77d0"]),
        ("2,3,5", 2, ["--include", "localhost:2,3"], []),
    ],
)
def test_deepspeeds_launcher_is_never_given_a_uuid(monkeypatch, visible, processes, option, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    settings = DeepSpeed(zero=2, processes=processes)
    assert (_options(settings)[-2:], _cards_by_uuid(settings)) == (option, cards)


def test_several_mig_instances_are_bad_input_and_no_passing_fault(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-77d0,MIG-41ee")
    with pytest.raises(InputError, match="MIG"):
        check_deepspeed(DeepSpeed(zero=2), is_installed=True)


def test_a_word_that_sbatch_would_take_for_the_script_is_refused():
    with pytest.raises(InputError, match=r"runtime\.slurm\.1: 'gpu' is no long option"):
        validate_params({"runtime": {"slurm": ["--partition", "gpu"]}})


def test_a_host_without_slurm_is_told_where_to_run(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="login node"):
        run_job("sft", ["true"], Runtime(), print)
