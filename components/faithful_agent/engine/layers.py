"""Linear layers made ready for decoding, where each is called thousands of times on a few rows with fixed weights.

What autocast, peft and the matrix library would prepare anew on each call is prepared once. In bf16 the adapter
stays apart from its base: merging would round it, and the sampler would no longer be the policy that is trained.

With few rows a CPU mostly waits for memory. So weights that were published in 16 bits are read as such, and
multiplied in fp32.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from peft.tuners.lora import Linear
from peft.tuners.lora import Linear as Adapted
from torch import Tensor, nn
from torch.nn.functional import linear

from faithful_agent.engine.policy import Policy
from faithful_agent.engine.vision import has_onednn

Layer = Callable[[Tensor], Tensor]

_TYPICAL_ROWS = 8
_FP16_FLOOR = 2**-25  # fp16 holds a bf16 value exactly, but for the very smallest, which it rounds by at most this


@contextmanager
def prepacked_layers(policy: Policy) -> Iterator[None]:
    """For a forest. Inside another such block it does nothing."""
    head = policy.model.get_output_embeddings()
    is_wanted = policy.architecture.shares_prefixes and "forward" not in vars(head)
    layers = [*_outermost(policy.model.get_decoder()), head] if is_wanted else []
    try:
        with torch.no_grad():
            for layer in layers:
                vars(layer)["forward"] = _prepared(policy, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _prepared(policy: Policy, layer: Adapted | nn.Linear) -> Layer:
    if isinstance(layer, Adapted):
        return _adapted(policy, layer)
    return _halved(policy, layer) or _plain(layer.weight, layer.bias, policy.dtype)


def _outermost(module: nn.Module) -> Iterator[Adapted | nn.Linear]:
    if isinstance(module, Adapted | nn.Linear):
        yield module
    else:
        for child in module.children():
            yield from _outermost(child)


def _adapted(policy: Policy, layer: Any) -> Layer:
    (name,) = layer.active_adapters
    weight, bias, dtype = layer.base_layer.weight, layer.base_layer.bias, policy.dtype
    halved = _halved(policy, layer.base_layer)
    if not halved and dtype == torch.float32 and weight.is_cpu:  # where the weight is copied anyway
        return _plain(weight + layer.get_delta_weight(name), bias, dtype)
    base = halved or _plain(weight, bias, dtype)
    thin = torch.float32 if weight.is_cpu else dtype  # there, a small product is far slower in bf16
    down, up = (part[name].weight.to(dtype).to(thin).T.contiguous() for part in (layer.lora_A, layer.lora_B))
    scale = layer.scaling[name]

    def in_fp32(inputs: Tensor) -> Tensor:
        rows = inputs[0]
        return base(rows).addmm_(rows.mm(down), up, alpha=scale)[None]

    def forward(inputs: Tensor) -> Tensor:
        rows = inputs[0].to(thin)  # a forest is one sequence
        narrow = rows.new_empty(len(rows), len(up)).addmm_(rows, down, beta=0)  # autocast leaves in-place calls alone
        return base(inputs)[0].to(thin).addmm_(narrow, up, alpha=scale).to(dtype)[None]

    return in_fp32 if dtype == torch.float32 else forward


def _halved(policy: Policy, layer: Any) -> Layer | None:
    """A frozen layer with its weight kept in fp16, if that loses nothing. It is packed once for a policy's life."""
    weight = layer.weight
    has_kernels = _can_pack(weight) and "fbgemm" in torch.backends.quantized.supported_engines
    if weight.requires_grad or policy.dtype != torch.float32 or not has_kernels:
        return None
    if layer not in policy.halved:
        is_exact = (weight - weight.half()).abs_().max() <= _FP16_FLOOR
        policy.halved[layer] = torch.ops.quantized.linear_prepack_fp16(weight, layer.bias) if is_exact else None
    packed = policy.halved[layer]
    product: Callable[..., Tensor] = torch.ops.quantized.linear_dynamic_fp16.default
    return None if packed is None else lambda inputs: product(inputs, packed)


def _plain(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Layer:
    weight, bias = weight.to(dtype), None if bias is None else bias.to(dtype)
    if not _can_pack(weight):
        return lambda inputs: linear(inputs.to(dtype), weight, bias)
    # With few rows, most of a product's time goes to putting the weight into oneDNN's blocks.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    product: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise.default
    return lambda inputs: product(inputs.to(dtype), packed, bias, "none", [], "")


def _can_pack(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and has_onednn()
        and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


# peft's LoRA layer with fewer passes over memory. Its weights, and so a checkpoint, are peft's own.


class _Lean(Linear):
    """Scales the few columns between the two factors, not the output, and leaves all casts to autocast."""

    def forward(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        (name,) = self.active_adapters
        output: Tensor = self.base_layer(x)
        change: Tensor = self.lora_B[name](self.lora_A[name](x) * self.scaling[name])
        return output + change


def make_lean(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is Linear:
            layer.__class__ = _Lean
