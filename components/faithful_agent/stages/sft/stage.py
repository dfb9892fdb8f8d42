"""sft: teach the answer format and abstention with a LoRA adapter."""

from pathlib import Path

from faithful_agent.config.model import Model
from faithful_agent.config.runtime import Runtime
from faithful_agent.config.sft import Sft
from faithful_agent.domain.errors import InputError
from faithful_agent.engine.curve import Curve, Log
from faithful_agent.policy.checkpoint import save_checkpoint
from faithful_agent.policy.loading import new_policy
from faithful_agent.stages.sft.loop import train
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.records import read_records
from faithful_agent.store.screenshots import Screenshots


def run(
    model: Model,
    settings: Sft,
    runtime: Runtime,
    datasets: tuple[Path, ...],
    thoughts_file: Path,
    out: Path,
    plot: Path,
    log: Log,
) -> None:
    thoughts = {record["id"]: record["thought"] for record in read_records(thoughts_file)}
    steps = [step for step in read_steps(*datasets, split="train") if step.id in thoughts]
    if not steps:
        raise InputError("there is no training step; add episodes to the train split")
    validation = list(read_steps(*datasets, split="validation"))
    policy = new_policy(model, settings.lora_rank, settings.lora_alpha, settings.seed, runtime)
    curve = Curve(log)
    picked = train(policy, steps, thoughts, validation, Screenshots(datasets), settings, curve)
    save_checkpoint(out, policy.adapter, policy.settings, stage="sft", **picked)
    curve.write(plot)
