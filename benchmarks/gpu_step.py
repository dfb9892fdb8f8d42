"""An RFT step of the paper profile's size on one GPU, with the prompt shared by its rollouts and without.

The weights are random, in the shape of Qwen3-VL-8B, so nothing is downloaded. Unshared, each rollout has its own copy
of the prompt in every pass; the vision tower still runs once, which favours that side.
"""

import argparse
from dataclasses import replace
from typing import Any

import torch
import transformers
from harness import Clock, apart, hardware, peak_gb
from PIL import Image

from faithful_agent.core.actions import BACK
from faithful_agent.core.agent import Question
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.steps import Step
from faithful_agent.engine.architectures import architecture_of
from faithful_agent.engine.loading import best_device, make_trainable
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.tiny import tiny_parts
from faithful_agent.engine.vision import embed_patches_linearly
from faithful_agent.method import rft

SCREEN = Size(1080, 2400)
TEXT_8B = {
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151_936,
    "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]},
}


def random_policy(tiny: bool, tokens: int) -> Policy:
    classes: Any = transformers
    config, processor = tiny_parts("tiny-random-qwen3-vl")
    if not tiny:
        config.text_config = classes.Qwen3VLTextConfig(**TEXT_8B)
        config.vision_config = classes.Qwen3VLVisionConfig(out_hidden_size=TEXT_8B["hidden_size"])
    with best_device():
        model = classes.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
    embed_patches_linearly(model)
    settings = Model(max_pixels=2**14 if tiny else SCREEN.width * SCREEN.height, max_answer_tokens=tokens)
    policy = Policy(model.requires_grad_(False).eval(), processor, architecture_of(model.config), settings, cache=None)
    policy.tokens.stops = ()  # so every rollout runs to the limit
    return make_trainable(policy, Sft(lora_rank=32, lora_alpha=64))


def side(given: argparse.Namespace, is_shared: bool) -> dict[str, float]:
    policy = random_policy(given.tiny, given.tokens)
    copies = 1 if is_shared else given.rollouts
    settings = Rft(micro_batch_tokens=8192, gradient_checkpointing=True, answer_batch_size=16)
    settings = settings.model_copy(update={"rollouts": given.rollouts // copies})
    reference, optimiser = rft.reference_of(policy, settings), Optimiser(policy, settings, updates=100)
    step = Step("benchmark", "0", 0, "train", "Open Timer in Clock", "screen", SCREEN, BACK)
    question = Question("screen", lambda: Image.effect_noise(SCREEN, 50).convert("RGB"), SCREEN, step.goal)
    clock = Clock()
    for function, phase in (("roll_out", "sampling"), ("score_reference", "reference"), ("learn", "update")):
        clock.watch(rft, function, phase)
    for _ in range(1 + given.steps):
        with clock.lap():
            prompts = [prompt for _ in range(given.prompts) for prompt in policy.prompts([question])]
            # Only the very same `Screen` is shared.
            prompts = [replace(prompt, screen=replace(prompt.screen)) for prompt in prompts for _ in range(copies)]
            groups = rft.roll_out(policy, [step] * len(prompts), prompts, range(len(prompts)), settings)
            rollouts = [rollout for group in groups for rollout in group]
            rft.score_reference(policy, reference, rollouts, settings)
            rft.learn(optimiser, rollouts, [1.0] * len(rollouts), settings)
    phases = clock.medians(slice(1, None))
    seconds = phases.pop("step")
    return {
        "prompt_tokens": len(prompts[0].screen.ids) + len(prompts[0].ids),
        "seconds": seconds,
        **phases,
        "sampled_tokens_per_second": sum(len(rollout.completion.ids) for rollout in rollouts) / seconds,
        "peak_gb": peak_gb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=2)
    parser.add_argument("--rollouts", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=96, help="of each rollout")
    parser.add_argument("--steps", type=int, default=2, help="timed steps, after one that warms up")
    parser.add_argument("--tiny", action="store_true", help="a tiny shape, to try the script without a GPU")
    given = parser.parse_args()
    if not (given.tiny or torch.cuda.is_available()):
        parser.error("there is no GPU; --tiny tries the script without one")

    print(hardware())
    shared, unshared = (apart(side, given, is_shared) for is_shared in (True, False))
    for name, result in (("shared", shared), ("unshared", unshared)):
        print(f"{name:9}" + ", ".join(f"{measure} {value:.2f}" for measure, value in result.items()))
    print(f"speedup {unshared['seconds'] / shared['seconds']:.2f}")


if __name__ == "__main__":
    main()
