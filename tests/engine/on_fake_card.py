"""A script that trains and predicts on the make-believe card, and prints what it found as JSON."""

import json
import sys
from collections import Counter
from pathlib import Path

import torch

from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine import tiny
from faithful_agent.engine.loading import load_policy_agent, new_policy, trained_policy
from faithful_agent.engine.sampling import sample
from tests.colours import Colours, small_policy
from tests.engine.fake_card import COUNTS, fake_cuda
from tests.tiny import QUESTIONS

QWEN = {"name": "tiny-random-qwen3-vl", "precision": "bf16"}


def stages(folder):
    task = Colours(folder)
    sft = task.train(
        small_policy(**QWEN), Sft(epochs=2, batch_size=2, gradient_checkpointing=True), validation=task.steps
    )
    settings = Rft(steps=1, batch_size=2, rollouts=3, recovery_share=0, gradient_checkpointing=True)
    rft = task.train(trained_policy(folder / "out", None), settings)
    agent = load_policy_agent(folder / "out")
    return {
        "sft_losses": [row["loss"] for row in sft],
        "sampler_gap": rft[0]["sampler_gap"],
        "device": agent.policy.device.type,
        "answers": len(task.actions(agent)),
    }


def planted():
    """What comes of leaving one weight on the host."""
    policy = small_policy(**QWEN)
    norm = policy.model.get_decoder().norm
    norm.weight = torch.nn.Parameter(norm.weight.cpu(), requires_grad=False)
    try:
        sample(policy, policy.prompts(QUESTIONS[:1]))
    except RuntimeError as error:
        return str(error)


def costs_of_a_token():
    """At the depth of Qwen3-VL-8B, with an adapter, for rollouts of two screens."""

    def counted(tokens):
        policy.settings = policy.settings.model_copy(update={"max_answer_tokens": tokens})
        COUNTS.clear()
        sample(policy, prompts, rollouts=4, seeds=[0, 1])
        totals = Counter()
        for (kind, _), count in COUNTS.items():
            totals[kind] += count
        return totals

    tiny._SHAPE["num_hidden_layers"] = 36
    policy = new_policy(Model(**QWEN, max_pixels=64**2), Sft(), None)
    policy.tokens.stops, prompts = (), policy.prompts(QUESTIONS[:2])
    fewer, more = counted(2), counted(3)
    return {"launches": more["kernel"] - fewer["kernel"], "waits": more["sync"] - fewer["sync"]}


if __name__ == "__main__":
    with fake_cuda():
        print(json.dumps({**stages(Path(sys.argv[1])), "planted": planted(), **costs_of_a_token()}))
