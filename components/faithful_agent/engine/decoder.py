"""The language model of SmolVLM and of Qwen3-VL in few operations, on the stock model's own weights.

The stock modules take about 80 operations a layer, and these about 35. Their number is what bounds decoding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu
from torch.utils.checkpoint import checkpoint

from faithful_agent.engine.attention import Layout
from faithful_agent.engine.forest import Screen
from faithful_agent.engine.layers import Product, Projection
from faithful_agent.engine.vision import token_features


def is_fusable(config: Any) -> bool:
    text = config.get_text_config()
    return (
        text.model_type in ("llama", "qwen3_vl_text")
        and (text.hidden_act, text.rope_parameters["rope_type"]) == ("silu", "default")
        and not (text.attention_bias or getattr(text, "mlp_bias", False))
    )


@dataclass(frozen=True)
class _Block:
    attention_norm: Tensor
    to_heads: Product  # queries, keys and values
    head_norms: Tensor | None  # Qwen's, of queries and keys: [heads, head_dim]
    from_heads: Product
    mlp_norm: Tensor
    widen: Product  # gates and values
    narrow: Product


@dataclass(frozen=True)
class Weights:
    """A snapshot, which does not follow an update."""

    blocks: Sequence[_Block]
    norm: Tensor
    head: Product


class Decoder:
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self._model, self._stock, self._dtype = model, model.get_decoder(), dtype
        text = model.config.get_text_config()
        self._heads, self._key_heads = text.num_attention_heads, text.num_key_value_heads
        self._epsilon = text.rms_norm_eps
        self._scale: float = self._stock.layers[0].self_attn.scaling
        self._head = Projection([model.get_output_embeddings()], dtype)
        self._projections = [
            [Projection(each, dtype) for each in _linear_layers(layer)] for layer in self._stock.layers
        ]
        self._is_final = not any(weight.requires_grad for weight in model.parameters())
        self._final: Weights | None = None

    def weights(self, stand_ins: Mapping[str, Tensor] | None = None) -> Weights:
        """`stand_ins` take the place of the adapter's weights of the same names."""
        if self._final:
            return self._final
        by_weight = {self._model.get_parameter(name): other for name, other in (stand_ins or {}).items()}
        blocks = []
        for layer, projections in zip(self._stock.layers, self._projections, strict=True):
            to_heads, from_heads, widen, narrow = (each.product(by_weight) for each in projections)
            first = layer.input_layernorm.weight.to(self._dtype)
            second = layer.post_attention_layernorm.weight.to(self._dtype)
            blocks.append(_Block(first, to_heads, self._head_norms(layer.self_attn), from_heads, second, widen, narrow))
        head = self._head.differentiable() if torch.is_grad_enabled() else self._head.product({})
        weights = Weights(blocks, self._stock.norm.weight.to(self._dtype), head)
        self._final = weights if self._is_final else None
        return weights

    def logits(
        self,
        weights: Weights,
        ids: Tensor,
        positions: Tensor,
        screens: Sequence[Screen],
        layout: Layout,
        at: Tensor | None,
    ) -> Tensor:
        """[len(at), vocabulary], or for every token."""
        states = self._stock.embed_tokens(ids).to(self._dtype)  # [tokens, width]
        features = [each.to(states) for each in token_features(screens)]
        deep = features[1:]
        if features:
            image = (ids == self._model.config.image_token_id).nonzero()[:, 0]
            states = states.index_copy(0, image, features[0])
        cos, sin = (each[0, :, None] for each in self._stock.rotary_emb(states, positions))  # [tokens, 1, head_dim]
        ahead, behind = sin.chunk(2, dim=2)
        rotation = cos, torch.cat([-ahead, behind], dim=2)
        saves_memory = torch.is_grad_enabled() and self._stock.is_activation_checkpointing
        for depth, block in enumerate(weights.blocks):
            is_last = depth + 1 == len(weights.blocks) and depth >= len(deep)
            arguments = block, depth, states, rotation, layout, at if is_last else None
            states = (
                checkpoint(self._block, *arguments, use_reentrant=False) if saves_memory else self._block(*arguments)
            )
            if depth < len(deep):
                states = states.index_add(0, image, deep[depth])
        return weights.head(self._normed(states if is_last or at is None else states[at], weights.norm))

    def _block(
        self,
        block: _Block,
        depth: int,
        states: Tensor,
        rotation: tuple[Tensor, Tensor],
        layout: Layout,
        at: Tensor | None,
    ) -> Tensor:
        """Goes on from the attention with the tokens `at` alone."""
        heads = block.to_heads(self._normed(states, block.attention_norm)).unflatten(1, (-1, rotation[0].shape[2]))
        turning, value = heads.split([self._heads + self._key_heads, self._key_heads], dim=1)
        if block.head_norms is not None:
            turning = rms_norm(turning, turning.shape[2:], eps=self._epsilon) * block.head_norms
        turned = torch.addcmul(turning * rotation[0], turning.roll(turning.shape[2] // 2, dims=2), rotation[1])
        query, key = turned.split([self._heads, self._key_heads], dim=1)
        attended = layout.attend(depth, query, key, value, self._scale).flatten(1)
        if at is not None:
            states, attended = states[at], attended[at]
        states = states + block.from_heads(attended)
        return states + block.narrow(_Gated.apply(block.widen(self._normed(states, block.mlp_norm))))

    def _normed(self, states: Tensor, weight: Tensor) -> Tensor:
        if states.requires_grad:
            normed: Tensor = _Normed.apply(states, weight, self._epsilon)
            return normed
        return rms_norm(states, weight.shape, weight, self._epsilon)

    def _head_norms(self, attention: Any) -> Tensor | None:
        if not hasattr(attention, "q_norm"):
            return None
        norms = attention.q_norm.weight.expand(self._heads, -1), attention.k_norm.weight.expand(self._key_heads, -1)
        return torch.cat(norms).to(self._dtype)


def _linear_layers(layer: Any) -> list[list[Any]]:
    attention, mlp = layer.self_attn, layer.mlp
    return [
        [attention.q_proj, attention.k_proj, attention.v_proj],
        [attention.o_proj],
        [mlp.gate_proj, mlp.up_proj],
        [mlp.down_proj],
    ]


class _Normed(torch.autograd.Function):
    """RMSNorm with a frozen weight. On a CPU torch goes back through it in a dozen passes, most of them in fp32."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(states, dim=1, keepdim=True, dtype=torch.float32)
        scale = (length.square_() / states.shape[1] + epsilon).rsqrt_()
        unit = (states * scale).to(states.dtype)
        context.save_for_backward(unit, scale.to(states.dtype), weight)
        return torch.mul(unit, weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        unit, scale, weight = context.saved_tensors
        of_unit = gradients[0] * weight
        along = (of_unit * unit).sum(dim=1, keepdim=True)
        return of_unit.addcmul_(unit, along, value=-1 / unit.shape[1]).mul_(scale), None, None


class _Gated(torch.autograd.Function):
    """SwiGLU on gates and values side by side. Their gradients are written side by side too, which spares a copy."""

    @staticmethod
    def forward(context: Any, both: Tensor) -> Tensor:
        gates, values = both.chunk(2, dim=1)
        opened = silu(gates)
        context.save_for_backward(both, opened)
        return opened * values

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (of_output,), (both, opened) = gradients, list[Tensor](context.saved_tensors)
        (gates, values), of_both = both.chunk(2, dim=1), torch.empty_like(both)
        of_gates, of_values = of_both.chunk(2, dim=1)
        torch.ops.aten.silu_backward(of_output * values, gates, grad_input=of_gates)
        torch.mul(of_output, opened, out=of_values)
        return of_both
