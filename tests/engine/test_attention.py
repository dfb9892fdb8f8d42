import pytest
import torch

from faithful_agent.engine import attention


@pytest.mark.parametrize("has_amx", [True, False])
def test_in_bf16_a_block_attends_as_in_fp32_on_either_kind_of_cpu(has_amx, monkeypatch):
    monkeypatch.setattr(attention, "_has_amx", lambda: has_amx)
    rng = torch.Generator().manual_seed(0)
    inputs = [torch.randn(heads, 40, 16, generator=rng) for heads in (2, 2, 2)]
    visible = torch.ones(40, 40, dtype=torch.bool).tril()

    def results(dtype):
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        attended = attention.attend_block(*leaves, attention.bias_of(visible, dtype), 0.25)
        return [each.float() for each in (attended, *torch.autograd.grad(attended.square().sum(), leaves))]

    for found, expected in zip(results(torch.bfloat16), results(torch.float32), strict=True):
        assert (found - expected).norm() < 0.02 * expected.norm()
