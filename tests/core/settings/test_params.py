import re
import shutil

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.fresh import Fresh
from faithful_agent.core.settings.params import Params, load_params, read_yaml, validate_params
from faithful_agent.core.settings.profiles import switch_profile
from tests.builders import ROOT

SHIPPED = (ROOT / "params.yaml").read_text()


@pytest.fixture
def params_file(tmp_path):
    return shutil.copy(ROOT / "params.yaml", tmp_path / "params.yaml")


def switch(params_file, name):
    text, kept = switch_profile(params_file, ROOT / "profiles", name)
    params_file.write_text(text)
    return load_params(params_file), kept


def test_params_yaml_spells_out_the_defaults():
    assert read_yaml(ROOT / "params.yaml") == Params().model_dump(by_alias=True)


@pytest.mark.parametrize("name", [file.stem for file in (ROOT / "profiles").glob("*.yaml")])
def test_every_profile_loads_and_leaves_the_gate_alone(params_file, name):
    params, kept = switch(params_file, name)
    assert (params.profile, kept) == (name, [])
    ungated = {"control_ratio": 0, "control_steps": 0} if name == "paper" else {}  # the paper has no controls
    assert params.registration.gate == Params().registration.gate.model_copy(update=ungated)
    assert switch(params_file, "laptop")[0] == Params()


def test_switching_profile_keeps_edits_and_comments(params_file):
    params_file.write_text(SHIPPED.replace("rollouts: 4", "rollouts: 5").replace("rft:", "# mine\nrft:"))
    params, kept = switch(params_file, "smoke")
    assert (params.model.name, params.rft.rollouts) == ("tiny-random", 5)
    assert kept == ["rft.rollouts: 5 (the smoke profile has 4)"]
    assert "# mine" in params_file.read_text()


def test_an_unknown_profile_is_refused_with_the_choices(params_file):
    with pytest.raises(InputError, match="choose from laptop, miniwob, paper, production, screens, smoke"):
        switch(params_file, "smok")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"rft": {"rolouts": 4}}, "rft: unknown key 'rolouts'; did you mean 'rollouts'"),
        ({"regster": {}}, "did you mean 'register'"),
        ({"register": {"gate": {"trapsr": 0.5}}}, "register.gate: .* did you mean 'trap_sr'"),
        ({"ingest": {"sources": [{"type": "demo", "sed": 1}]}}, "did you mean 'seed'"),
        ({"register": {"gate": {"trap_sr": 80}}}, "trap_sr: .* less than or equal to 1"),
        ({"register": {"gate": {"trap_sr": float("nan")}}}, "trap_sr"),
        ({"rft": {"match_weight": 5 / 7}}, "above 5/7"),
        ({"rft": {"steps": True}}, "not true or false"),
        ({"rft": {"rollouts": 1}}, "rollouts"),
        ({"rft": {"fresh_traps": ["absnet"]}}, "rft: unknown trap 'absnet'; did you mean 'absent'"),
        ({"ingest": {"test_share": 0.6, "validation_share": 0.5}}, "more than 1"),
    ],
)
def test_bad_settings_are_refused_by_name(document, message):
    with pytest.raises(InputError, match=message):
        validate_params(document)


def test_a_file_saved_on_windows_reads_the_same(params_file):
    params_file.write_bytes(SHIPPED.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_params(params_file) == Params()


@pytest.mark.parametrize(
    ("text", "message"),
    [(SHIPPED + "rft: {}\n", "duplicate key"), (re.sub(r"evaluate:\n(  .*\n)+", "", SHIPPED), "'evaluate'")],
    ids=["doubled section", "missing section"],
)
def test_a_broken_file_is_named(params_file, text, message):
    params_file.write_text(text)
    with pytest.raises(InputError, match=f"(?s)params.yaml.*{message}"):
        load_params(params_file)


def test_the_paper_profile_draws_fixed_traps_uniformly(params_file):
    params, _ = switch(params_file, "paper")
    assert (params.rft.uniform_share, params.rft.min_gain, params.fresh(set())) == (1, None, Fresh())
    assert (params.ingest.recoveries, params.perturb.recoveries) == (False, False)
