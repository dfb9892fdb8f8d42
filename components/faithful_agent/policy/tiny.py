"""A tiny SmolVLM with random weights, made of the real classes, for trying the plumbing offline."""

import zlib
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_SPECIAL = ["<pad>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
_TILE, _PATCH, _MERGE = 64, 8, 2
_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)


def build_tiny() -> tuple[Any, Any]:
    """The model and its processor, the same on every call."""
    classes: Any = transformers
    processor = _processor(classes)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = classes.Idefics3Config(
        vision_config={**shape, "image_size": _TILE, "patch_size": _PATCH},
        text_config={
            **shape,
            "model_type": "llama",
            "num_key_value_heads": 2,
            "vocab_size": len(processor.tokenizer),
            "max_position_embeddings": 2048,
            "pad_token_id": 0,
        },
        scale_factor=_MERGE,
        image_token_id=_SPECIAL.index("<image>"),
        pad_token_id=0,
        tie_word_embeddings=False,
    )
    model = classes.Idefics3ForConditionalGeneration(config)
    model.generation_config = classes.GenerationConfig(
        eos_token_id=_SPECIAL.index("<end_of_utterance>"), pad_token_id=0
    )
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.dim() == 1:
                weight.fill_(0 if name.endswith("bias") else 1)
            else:
                # NumPy promises that this generator's stream never changes, and stored adapters need the same base.
                noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(weight.shape)
                gain = 3 if name.startswith("lm_head") else 1  # lets an adapter reach confident answers
                weight.copy_(torch.from_numpy(noise * gain / weight[0].numel() ** 0.5))
    return model, processor


def _processor(classes: Any) -> Any:
    vocabulary = [*_SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: at for at, token in enumerate(vocabulary)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(_SPECIAL)
    tokenizer = classes.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=_SPECIAL[0], eos_token=_SPECIAL[1])
    images = classes.Idefics3ImageProcessor(size={"longest_edge": _TILE}, max_image_size={"longest_edge": _TILE})
    tokens_per_tile = (_TILE // _PATCH // _MERGE) ** 2
    return classes.Idefics3Processor(images, tokenizer, image_seq_len=tokens_per_tile, chat_template=_TEMPLATE)
