"""What we know of each kind of model. One that is not in the table is run just as transformers runs it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import nn


def _pixel_count(images: Any, max_pixels: int) -> dict[str, Any]:
    """Despite their names, both edges are counts of pixels."""
    return {"size": {"shortest_edge": min(images.size["shortest_edge"], max_pixels), "longest_edge": max_pixels}}


def _pixel_count_of_all_frames(images: Any, max_pixels: int) -> dict[str, Any]:
    """GLM's processor makes a short clip of a picture, and counts the pixels of each frame."""
    return _pixel_count(images, max_pixels * images.temporal_patch_size)


def _tiles(images: Any, max_pixels: int) -> dict[str, Any]:
    """One tile holds the whole screen; a budget of four or more tiles adds a grid of close-ups."""
    tile = images.max_image_size["longest_edge"]
    across = max(math.isqrt(max_pixels) // tile, 1)
    return {"do_image_splitting": across > 1, "size": {"longest_edge": across * tile}}


def shrink_tile(processor: Any, max_pixels: int) -> bool:
    """Whether SmolVLM's one tile had more pixels than the budget. It loses whole rows and columns of tokens."""
    images = processor.image_processor
    if not hasattr(images, "max_image_size"):
        return False
    tile = images.max_image_size["longest_edge"]
    token = tile // math.isqrt(processor.image_seq_len)
    across = max(math.isqrt(max_pixels) // token, 1)
    if across * token >= tile:
        return False
    images.max_image_size, processor.image_seq_len = {"longest_edge": across * token}, across**2
    return True


def _soft_tokens(images: Any, max_pixels: int) -> dict[str, Any]:
    """Gemma takes one of five budgets: the largest that fits, or else the smallest."""
    fitting = max_pixels // (images.patch_size * images.pooling_kernel_size) ** 2
    return {"max_soft_tokens": max((budget for budget in (140, 280, 560, 1120) if budget <= fitting), default=70)}


@dataclass(frozen=True)
class Architecture:
    # (image processor, pixel budget) -> its options. Without this, `model.max_pixels` has no effect.
    sizing: Callable[[Any, int], dict[str, Any]] | None = None
    # Whether a forest is exact: tokens must meet nowhere but in the attention function, under a plain causal mask.
    shares_prefixes: bool = False
    # Whether the model takes vision features in another precision than its embeddings'.
    mixes_precisions: bool = False

    def image_options(self, processor: Any, max_pixels: int) -> dict[str, Any]:
        return self.sizing(processor.image_processor, max_pixels) if self.sizing else {}


_QWEN = Architecture(_pixel_count, mixes_precisions=True)
_BY_MODEL_TYPE = {
    "gemma4": Architecture(_soft_tokens, mixes_precisions=True),
    "glm4v": Architecture(_pixel_count_of_all_frames, shares_prefixes=True, mixes_precisions=True),
    "idefics3": Architecture(_tiles, shares_prefixes=True, mixes_precisions=True),
    "qwen2_vl": _QWEN,
    "qwen2_5_vl": _QWEN,
    "qwen3_5": _QWEN,
    "qwen3_5_moe": _QWEN,
    "qwen3_vl": replace(_QWEN, shares_prefixes=True),
    "qwen3_vl_moe": replace(_QWEN, shares_prefixes=True),
    "smolvlm": Architecture(_tiles, shares_prefixes=True),
}
# SmolVLM's classes take any language model, which may have a sliding window or linear attention.
_PLAINLY_CAUSAL = ("glm4v_text", "llama", "qwen3_vl_moe_text", "qwen3_vl_text")


def architecture_of(config: Any) -> Architecture:
    known = _BY_MODEL_TYPE.get(config.model_type, Architecture())
    return known if config.get_text_config().model_type in _PLAINLY_CAUSAL else replace(known, shares_prefixes=False)


def vision_modules(model: Any) -> list[nn.Module]:
    """All that stands beside the language model and its head. It is never trained."""
    decoder, head, found = model.get_decoder(), model.get_output_embeddings(), []
    for module in model.modules():
        if module is not decoder and decoder in module.modules():
            found += [child for child in module.children() if child is not head and decoder not in child.modules()]
    return found


def lora_targets(model: Any) -> str:
    """A pattern for the linear layers of the language model's blocks, but not for what routes to experts."""
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    linear = [name for name, module in decoder.named_modules(prefix=prefix) if isinstance(module, nn.Linear)]
    kept = [name for name in linear if re.search(r"\.\d+\.", name) and not re.search(r"router|\.gate$", name)]
    return "|".join(sorted({re.sub(r"(?<=\.)\d+(?=\\\.)", r"\\d+", re.escape(name)) for name in kept}))
