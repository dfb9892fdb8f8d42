import shutil
import subprocess
from types import SimpleNamespace

import pytest

from faithful_agent.pipeline.flows import launch
from faithful_agent.pipeline.flows.variants import VARIANTS, read_variants
from tests.builders import ROOT


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    monkeypatch.setattr(f"{read_variants.__module__}.head", lambda: "a commit")
    monkeypatch.setattr(launch, "run_flow", lambda *_, **__: pytest.fail("the flow was started"))


def test_a_variant_is_a_name_or_settings_or_both_and_git_takes_its_name():
    given = ["grpo", "rft.learning_rate=1e-5", "guae, guae.anchors=false", "fresh_traps=[absent, goal_shift],steps=3"]
    found = read_variants([*given, "grpo", ",".join(["steps=3"] * 50)])
    variants = {name: changes for choices in found for name, changes in choices.items()}
    assert list(variants.values()) == [
        {"preset": "grpo"},
        {"learning_rate": 1e-5},
        {"preset": "guae", "guae.anchors": False, "guae.tempering": True},
        {"fresh_traps": ["absent", "goal_shift"], "steps": 3},
        {"steps": 3},
    ]
    for name in variants:
        assert len(name) <= 100
        subprocess.run(["git", "check-ref-format", f"refs/exps/{name}-0"], check=True)
    assert read_variants(None) == [{name: changes} for name, changes in VARIANTS.items()]


@pytest.mark.parametrize(("flags", "jobs"), [([], 1), (["--jobs", 2], 2)])
def test_the_command_gives_the_flow_all_its_parameters(command, monkeypatch, flags, jobs):
    def run_flow(file, **parameters):
        given.update(parameters)
        return SimpleNamespace(result=lambda: "a table")

    given = {}
    monkeypatch.setattr(launch, "run_flow", run_flow)
    assert not command("ablate", "grpo", "--runner", "local", *flags)[0]
    assert given == {"variants": ["grpo"], "seeds": 3, "runner": "local", "jobs": jobs}


def test_numbers_between_slashes_are_alternatives():
    (choices,) = read_variants(["sign,learning_rate=2e-5 / 0.0001,steps=3,rollouts=2/8"])
    assert list(choices.items()) == [
        (
            f"sign,learning_rate={rate},steps=3,rollouts={rollouts}",
            {"preset": "sign", "learning_rate": float(rate), "steps": 3, "rollouts": rollouts},
        )
        for rate in ("2e-5", "0.0001")
        for rollouts in (2, 8)
    ]


@pytest.mark.parametrize(
    ("variant", "said"),
    [
        ("grppo", "did you mean 'grpo'?"),
        ("", "unknown variant; choose from"),
        ("grpo,guae", "'guae' is no key=value"),
        ("rolouts=4", "unknown key 'rolouts'; did you mean 'rollouts'?"),
        ("rollouts=1", "rft.rollouts: Input should be greater than or equal to 2"),
        ("rollouts=2/1", "rft.rollouts: Input should be greater than or equal to 2"),
        ("learning_rate=2e-5/", "rft.learning_rate: Input should be a valid number"),
        ("preset=gpro", "gpro"),
        ("steps=", "'steps=' is no key=value"),
        ("steps=[1", "no value as params.yaml would have it"),
        ("steps.more=1", "holds no keys"),
        ("guae={anchors: false}", "guae.KEY=VALUE"),
        ("sft.epochs=2", "only keys of the `rft` section"),
        ("seed=4", "--seeds"),
    ],
)
def test_a_bad_variant_is_refused_before_anything_starts(command, variant, said):
    code, _, error = command("ablate", "guae", variant)
    assert (code, error.startswith(f"error: variant {variant!r}: "), said in error) == (2, True, True), error
