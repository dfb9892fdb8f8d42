"""Stopping, resuming and picking a checkpoint. tests/pipeline/test_resume.py kills real processes."""

import json
import shutil
import signal
from dataclasses import replace

import pytest
import torch

from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.store.dataset import leave_out
from faithful_agent.core.store.files import digest, read_records
from faithful_agent.core.workspace import paths
from faithful_agent.engine import training as run
from faithful_agent.engine.loading import load_policy_agent, trained_policy
from faithful_agent.evaluate.report.curves import plots
from faithful_agent.pipeline.wiring import call_stage, training_inputs
from tests.builders import ROOT, UNTRACKED
from tests.colours import Colours, small_policy
from tests.tiny import watching

SFT = Sft(epochs=3, batch_size=1, learning_rate=0.01, validations=2)
RFT = Rft(steps=4, batch_size=1, rollouts=3, updates_per_rollout=2, learning_rate=0.01, validations=2)
TAUGHT = ROOT / "tests/released/checkpoint-1"  # knows the colours


@pytest.fixture
def task(tmp_path):
    return Colours(tmp_path)


def at_pass(number, act, **settings):
    """A policy that does something in the middle of its n-th forward pass."""
    policy, passes = small_policy(**settings), iter(range(1, 10**6))
    return watching(policy, lambda logits: act(logits) if next(passes) == number else None)


def terminate(*_):
    signal.raise_signal(signal.SIGTERM)


def saves(task):
    return sorted(path.name for path in (task.folder / "home").glob("*/*/"))


@pytest.mark.parametrize(
    ("settings", "tuning", "number"),
    [
        (SFT, "lora", 3),  # in a step
        (SFT, "lora", 5),  # in a validation
        (SFT, "lora", 21),  # in the last validation
        (SFT, "full", 3),
        (RFT, "lora", 20),  # while sampling
        (RFT, "lora", 28),  # while the reference stands in for the weights
        (RFT, "lora", 30),  # between two updates on the same rollouts
    ],
)
def test_a_training_stopped_by_a_signal_goes_on_to_the_same_end(task, settings, tuning, number, capsys):
    expected = task.train(small_policy(tuning=tuning), settings, validation=task.steps), digest(task.folder / "out")
    with pytest.raises(SystemExit, match="143"):
        task.train(at_pass(number, terminate, tuning=tuning), settings, validation=task.steps, home="home")
    curve = task.train(small_policy(tuning=tuning), settings, validation=task.steps, home="home")
    assert "resumes after step" in capsys.readouterr().err
    assert (curve, digest(task.folder / "out")) == expected
    assert [name.partition("-")[0] for name in saves(task)] == ["best", "finished"]


def test_rft_resumes_with_its_pass_rates_its_episodes_and_fresh_traps(task):
    steps = [replace(step, index=at) for at in range(6) for step in task.steps]
    steps[::3] = [replace(step, kind="trap", family="absent") for step in steps[::3]]
    settings = Rft(steps=5, batch_size=4, rollouts=3, temperature=2, recovery_share=0.25, min_gain=None)

    def train(**named):
        curve = task.train(trained_policy(TAUGHT, None), settings, steps, task.steps, start=TAUGHT, **named)
        return curve, digest(task.folder / "out"), read_records(task.folder / "rollouts.jsonl")

    expected = train()
    for stop in (1, 3):
        with pytest.raises(SystemExit):
            train(home="home", watch=lambda step, metrics, stop=stop: step == stop and terminate())
    (file,) = task.folder.glob("home/*/step-*/resume.json")
    saved = json.loads(file.read_text())["progress"]
    assert train(home="home") == expected
    assert json.loads((task.folder / "curve.json").read_text())["seconds"] >= round(saved["seconds"], 1) > 0
    assert any(row.get("family_groups/absent") for row in expected[0][4:])


@pytest.mark.parametrize(
    ("version", "settings"), [(1, SFT), (2, Rft(steps=3, batch_size=2, rollouts=2, recovery_share=0.5))]
)
def test_a_released_save_resumes(task, version, settings, capsys):
    released = ROOT / f"tests/released/resume-{version}"
    with pytest.raises(SystemExit):
        task.train(small_policy(), settings, home="home", watch=lambda step, metrics: step == 2 and terminate())
    (save,) = task.folder.glob("home/*/step-2.*")
    shutil.copytree(released, save, dirs_exist_ok=True)
    before = json.loads((released / "resume.json").read_text())["progress"]["curve"]
    curve = task.train(small_policy(), settings, home="home")
    assert "resumes after step 2" in capsys.readouterr().err
    assert [{"step": at} | row for at, row in enumerate(curve[:2], 1)] == before
    assert len(curve) > 2


