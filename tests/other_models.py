"""Tiny random models of the real classes, beyond those that the library builds. Each is a config and a processor."""

import transformers as hf

from faithful_agent.engine.tiny import byte_tokenizer, tiny_parts

SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SHAPE | {"num_key_value_heads": 1, "max_position_embeddings": 8192, "pad_token_id": 0}


def template(start, opening, image, closing):
    """`opening` starts a turn, and has `ROLE` in its role's place."""
    return (
        f"{start}{{% for message in messages %}}{opening.replace('ROLE', '{{ message.role }}')}"
        f"{{% for part in message.content %}}{{{{ '{image}' if part.type == 'image' else part.text }}}}{{% endfor %}}"
        f"{closing}{{% endfor %}}{{% if add_generation_prompt %}}{opening.replace('ROLE', 'assistant')}{{% endif %}}"
    )


def qwen3_vl_moe():
    dense, processor = tiny_parts("tiny-random-qwen3-vl")
    settings = dense.to_dict()
    for part in (settings, settings["text_config"], settings["vision_config"]):
        del part["model_type"]
    # Every expert is chosen, since in bf16 a near tie between two would pass for an error.
    settings["text_config"] |= {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    return hf.Qwen3VLMoeConfig(**settings), processor


def qwen3_vl_thinking():
    config, processor = tiny_parts("tiny-random-qwen3-vl")
    processor.chat_template += "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}\n"
    return config, processor


def glm4v():
    """No token ends a turn: the next turn's tag does."""
    marks = ["image", "video", "begin_of_image", "end_of_image", "begin_of_video", "end_of_video"]
    roles = ["system", "user", "assistant"]
    tokenizer = byte_tokenizer("<pad>", "<|endoftext|>", *(f"<|{name}|>" for name in (*marks, *roles)))
    names = ["image", "video", "image_start", "image_end", "video_start", "video_end"]
    rope = {"rope_type": "default", "rope_theta": 10_000, "mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5}
    config = hf.Glm4vConfig(
        vision_config={"depth": 1, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32},
        text_config=TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        **{f"{name}_token_id": at for at, name in enumerate(names, 2)},
    )
    chat = template("", "<|ROLE|>\n", "<|begin_of_image|><|image|><|end_of_image|>", "")
    images = hf.Glm4vImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 28**2 * 15000})
    return config, hf.Glm4vProcessor(images, tokenizer, hf.Glm4vVideoProcessor(), chat_template=chat)


def gemma4():
    """With a window far shorter than a prompt, images that attend both ways, and layers that share keys."""
    names = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>", "audio": "<|audio|>"}
    names = {f"{name}_token": text for name, text in (names | {"boa": "<|audio>", "eoa": "<audio|>"}).items()}
    special = "<pad>", "<eos>", *names.values(), "<|video|>", "<bos>", "<|turn>", "<turn|>"
    tokenizer = byte_tokenizer(*special, bos_token="<bos>", extra_special_tokens=names)
    text = {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "sliding_window": 16,
        "use_bidirectional_attention": "vision",
        "final_logit_softcapping": 30.0,
        **dict.fromkeys(["head_dim", "global_head_dim", "hidden_size_per_layer_input"], 8),
        **dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], len(tokenizer)),
    }
    tower = {"num_hidden_layers": 1, "num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 128}
    config = hf.Gemma4Config(
        text_config=TEXT | text,
        vision_config=SHAPE | tower | {"patch_size": 4},
        tie_word_embeddings=False,
        **{f"{name}_token_id": at for at, name in [(2, "image"), (3, "boi"), (4, "eoi"), (5, "audio"), (8, "video")]},
    )
    chat = template("<bos>", "<|turn>ROLE\n", "<|image|>", "<turn|>\n")
    parts = hf.Gemma4AudioFeatureExtractor(), hf.Gemma4ImageProcessor(patch_size=4), tokenizer
    return config, hf.Gemma4Processor(*parts, hf.Gemma4VideoProcessor(), chat_template=chat)


def smolvlm2(**text):
    first, processor = tiny_parts("tiny-random")
    config = hf.SmolVLMConfig(
        vision_config=SHAPE | {"image_size": 64, "patch_size": 8},
        text_config=TEXT | {"model_type": "llama", "vocab_size": first.text_config.vocab_size} | text,
        **{"scale_factor": 2, "image_token_id": 2, "pad_token_id": 0, "tie_word_embeddings": False},
    )
    images = hf.SmolVLMImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 64})
    parts = images, processor.tokenizer, hf.SmolVLMVideoProcessor()
    return config, hf.SmolVLMProcessor(*parts, image_seq_len=16, chat_template=processor.chat_template)


def smolvlm2_with_a_window():
    return smolvlm2(model_type="mistral", sliding_window=16)


def llava():
    """One of the many that the library knows nothing of."""
    tokenizer = byte_tokenizer("<pad>", "</s>", "<image>")
    config = hf.LlavaConfig(
        vision_config=SHAPE | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 8},
        text_config=TEXT | {"model_type": "llama", "vocab_size": len(tokenizer)},
        image_token_index=2,
    )
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    options = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    return config, hf.LlavaProcessor(images, tokenizer, chat_template=template("", "ROLE:", "<image>", " "), **options)


def mllama():
    """It looks at the image through cross-attention, and cannot be handed its tower's output."""
    tokenizer = byte_tokenizer("<pad>", "<|eot_id|>", "<|image|>", "<|begin_of_text|>", bos_token="<|begin_of_text|>")
    tower = {"hidden_size": 16, "intermediate_size": 32, "attention_heads": 2, "vision_output_dim": 32}
    tower |= {"num_hidden_layers": 1, "num_global_layers": 1, "intermediate_layers_indices": [0]}
    text = {"vocab_size": len(tokenizer), "cross_attention_layers": [1], "bos_token_id": 3, "eos_token_id": 1}
    config = hf.MllamaConfig(
        vision_config=tower | {"image_size": 32, "patch_size": 16}, text_config=TEXT | text, image_token_index=2
    )
    chat = template("<|begin_of_text|>", "ROLE\n", "<|image|>", "<|eot_id|>")
    images = hf.MllamaImageProcessor(size={"height": 32, "width": 32})
    return config, hf.MllamaProcessor(images, tokenizer, chat_template=chat)
