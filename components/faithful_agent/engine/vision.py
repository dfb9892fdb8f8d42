"""From the processor's output to a `Screen`, and from screens to the arguments of the model's forward pass."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import count, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers.models.qwen3_vl.modeling_qwen3_vl import BaseModelOutputWithDeepstackFeatures

from faithful_agent.engine.attention import attend_block
from faithful_agent.engine.forest import Screen
from faithful_agent.engine.layers import Product, can_pack, packed

# The names in `Screen.features`. DeepStack feeds further features to the first layers.
_LISTED, _STACKED, _DEEP = "listed", "stacked", "deepstack{}"
FOR_IMAGE, FOR_TOKENS = "image.", "tokens."  # before the name of an argument that only the plain path passes on

_USUAL_OUTPUTS = {"attentions", "deepstack_features", "hidden_states", "last_hidden_state", "pooler_output"}


@torch.no_grad()
def encode(model: Any, processed: Mapping[str, Any], is_shared: bool) -> Screen:
    """Where a model cannot be handed its tower's output, the screen keeps its pixels, which each pass encodes."""
    ids = processed["input_ids"]
    given = {name: value for name, value in processed.items() if isinstance(value, Tensor) and name != "input_ids"}
    if features := _tower_output(model, given):
        given = {name: value for name, value in given.items() if not name.startswith("pixel_")}
    positions = torch.arange(ids.shape[1])[None]
    if not is_shared:
        for name, value in given.items():
            features[(FOR_TOKENS if value.shape[:2] == ids.shape else FOR_IMAGE) + name] = value
    elif "image_grid_thw" in given:  # M-RoPE
        positions = model.base_model.get_rope_index(ids, given["mm_token_type_ids"], given["image_grid_thw"])[0][:, 0]
    return Screen(ids[0], positions.contiguous(), {name: each.cpu().contiguous() for name, each in features.items()})


def _tower_output(model: Any, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if "mm_encoder_outputs" not in inspect.signature(model.forward).parameters:
        return {}
    tower = model.base_model.get_image_features
    arguments = {name: given[name] for name in inspect.signature(tower).parameters if name in given}
    output = tower(**{name: on_device(value, model) for name, value in arguments.items()}, return_dict=True)
    if "pooler_output" not in output or output.keys() - _USUAL_OUTPUTS:
        return {}
    pooled, deep = output.pooler_output, output.get("deepstack_features", ())
    if not all(isinstance(each, list | tuple) for each in deep):
        return {}
    features = {_STACKED: pooled} if isinstance(pooled, Tensor) else {_LISTED: torch.cat(list(pooled))}
    return features | {_DEEP.format(depth): torch.cat(list(each)) for depth, each in enumerate(deep)}


def on_device(tensor: Tensor, model: Any) -> Tensor:
    """Pixels also get the precision of the model's first weights, which are its tower's."""
    return tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)


def is_encoded(screen: Screen) -> bool:
    return _LISTED in screen.features or _STACKED in screen.features


def tower_arguments(screens: Sequence[Screen], device: torch.device) -> dict[str, Any]:
    """What stands in for the pixels of these screens, in the order of their tokens."""
    if not (levels := [[each.to(device) for each in level] for level in _levels(screens)]):
        return {}
    deep: Any = levels[1:]
    pooled: Any = torch.cat(levels[0]) if any(_STACKED in screen.features for screen in screens) else levels[0]
    output = BaseModelOutputWithDeepstackFeatures(pooler_output=pooled, deepstack_features=deep or None)
    return {"mm_encoder_outputs": {"image": output}}


def token_features(screens: Sequence[Screen]) -> list[Tensor]:
    """For the image tokens of these screens, [tokens, width]: their embeddings, then what each early layer adds."""
    return [torch.cat([each.flatten(0, -2) for each in level]) for level in _levels(screens)]


def _levels(screens: Sequence[Screen]) -> list[list[Tensor]]:
    """The tower's output, then each of DeepStack's, with a tensor for each encoded screen."""
    if not (features := [screen.features for screen in screens if is_encoded(screen)]):
        return []
    deep = takewhile(features[0].__contains__, map(_DEEP.format, count()))
    return [[each[name] for each in features] for name in (_LISTED if _LISTED in features[0] else _STACKED, *deep)]


def embed_patches_linearly(tower: nn.Module) -> None:
    """Qwen and GLM embed each patch by a Conv3d of the patch's own size, which takes seconds with some cuDNN builds."""
    for layer in tower.modules():
        if isinstance(layer, nn.Conv3d) and layer.groups == 1 and layer.padding == (0, 0, 0):
            vars(layer)["forward"] = partial(_convolve, layer)


def _convolve(layer: nn.Conv3d, patches: Tensor) -> Tensor:
    if patches.shape[2:] != layer.kernel_size:
        return nn.Conv3d.forward(layer, patches)
    return linear(patches.flatten(1), layer.weight.flatten(1), layer.bias)[..., None, None, None]


def fuse_siglip(tower: nn.Module) -> None:
    """On a CPU, SmolVLM's tower spends half its time in attention, in GELU and in putting weights into blocks."""
    for layer in tower.modules():
        is_siglip = type(layer).__name__ in ("Idefics3EncoderLayer", "SmolVLMEncoderLayer")
        if is_siglip and layer.get_submodule("mlp").config.hidden_act == "gelu_pytorch_tanh":  # type: ignore[union-attr]
            vars(layer)["forward"] = _SiglipLayer(layer)


class _SiglipLayer:
    def __init__(self, stock: Any) -> None:
        self._stock = stock

    @cached_property
    def _products(self) -> list[Product]:
        attention, mlp = self._stock.self_attn, self._stock.mlp
        to_heads = attention.q_proj, attention.k_proj, attention.v_proj
        return [
            packed(torch.cat([each.weight for each in to_heads]), torch.cat([each.bias for each in to_heads])),
            packed(attention.out_proj.weight, attention.out_proj.bias),
            packed(mlp.fc1.weight, mlp.fc1.bias, with_gelu=True),
            packed(mlp.fc2.weight, mlp.fc2.bias),
        ]

    def __call__(self, states: Tensor, attention_mask: Tensor | None, **options: Any) -> Any:
        stock = self._stock
        if attention_mask is not None or torch.is_grad_enabled() or not can_pack(states.device, states.dtype):
            return type(stock).forward(stock, states, attention_mask, **options)
        return torch.stack([self._tile(each) for each in states])

    def _tile(self, states: Tensor) -> Tensor:
        stock, (to_heads, from_heads, widen, narrow) = self._stock, self._products
        heads = to_heads(stock.layer_norm1(states)).unflatten(1, (3, stock.self_attn.num_heads, -1))
        # Two heads' scores still fit the cores' caches.
        pairs = heads.permute(1, 2, 0, 3).contiguous().split(2, dim=1)
        attended = [attend_block(query, key, value, None, stock.self_attn.scale) for query, key, value in pairs]
        states = from_heads(torch.cat([each.transpose(0, 1) for each in attended], dim=1).flatten(1)).add_(states)
        return narrow(widen(stock.layer_norm2(states))).add_(states)
