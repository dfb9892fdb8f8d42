"""An SFT update and a prediction against plain transformers, on screens never seen.

Both sides get the same steps of the demo phone, in batches as the laptop profile orders them. Predictions are forced to
32 tokens. The first batch of each side warms up and is not counted.
"""

import argparse
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from harness import Clock, apart, hardware
from peft import LoraConfig, get_peft_model
from workload import Workload

from faithful_agent.core.agent import Question
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.section import configured
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.steps import Step
from faithful_agent.engine.architectures import lora_targets
from faithful_agent.engine.loading import load_policy_agent, new_policy
from faithful_agent.engine.optimiser import Optimiser, adam
from faithful_agent.method.sft import batches, train_batch

SFT = Sft()
TOKENS, UPDATES, PREDICTED = 32, 4, 18
THOUGHT = 'I see Clock with "Alarm", "Timer" and "Stopwatch". "Timer" is the second, so I will tap it.'


def sft_batches(workload: Workload) -> list[list[Step]]:
    return list(islice(batches(workload.steps, SFT), 1 + UPDATES))


def prediction_batches(workload: Workload) -> list[list[Step]]:
    by_screen = sorted(workload.steps, key=lambda step: step.screenshot)
    return [by_screen[-1:], by_screen[:PREDICTED]]


def our_sft(workload: Workload) -> float:
    policy, clock = new_policy(workload.model, SFT, runtime=None), Clock()
    optimiser = Optimiser(policy, SFT, updates=100)
    for batch in sft_batches(workload):
        with clock.lap():
            answers = {step.id: policy.answer_ids(THOUGHT, step.action, step.size) for step in batch}
            train_batch(optimiser, batch, answers, workload.screenshots)
    return counted(clock)


def plain_sft(workload: Workload) -> float:
    (base, processor), clock = workload.stock(workload.dtype()), Clock()
    lora = LoraConfig(r=SFT.lora_rank, lora_alpha=SFT.lora_alpha, target_modules=lora_targets(base))
    model = get_peft_model(base, lora)
    optimiser = adam(weight for weight in model.parameters() if weight.requires_grad)
    for batch in sft_batches(workload):
        with clock.lap(), torch.autocast(base.device.type, torch.bfloat16, workload.dtype() == torch.bfloat16):
            render, tokenizer = configured("dialect", workload.model.dialect).render_answer, processor.tokenizer
            answers = [f" {render(THOUGHT, step.action, step.size)}{tokenizer.eos_token}" for step in batch]
            inputs = plain_inputs(workload, processor, batch, answers).to(base.device, base.dtype)
            labels = inputs["input_ids"].clone()
            for row, answer in zip(labels, answers, strict=True):
                row[: -len(tokenizer.encode(answer, add_special_tokens=False))] = -100
            model(**inputs, labels=labels, use_cache=False).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
    return counted(clock)


def our_prediction(workload: Workload) -> float:
    agent, clock = load_policy_agent(workload.model), Clock()
    agent.policy.tokens.stops = ()
    for batch in prediction_batches(workload):
        with clock.lap():
            agent.answer([Question.of(step, workload.screenshots) for step in batch])
    return counted(clock)


def plain_prediction(workload: Workload) -> float:
    """All in bf16 where the hardware has it, though ours decodes in fp32 on a CPU."""
    (model, processor), clock = workload.stock(workload.dtype()), Clock()
    for batch in prediction_batches(workload):
        with clock.lap():
            inputs = plain_inputs(workload, processor, batch, [""] * len(batch)).to(model.device, model.dtype)
            model.generate(**inputs, do_sample=False, min_new_tokens=TOKENS, max_new_tokens=TOKENS)
    return counted(clock)


def plain_inputs(workload: Workload, processor: Any, batch: list[Step], answers: list[str]) -> Any:
    prompts = [processor.apply_chat_template(workload.messages(step), add_generation_prompt=True) for step in batch]
    texts = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]
    images = [[workload.screenshots.image(step.screenshot)] for step in batch]
    return processor(text=texts, images=images, padding=True, padding_side="left", return_tensors="pt")


def counted(clock: Clock) -> float:
    return sum(lap["step"] for lap in clock.laps[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=Model().name)
    model = Model(name=parser.parse_args().model, max_answer_tokens=TOKENS)
    with TemporaryDirectory() as scratch:
        workload = Workload.on_the_demo_phone(model, Path(scratch))
        print(f"{model.name}, {workload.dtype()}, {hardware()}")
        for name, batched, sides in (
            ("SFT", sft_batches, (plain_sft, our_sft)),
            ("prediction", prediction_batches, (plain_prediction, our_prediction)),
        ):
            plain, ours = apart(sides[0], workload, is_ours=False), apart(sides[1], workload)
            steps = [step for batch in batched(workload)[1:] for step in batch]
            size = f"{len(steps)} steps on {len({step.screenshot for step in steps})} screens"
            print(f"{name}, {size}: plain {plain:.1f} s, ours {ours:.1f} s, speedup {plain / ours:.2f}")


if __name__ == "__main__":
    main()
