"""What makes a CPU faster changes no number."""

import os

import pytest
import torch
from peft.tuners.lora import Linear
from torch.testing import assert_close

from faithful_agent.cli.main import tune_process
from faithful_agent.engine.layers import can_pack
from faithful_agent.engine.sampling import sample
from tests.equivalence import QUESTIONS
from tests.tiny import gradients, stock, stock_log_probs, tiny_policy

on_x86 = pytest.mark.skipif(
    torch.cuda.is_available() or not can_pack(torch.device("cpu"), torch.float32),
    reason="these kernels are for x86 CPUs",
)


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_what_was_packed_hides_no_update(tuning):
    policy = tiny_policy(tuning=tuning, max_answer_tokens=8)
    sample(policy, policy.prompts(QUESTIONS[:1]))
    for weight in policy.trainable().values():
        weight.data *= 1.2
    ((found,),) = sample(policy, policy.prompts(QUESTIONS[:1]))
    with stock(policy), torch.no_grad():
        assert_close(
            torch.tensor(found.log_probs), stock_log_probs(policy, QUESTIONS[0], found.ids).cpu(), atol=2e-4, rtol=0
        )


@on_x86
def test_the_fused_tower_layer_is_the_stock_one():
    layer, states = tiny_policy().model.model.vision_model.encoder.layers[0], 3 * torch.randn(2, 9, 64)
    for weight in layer.parameters():
        weight.data.normal_(std=0.2)
    expected = type(layer).forward(layer, states, None)
    layer.mlp.activation_fn = None
    with torch.no_grad():
        assert_close(layer(states, None), expected, atol=1e-4, rtol=0)


def test_the_lean_adapter_is_pefts():
    def outcome():
        with stock(policy):
            log_probs = stock_log_probs(policy, QUESTIONS[0], (9, 10, 11))
        log_probs.sum().backward()
        return log_probs, gradients(policy)

    policy = tiny_policy()
    ours, adapted = outcome(), [layer for layer in policy.model.modules() if isinstance(layer, Linear)]
    assert Linear not in set(map(type, adapted))
    for layer in adapted:
        layer.__class__ = Linear
    assert_close(ours, outcome())


@pytest.mark.parametrize(
    ("own", "expected"), [({}, ("PASSIVE", True)), ({"OMP_WAIT_POLICY": "ACTIVE"}, ("ACTIVE", False))]
)
def test_idle_threads_sleep_unless_the_user_says_otherwise(monkeypatch, own, expected):
    monkeypatch.setattr(os, "environ", dict(own))
    tune_process()
    assert (os.environ["OMP_WAIT_POLICY"], "GOMP_SPINCOUNT" in os.environ) == expected
