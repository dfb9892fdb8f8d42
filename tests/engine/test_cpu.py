"""What makes a CPU faster changes no number."""

import os

import pytest
import torch
from peft.tuners.lora import Linear
from torch.testing import assert_close

from faithful_agent.cli.main import tune_process
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion, score
from faithful_agent.engine.vision import has_onednn
from tests.equivalence import QUESTIONS, check_sampling
from tests.tiny import gradients, tiny_policy

on_x86 = pytest.mark.skipif(torch.cuda.is_available() or not has_onednn(), reason="these kernels are for x86 CPUs")


@on_x86
@pytest.mark.parametrize(("published", "is_halved"), [(torch.bfloat16, True), (torch.float32, False)])
def test_weights_are_read_in_16_bits_only_where_that_is_exact(published, is_halved):
    policy = tiny_policy(max_answer_tokens=8)
    for weight in policy.model.parameters():
        weight.data = weight.data.to(published).float()
    sample(policy, policy.prompts(QUESTIONS[:1]))
    for weight in policy.trainable().values():  # an update, which what was packed must not hide
        weight.data *= 1.5
    check_sampling(policy, 2e-4)
    assert {packed is not None for packed in policy.halved.values()} == {is_halved}


@on_x86
def test_the_fused_activation_is_the_stock_one():
    block, states = tiny_policy().model.model.vision_model.encoder.layers[0].mlp, 3 * torch.randn(1, 9, 64)
    expected = type(block).forward(block, states)
    block.activation_fn = None
    with torch.no_grad():
        assert_close(block(states), expected)


def test_the_lean_adapter_is_pefts():
    def outcome():
        (log_probs,) = score(policy, [Completion(policy.prompts(QUESTIONS[:1])[0], (9, 10, 11))])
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
