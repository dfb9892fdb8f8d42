"""Tiny models with random weights, made of the real classes, for trying the plumbing offline."""

import zlib
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_CLASSES: Any = transformers
_SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
_SMOLVLM_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)
_QWEN_TEMPLATE = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' }}{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}{% endfor %}"
    "{{ '<|im_end|>\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
_THINK_BLOCK = (
    "{% if add_generation_prompt %}{{ '<think>\n' }}"
    "{% if enable_thinking is false %}{{ '\n</think>\n\n' }}{% endif %}{% endif %}"
)
_QWEN_TOWER = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "num_position_embeddings": 64}
_QWEN_VISUAL = ("image_pad", "video_pad", "vision_start", "vision_end")
_QWEN_IDS = {f"{name.removesuffix('_pad')}_token_id": at for at, name in enumerate(_QWEN_VISUAL, 2)}


def build_tiny(name: str) -> tuple[Any, Any]:
    """The model and its processor, the same on every call."""
    config, processor = tiny_parts(name)
    return random_model(config), processor


def tiny_parts(name: str) -> tuple[Any, Any]:
    """The config and the processor, which cuts images as the real one does."""
    return {"tiny-random": _smolvlm, "tiny-random-qwen3-vl": _qwen3_vl, "tiny-random-qwen3.5": _qwen3_5}[name]()


def random_model(config: Any) -> Any:
    model = _CLASSES.AutoModelForImageTextToText.from_config(config)
    model.generation_config = _CLASSES.GenerationConfig(eos_token_id=1, pad_token_id=0)
    with torch.no_grad():
        for part, weight in model.named_parameters():
            if part.endswith("A_log"):  # or linear attention would forget the screen within a few tokens
                weight.fill_(-5)
            elif weight.dim() <= 1:
                adds_one = type(model.get_submodule(part.rpartition(".")[0])).__name__ == "Qwen3_5RMSNorm"
                weight.fill_(0 if part.endswith("bias") or adds_one else 1)
            else:
                # NumPy promises that this generator's stream never changes, and stored adapters need the same base.
                noise = np.random.RandomState(zlib.crc32(part.encode())).standard_normal(weight.shape)
                gain = 3 if part.startswith("lm_head") else 1  # lets an adapter reach confident answers
                weight.copy_(torch.from_numpy(noise * gain / weight[0].numel() ** 0.5))
    return model


def _smolvlm() -> tuple[Any, Any]:
    tile, patch, merge = 64, 8, 2
    tokenizer = byte_tokenizer("<pad>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>")
    text = {"model_type": "llama", "num_key_value_heads": 2, "max_position_embeddings": 2048, "pad_token_id": 0}
    config = _CLASSES.Idefics3Config(
        vision_config={**_SHAPE, "image_size": tile, "patch_size": patch},
        text_config={**_SHAPE, **text, "vocab_size": len(tokenizer)},
        scale_factor=merge,
        image_token_id=2,
        pad_token_id=0,
        tie_word_embeddings=False,
    )
    images = _CLASSES.Idefics3ImageProcessor(size={"longest_edge": tile}, max_image_size={"longest_edge": tile})
    options = {"image_seq_len": (tile // patch // merge) ** 2, "chat_template": _SMOLVLM_TEMPLATE}
    return config, _CLASSES.Idefics3Processor(images, tokenizer, **options)


def _qwen3_vl() -> tuple[Any, Any]:
    processor = _qwen_processor(_QWEN_TEMPLATE)
    config = _CLASSES.Qwen3VLConfig(
        vision_config={**_QWEN_TOWER, "out_hidden_size": _SHAPE["hidden_size"], "deepstack_visual_indexes": [0, 1]},
        text_config=_qwen_text(processor, mrope_section=[4, 2, 2]),
        **_QWEN_IDS,
    )
    return config, processor


def _qwen3_5() -> tuple[Any, Any]:
    processor = _qwen_processor(_QWEN_TEMPLATE + _THINK_BLOCK, "<think>", "</think>")
    linear = {"key_head_dim": 16, "value_head_dim": 16, "num_key_heads": 1, "num_value_heads": 2}
    config = _CLASSES.Qwen3_5Config(
        vision_config={**_QWEN_TOWER, "out_hidden_size": _SHAPE["hidden_size"]},
        text_config={
            **_qwen_text(processor, mrope_section=[2, 1, 1], partial_rotary_factor=0.5),
            **{f"linear_{name}": value for name, value in linear.items()},
            "layer_types": ["linear_attention", "full_attention"],
        },
        **_QWEN_IDS,
    )
    return config, processor


def _qwen_text(processor: Any, **rope: object) -> dict[str, object]:
    return {
        **_SHAPE,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 8192,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10_000, "mrope_interleaved": True, **rope},
        "vocab_size": len(processor.tokenizer) + 7,  # the real one has spare rows too
    }


def _qwen_processor(template: str, *tags: str) -> Any:
    tokenizer = byte_tokenizer(*(f"<|{name}|>" for name in ("endoftext", "im_end", *_QWEN_VISUAL, "im_start")))
    tokenizer.add_tokens(["<tool_call>", "</tool_call>", *tags])
    images = _CLASSES.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 64**2, "longest_edge": 4096**2})
    return _CLASSES.Qwen3VLProcessor(images, tokenizer, _CLASSES.Qwen3VLVideoProcessor(), chat_template=template)


def byte_tokenizer(*special: str, **options: object) -> Any:
    """A token for each byte. The first special token pads, and the second ends a turn."""
    vocabulary = [*special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: at for at, token in enumerate(vocabulary)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(list(special))
    options = {"pad_token": special[0], "eos_token": special[1], **options}
    return _CLASSES.PreTrainedTokenizerFast(tokenizer_object=backend, **options)
