"""A tiny policy, and the stock model's way to the same numbers."""

from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory

import torch
from PIL import Image

from faithful_agent.core.agent import Question
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine.attention import IMPLEMENTATION
from faithful_agent.engine.loading import new_policy
from faithful_agent.engine.tiny import random_model
from tests import other_models

ARCHITECTURES = {"smolvlm": {}, "qwen3-vl": {"name": "tiny-random-qwen3-vl", "dialect": "mobile_use"}}


@cache
def _saved(name):
    config, processor = getattr(other_models, name)()
    folder = TemporaryDirectory()
    model = random_model(config)
    for part, weight in model.named_parameters():
        # Gemma leaves the scale of its attention to these weights. Unscaled, it would magnify bf16's rounding.
        if name == "gemma4" and part.endswith("q_norm.weight"):
            weight.data /= len(weight) ** 0.5
    model.save_pretrained(folder.name)
    processor.save_pretrained(folder.name)
    return folder


def model_named(name):
    """The `model.name` of a tiny model, from the library or from other_models.py."""
    return name if name.startswith("tiny-random") else _saved(name).name


def tiny_policy(runtime=None, tuning="lora", **settings):
    """The adapter starts away from zero, so that it shows in outputs and all its weights get gradients."""
    model = Model(
        **{"name": "tiny-random", "precision": "fp32", "max_pixels": 128**2, "max_answer_tokens": 24} | settings
    )
    policy = new_policy(model, Sft(tuning=tuning, lora_rank=4, lora_alpha=8), runtime)
    with torch.no_grad():
        for weight in policy.trainable().values() if policy.adapter else ():
            weight.normal_(std=0.05)
    return policy


def watching(policy, watch):
    """`watch` gets the logits of each pass, and may give others in their place."""

    def distribution(logits, temperature):
        changed = watch(logits)
        return type(policy).distribution(policy, logits if changed is None else changed, temperature)

    policy.distribution = distribution
    return policy


def question(goal, colour="red", size=(60, 120), **changes):
    image = Image.new("RGB", size, colour)
    image.paste("white", (5, 5, 30, 40))
    return Question(f"{colour}{size}", lambda: image, Size(*size), goal, **changes)


# Two screens of different shapes, goals that share a beginning, and one task twice.
QUESTIONS = [
    question("Open Clock"),
    question("Open Mail", "blue", (100, 100)),
    question("Open Calendar and add a meeting with the whole team " * 3),
    question("Open Clock"),
]


@contextmanager
def stock(policy):
    ours = IMPLEMENTATION if policy.architecture.shares_prefixes else "sdpa"
    policy.model.set_attn_implementation({"text_config": "sdpa"})
    try:
        yield policy.model
    finally:
        policy.model.set_attn_implementation({"text_config": ours})


def stock_inputs(policy, seen):
    """From the processor and its chat template alone, as the model card would have it."""
    text = policy.dialect.render_prompt(seen.goal, seen.history, seen.size, None, seen.can_open)
    messages = policy.dialect.messages({"type": "image"}, text)
    chat = policy.processor.apply_chat_template(messages, add_generation_prompt=True)
    options = policy.architecture.image_options(policy.processor, policy.settings.max_pixels)
    inputs = policy.processor(text=chat, images=[seen.image()], return_tensors="pt", **options).to(policy.device)
    return {name: tensor for name, tensor in inputs.items() if name != "attention_mask"}


def stock_log_probs(policy, seen, answer, temperature=1.0):
    inputs, answer = stock_inputs(policy, seen), torch.tensor([answer], device=policy.device)
    inputs["input_ids"] = torch.cat([inputs["input_ids"], answer], dim=1)
    if "mm_token_type_ids" in inputs:
        inputs["mm_token_type_ids"] = torch.cat([inputs["mm_token_type_ids"], torch.zeros_like(answer)], dim=1)
    if (crossing := inputs.get("cross_attention_mask")) is not None:
        inputs["cross_attention_mask"] = torch.cat([crossing, *[crossing[:, -1:]] * answer.numel()], dim=1)
    with torch.autocast(policy.device.type, torch.bfloat16, enabled=policy.dtype == torch.bfloat16):
        logits = policy.model(**inputs, use_cache=False).logits[0, -answer.numel() - 1 : -1].float() / temperature
    logits[:, policy.tokens.banned] = -torch.inf
    return logits.log_softmax(1).gather(1, answer.T)[:, 0]


def stock_greedy(policy, seen):
    inputs = stock_inputs(policy, seen)
    ids = policy.model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=policy.settings.max_answer_tokens,
        suppress_tokens=policy.tokens.banned,
        eos_token_id=list(policy.tokens.stops),
    )
    return tuple(ids[0, inputs["input_ids"].shape[1] :].tolist())


def gradients(policy):
    """All gradients as one vector, cleared for the next pass."""
    flat = torch.cat([weight.grad.flatten() for weight in policy.trainable().values() if weight.grad is not None])
    policy.model.zero_grad()
    return flat
