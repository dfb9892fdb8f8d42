"""Linear layers that read one input, as one product with their adapters.

What autocast, peft and the matrix library would prepare anew on each call is prepared once. An adapter stays apart
from its base in bf16: merging would round it, and the sampler would no longer be the policy that is trained.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from peft.tuners.lora import Linear as Adapted
from torch import Tensor, nn

Product = Callable[[Tensor], Tensor]  # [rows, inputs] to [rows, outputs]

_TYPICAL_ROWS = 64


class Projection:
    """`layers` have no bias. Their outputs stand side by side."""

    def __init__(self, layers: Sequence[Any], dtype: torch.dtype) -> None:
        self._bases = [getattr(layer, "base_layer", layer).weight for layer in layers]
        self._adapted = [layer for layer in layers if isinstance(layer, Adapted)]
        self._dtype = dtype

    def product(self, stand_ins: Mapping[Tensor, Tensor]) -> Product:
        """With the trained weights as they are now, or their `stand_ins`. Only adapters get gradients."""
        if not self._adapted:
            return self._of(self._bases) if self._bases[0].requires_grad else self._frozen
        factors = [_factors(layer, stand_ins) for layer in self._adapted]
        is_final = not any(weight.requires_grad for layer in self._adapted for weight in layer.parameters())
        if is_final and self._dtype == torch.float32 and self._bases[0].is_cpu:  # where the base is copied anyway
            return self._of(
                [torch.addmm(base, up, down) for base, (down, up) in zip(self._bases, factors, strict=True)]
            )
        down = torch.cat([down for down, _ in factors]).to(self._dtype)
        up = torch.block_diag(*(up.to(self._dtype) for _, up in factors))
        if down.requires_grad:
            return lambda rows: _WithAdapter.apply(rows, down, up, self)
        return lambda rows: self._frozen(rows).addmm_(rows.mm(down.T), up.T)

    def differentiable(self) -> Product:
        """Of frozen layers without adapters."""
        return lambda rows: _Frozen.apply(rows, self)

    @cached_property
    def _frozen(self) -> Product:
        return self._of(self._bases)

    @cached_property
    def _transposed(self) -> Product:
        return self._of([torch.cat(self._bases).T])

    def _of(self, weights: Sequence[Tensor]) -> Product:
        if can_pack(weights[0].device, self._dtype):
            return packed(torch.cat(list(weights)).detach().to(self._dtype))
        return partial(
            _side_by_side, weights if weights[0].dtype == self._dtype else [w.to(self._dtype) for w in weights]
        )


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, projection: Projection) -> Tensor:
        context.projection = projection
        return projection._frozen(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.projection._transposed(gradients[0]), None


class _WithAdapter(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, down: Tensor, up: Tensor, projection: Projection) -> Tensor:
        narrow = rows.mm(down.T)
        context.projection = projection
        context.save_for_backward(rows, narrow, down, up)
        return projection._frozen(rows).addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (of_output,), (rows, narrow, down, up) = gradients, context.saved_tensors
        of_narrow = of_output.mm(up)
        of_rows = context.projection._transposed(of_output).addmm_(of_narrow, down)
        return of_rows, of_narrow.T.mm(rows), of_output.T.mm(narrow), None


def _factors(layer: Any, stand_ins: Mapping[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """[rank, inputs] with the adapter's scale, and [outputs, rank]."""
    (name,) = layer.active_adapters
    down, up = (stand_ins.get(weight, weight) for weight in (layer.lora_A[name].weight, layer.lora_B[name].weight))
    return down * layer.scaling[name], up


def _side_by_side(weights: Sequence[Tensor], rows: Tensor) -> Tensor:
    """One weight made of them all would take a card's memory twice."""
    products = [rows.mm(weight.T) for weight in weights]
    return torch.cat(products, dim=1) if len(products) > 1 else products[0]


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    is_supported = has_onednn and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return device.type == "cpu" and bool(is_supported)


def packed(weight: Tensor, bias: Tensor | None = None, with_gelu: bool = False) -> Product:
    """A weight in oneDNN's own blocks, which torch would make on each call. `with_gelu` takes tanh's approximation."""
    blocks = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    activation, algorithm = ("gelu", "tanh") if with_gelu else ("none", "")
    product: Callable[..., Tensor] = torch.ops.mkldnn._linear_pointwise.default
    return lambda rows: product(rows, blocks, bias, activation, [], algorithm)


class _Lean(Adapted):
    """peft's layer with fewer passes over memory: it scales between the two factors, and leaves casts to autocast."""

    def forward(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        (name,) = self.active_adapters
        output: Tensor = self.base_layer(x)
        change: Tensor = self.lora_B[name](self.lora_A[name](x) * self.scaling[name])
        return output + change


def make_lean(model: nn.Module) -> None:
    """For the passes that run through the stock modules. The weights, and so a checkpoint, stay peft's own."""
    for layer in model.modules():
        if type(layer) is Adapted:
            layer.__class__ = _Lean