def test_other_inputs_start_anew_and_say_so_and_the_old_save_survives_a_mistake(task, capsys):
    for settings in (SFT, SFT.model_copy(update={"learning_rate": 0.5})):
        with pytest.raises(SystemExit):
            task.train(at_pass(3, terminate), settings, home="home")
    said = capsys.readouterr().err
    assert "Starting anew: the interrupted training had other inputs (sft.learning_rate)" in said
    assert "resumes" not in said
    task.train(small_policy(), SFT, home="home")
    assert "resumes after step 3" in capsys.readouterr().err  # the signal came in that step's only pass
    assert len(list((task.folder / "home").iterdir())) == 1


def test_a_finished_training_is_not_done_twice(task):
    expected = task.train(small_policy(), SFT, home="home"), digest(task.folder / "out")
    assert (task.train(at_pass(1, terminate), SFT, home="home"), digest(task.folder / "out")) == expected


@pytest.mark.parametrize(("settings", "number", "step"), [(SFT, 3, 3), (RFT, 20, 2)])
def test_numbers_that_are_not_finite_name_the_setting_and_leave_the_last_good_save(task, settings, number, step):
    with pytest.raises(InputError, match=rf"not finite at step {step}; lower .ft\.learning_rate"):
        task.train(at_pass(number, lambda logits: logits * torch.nan), settings, home="home", checkpoint_minutes=0)
    assert saves(task) == [f"step-{step - 1}.0"]
    (file,) = task.folder.glob("home/*/step-*/torch.pt")
    assert all(weight.isfinite().all() for weight in torch.load(file)["weights"].values())


def test_running_out_of_memory_names_the_setting_and_changing_it_resumes(task, capsys):
    with pytest.raises(InputError, match=r"out of memory; lower sft\.micro_batch_tokens"):
        task.train(at_pass(3, lambda logits: logits.new_empty(2**58)), SFT, home="home", checkpoint_minutes=0)
    task.train(small_policy(), SFT.model_copy(update={"micro_batch_tokens": 1}), home="home")
    assert "resumes after step 2" in capsys.readouterr().err


def test_a_save_of_a_later_release_is_refused_by_name(task):
    task.train(small_policy(), SFT, home="home")
    next(task.folder.glob("home/*/finished/resume.json")).write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="resume format version 3"):
        task.train(small_policy(), SFT, home="home")


def test_the_best_checkpoint_on_validation_is_kept(task):
    policy = small_policy()
    task.teach(policy)

    def spoil(step, metrics):
        for weight in policy.trainable().values() if step == 3 else ():
            weight.data.zero_()

    settings = Sft(epochs=4, batch_size=2, learning_rate=1e-6, validations=2)
    curve = task.train(policy, settings, validation=task.steps, watch=spoil)
    assert [row.get("validation/general_sr") for row in curve] == [None, 1, None, 0]
    assert json.loads((task.folder / "out/checkpoint.json").read_text())["step"] == 2
    assert task.actions(load_policy_agent(task.folder / "out")) == [BACK, HOME]


@pytest.mark.parametrize(
    ("min_gain", "right", "kept"),
    [
        (0.02, [(20, 20), (20, 21)], 1),  # just enough
        (0.02, [(20, 20), (20, 20)], 0),
        (0.03, [(20, 20), (21, 20)], 0),
        (0.02, [(20, 20), (19, 25)], 0),  # a trap is lost
        (0.02, [(20, 20), (21, 21), (19, 25)], 1),
        (0.02, [(20, 20), (23, 23), (21, 21)], 1),
        (0.02, [(20, 20), (19, 25), (20, 21)], 2),  # the refused one is no bar to a later one
        (None, [(20, 20), (19, 25)], 1),
        (0.02, [(25, 24), (25, 25)], 1),
        (0.03, [(25, 24), (25, 25)], 0),  # out of reach
    ],
)
def test_a_checkpoint_replaces_the_start_only_by_a_gain_that_costs_no_trap(
    task, monkeypatch, capsys, min_gain, right, kept
):
    """`right` counts the traps and the general steps that each validation gets right, of 25 each."""
    kinds = replace(task.steps[0], kind="trap", family="absent"), task.steps[0]
    verdicts = (
        [(step, at < count) for step, count in zip(kinds, each, strict=True) for at in range(25)] for each in right
    )
    monkeypatch.setattr(run, "validate", lambda *_: next(verdicts))
    settings = Rft(steps=len(right) - 1, batch_size=1, rollouts=2, validations=len(right) - 1, min_gain=min_gain)
    task.train(trained_policy(TAUGHT, None), settings, validation=task.steps, start=TAUGHT)
    is_start = digest(task.folder / "out") == digest(TAUGHT)
    assert (0 if is_start else json.loads((task.folder / "out/checkpoint.json").read_text())["step"]) == kept
    assert ("No checkpoint can gain" in capsys.readouterr().err) == (right[-1] == (25, 25) and not kept)


