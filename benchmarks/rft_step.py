"""Our RFT step against TRL's GRPOTrainer, in turn, on the same model, LoRA, precision, threads and prompts.

A step is one prompt with 8 rollouts, each forced to 32 tokens. The first step of each side warms up and is not counted.
TRL runs the vision tower for each rollout in each pass, so the ratio is also given with all vision passes left out.
Our side has the `faithful-agent` command's settings of OpenMP, oneDNN and malloc, and TRL has their defaults.
"""

import argparse
import json
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from harness import Clock, apart, hardware, peak_gb
from workload import Workload

from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine.architectures import lora_targets
from faithful_agent.engine.loading import new_policy
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.method import rft

ROLLOUTS, TOKENS = 8, 32
PHASES = ("vision", "sampling", "reference", "update")
LORA = Sft()

Result = dict[str, float]


def ours(workload: Workload, count: int, kl_weight: float) -> tuple[Result, Result]:
    """On screens never seen, then on the same screens from the cache."""
    settings = Rft(rollouts=ROLLOUTS, kl_weight=kl_weight)
    policy = new_policy(workload.model, LORA, workload.runtime)
    policy.tokens.stops = ()  # so every rollout runs to the limit
    reference, optimiser = rft.reference_of(policy, settings), Optimiser(policy, settings, updates=100)
    clock = Clock()
    clock.watch(policy, "prompts", "vision")
    for function, phase in (("roll_out", "sampling"), ("score_reference", "reference"), ("learn", "update")):
        clock.watch(rft, function, phase)
    steps = workload.on_distinct_screens(count + 1)
    for number, step in enumerate([*steps, *steps[1:]]):
        with clock.lap():
            (group,) = rft.sample_groups(policy, [step], workload.screenshots, settings, number)
            if reference:
                rft.score_reference(policy, reference, group.rollouts, settings)
            metrics = rft.learn(optimiser, group.rollouts, rft.advantages_of([group], settings)[0].tolist(), settings)
        answers = [rollout.completion.ids for rollout in group.rollouts]
        distinct = {ids[: length + 1] for ids in answers for length in range(TOKENS)}
        clock.laps[-1]["tokens_saved"] = 1 - len(distinct) / (ROLLOUTS * TOKENS)
        assert (metrics["answer_tokens"], metrics["grad_norm"] > 0) == (TOKENS, True)
    memory = {"peak_gb": peak_gb()}
    return clock.medians(slice(1, count + 1)) | memory, clock.medians(slice(count + 1, None)) | memory


def trl(workload: Workload, count: int, kl_weight: float) -> Result:
    """With no gradient checkpointing, no logging, a frozen vision tower, and the group in one batch."""
    import datasets
    import transformers
    import trl
    from peft import LoraConfig

    library: Any = trl
    model, processor = workload.stock(workload.dtype())
    steps = workload.on_distinct_screens(count + 1)
    rows = [{"prompt": workload.messages(s), "images": [workload.screenshots.image(s.screenshot)]} for s in steps]
    config = library.GRPOConfig(
        output_dir=str(workload.folder / "trl"),
        max_steps=len(steps),
        shuffle_dataset=False,
        per_device_train_batch_size=ROLLOUTS,
        num_generations=ROLLOUTS,
        max_completion_length=TOKENS,
        generation_kwargs={"min_new_tokens": TOKENS},
        beta=kl_weight,
        loss_type="grpo",
        learning_rate=Rft().learning_rate,
        bf16=workload.dtype() == torch.bfloat16,
        use_cpu=not torch.cuda.is_available(),
        gradient_checkpointing=False,
        pad_to_multiple_of=None,
        disable_dropout=True,
        log_multimodal=False,
        logging_strategy="no",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )

    def reward(completion_ids: list[list[int]], **_: object) -> list[float]:
        assert {len(ids) for ids in completion_ids} == {TOKENS}
        return [at / ROLLOUTS for at in range(len(completion_ids))]

    clock = Clock()
    timer: Any = transformers.TrainerCallback()
    timer.on_step_begin, timer.on_step_end = lambda *_, **__: clock.start(), lambda *_, **__: clock.stop()
    lora = LoraConfig(r=LORA.lora_rank, lora_alpha=LORA.lora_alpha, target_modules=lora_targets(model))
    trainer = library.GRPOTrainer(
        model, reward, config, datasets.Dataset.from_list(rows), processing_class=processor, peft_config=lora
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(timer)
    clock.watch(model.base_model, "get_image_features", "vision")
    clock.watch(type(processor.image_processor), "preprocess", "vision")  # which is in our phase of that name too
    clock.watch(trainer, "_generate", "sampling")
    clock.watch(trainer, "_generate_and_score_completions", "before the update")
    trainer.train()
    for lap in clock.laps:  # its vision passes also count in the phases that make them
        lap["reference"] = lap["before the update"] - lap["sampling"]
        lap["update"] = lap["step"] - lap.pop("before the update")
    return clock.medians(slice(1, None)) | {"peak_gb": peak_gb()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=Model().name)
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    parser.add_argument("--steps", type=int, choices=range(1, 11), default=3, help="timed steps; the median counts")
    parser.add_argument("--no-kl", action="store_true", help="skip the reference pass on both sides")
    parser.add_argument("--json", action="store_true", help="end with the ratios as a line of JSON")
    given = parser.parse_args()

    model = Model(name=given.model, precision=given.precision, max_answer_tokens=TOKENS)
    kl_weight = 0 if given.no_kl else Rft().kl_weight
    with TemporaryDirectory() as scratch:
        workload = Workload.on_the_demo_phone(model, Path(scratch))
        cold, cached = apart(ours, workload, given.steps, kl_weight)
        theirs = apart(trl, workload, given.steps, kl_weight, is_ours=False)

    print(f"{model.name}, {workload.dtype()}, KL {kl_weight}, {hardware()}; TRL {version('trl')} without vLLM")
    columns = (*PHASES, "step", "peak_gb")
    print(f"{'seconds':14}" + "".join(f"{column:>11}" for column in columns))
    for name, result in (("TRL", theirs), ("ours, cold", cold), ("ours, cached", cached)):
        print(f"{name:14}" + "".join(f"{result[c]:11.2f}" if c in result else f"{'-':>11}" for c in columns))
    print("TRL's vision passes are also inside its other phases.")
    ratios = {
        "speedup_cold": theirs["step"] / cold["step"],
        "speedup_cached": theirs["step"] / cached["step"],
        "speedup_without_vision": (theirs["step"] - theirs["vision"]) / (cached["step"] - cached["vision"]),
        "answer_tokens_saved": cold["tokens_saved"],  # the share, by rollouts that start alike or are identical
        "memory_ratio": cold["peak_gb"] / theirs["peak_gb"],
    }
    print(json.dumps(ratios) if given.json else ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items()))


if __name__ == "__main__":
    main()
