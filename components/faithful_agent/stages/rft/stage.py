"""rft: strengthen the SFT policy by GRPO with the guided advantage estimator."""

from pathlib import Path

from faithful_agent.config.rft import Rft
from faithful_agent.config.runtime import Runtime
from faithful_agent.engine.curve import Curve, Log
from faithful_agent.policy.checkpoint import save_checkpoint
from faithful_agent.policy.loading import trained_policy
from faithful_agent.stages.rft.loop import train
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.screenshots import Screenshots


def run(
    settings: Rft, runtime: Runtime, datasets: tuple[Path, ...], start: Path, out: Path, plot: Path, log: Log
) -> None:
    steps, validation = list(read_steps(*datasets, split="train")), list(read_steps(*datasets, split="validation"))
    policy = trained_policy(start, runtime)
    curve = Curve(log)
    picked = train(policy, steps, validation, Screenshots(datasets), settings, curve)
    save_checkpoint(out, policy.adapter, policy.settings, stage="rft", **picked)
    curve.write(plot)
