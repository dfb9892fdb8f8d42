import json

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.settings.runtime import DeepSpeed, zero_config
from faithful_agent.pipeline.runners import launcher

FOR_TRAINER = {
    "fp16": {"enabled": "auto"},
    "scheduler": {"type": "WarmupLR", "params": {"warmup_num_steps": "auto"}},
    "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto", "offload_optimizer": {"device": "cpu"}},
    "train_batch_size": 64,
    "wall_clock_breakdown": True,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_config_passes_through_less_what_params_decide(tmp_path, encoding):
    (tmp_path / "own.json").write_text(json.dumps(FOR_TRAINER), encoding=encoding)
    assert zero_config(DeepSpeed(config=str(tmp_path / "own.json"))) == {
        "fp16": {},
        "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}},
        "wall_clock_breakdown": True,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "neither ZeRO stage 2 nor 3"),
        ("[]", "no DeepSpeed config"),
        ('{"zero_optimization": {"stage": 2},}', "line 1 column"),
        ('{"zero_optimization": {"stage": 2}, "fp16": {"enabled": true}}', "model.precision"),
    ],
)
def test_a_config_that_cannot_serve_says_why(tmp_path, text, message):
    (tmp_path / "own.json").write_text(text)
    with pytest.raises(InputError, match=message):
        zero_config(DeepSpeed(config=str(tmp_path / "own.json")))


def test_without_deepspeed_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(launcher, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"faithful-agent\[deepspeed\]"):
        launcher.launch("sft", validate_params({"runtime": {"deepspeed": {"zero": 2}}}), print)