@pytest.mark.parametrize(("rate", "scores"), [(1.0, [1, None, 0]), (1e-9, [1, None, 1])])
def test_rft_delivers_its_starting_point_if_it_only_did_harm_and_a_resumed_one_too(task, rate, scores):
    settings = Rft(steps=2, batch_size=2, rollouts=2, learning_rate=rate, validations=1, min_gain=None)

    def train(watch=None):
        policy = trained_policy(TAUGHT, None)
        return task.train(policy, settings, validation=task.steps, home="home", watch=watch, start=TAUGHT)

    with pytest.raises(SystemExit):
        train(lambda step, metrics: step == 1 and terminate())
    assert [row.get("validation/score") for row in train()] == scores
    assert (digest(task.folder / "out") == digest(TAUGHT)) == (scores[-1] < 1)
    drawn = plots({"rft": task.folder / "curve.csv"})
    assert "general" in drawn["RFT validation, by step"]
    assert "Share of advantages in each range" in drawn


@pytest.mark.parametrize(
    ("fall_back", "uniform_share", "scored"), [(True, 1, [0, 1]), (False, 0.5, [0, 1]), (False, 1, [1])]
)
def test_the_start_is_validated_only_to_be_kept_or_to_guide_the_draws(task, fall_back, uniform_share, scored):
    settings = Rft(steps=1, batch_size=2, rollouts=2, validations=1, fall_back=fall_back, uniform_share=uniform_share)
    steps = []

    def watch(step, metrics):
        if "validation/score" in metrics:
            steps.append(step)

    task.train(trained_policy(TAUGHT, None), settings, validation=task.steps, watch=watch, start=TAUGHT)
    assert steps == scored


@pytest.mark.parametrize("preset", ["guae", "continued_sft"])
def test_no_rft_steps_give_the_sft_checkpoint(tmp_path, monkeypatch, preset):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TAUGHT, paths.CHECKPOINTS["sft"])
    call_stage("rft", validate_params({"rft": {"steps": 0, "preset": preset}}), UNTRACKED)
    assert digest(paths.CHECKPOINTS["rft"]) == digest(TAUGHT)
    assert plots({"rft": paths.PLOTS / "rft.csv"}) == {}


def zero_the_second_half(file):
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


@pytest.mark.parametrize("damaged", ["best-*/*.safetensors", "step-*/torch.pt"])
def test_a_damaged_save_is_not_resumed(task, damaged):
    with pytest.raises(SystemExit):
        task.train(small_policy(), SFT, home="home", watch=lambda step, metrics: step == 4 and terminate())
    zero_the_second_half(next(task.folder.glob(f"home/*/{damaged}")))
    with pytest.raises(InputError, match=rf"{damaged[:4]}-.* is damaged.* delete .* to train anew"):
        task.train(small_policy(), SFT, home="home")


def test_a_best_checkpoint_that_is_damaged_during_the_training_is_not_delivered(task):
    policy = trained_policy(TAUGHT, None)

    def spoil(step, metrics):
        if step == 2 and "loss" in metrics:
            zero_the_second_half(next(task.folder.glob("home/*/best-1/*.safetensors")))
            for weight in policy.trainable().values():
                weight.data.zero_()

    with pytest.raises(InputError, match="best-1 is damaged"):
        task.train(
            policy, Sft(epochs=2, learning_rate=1e-9, validations=2), validation=task.steps, home="home", watch=spoil
        )
    assert not (task.folder / "out").exists()


def test_a_save_without_checksums_still_resumes(task):
    expected = task.train(small_policy(), SFT), digest(task.folder / "out")
    with pytest.raises(SystemExit):
        task.train(small_policy(), SFT, home="home", watch=lambda step, metrics: step == 4 and terminate())
    (file,) = task.folder.glob("home/*/step-*/resume.json")
    file.write_text(json.dumps({"format_version": 1, "progress": json.loads(file.read_text())["progress"]}))
    assert (task.train(small_policy(), SFT, home="home"), digest(task.folder / "out")) == expected


@pytest.mark.parametrize("dataset", paths.DATASETS)
def test_a_save_fits_only_the_steps_that_were_left_out(tmp_path, monkeypatch, dataset):
    monkeypatch.chdir(tmp_path)
    leave_out(dataset, {"log/a/0": "excluded"})
    before = training_inputs("rft")
    leave_out(dataset, {"log/b/0": "excluded"})
    assert training_inputs("rft") != before
