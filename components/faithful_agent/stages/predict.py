"""predict: one model's answer to every test step."""

from pathlib import Path

from faithful_agent.config.model import Model
from faithful_agent.config.predict import Predict
from faithful_agent.config.runtime import Runtime
from faithful_agent.engine import ranks
from faithful_agent.engine.answering import answer_steps
from faithful_agent.engine.memory import if_out_of_memory
from faithful_agent.policy.loading import load_agent
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.digest import digest
from faithful_agent.store.predictions import write_predictions
from faithful_agent.store.screenshots import Screenshots


def run(
    model: Model | Path, settings: Predict, runtime: Runtime, datasets: tuple[Path, ...], out: Path
) -> dict[str, int]:
    """`model` is a base model's settings or a checkpoint."""
    steps = list(read_steps(*datasets, split="test"))
    agent = load_agent(model, runtime, settings.batch_size)
    with if_out_of_memory("lower predict.batch_size"):
        answers = answer_steps(agent, steps, Screenshots(datasets), f"predict@{out.stem}")
    if ranks.is_first():
        write_predictions(out, digest(model) if isinstance(model, Path) else agent.policy.settings.revision, answers)
    return {"steps": len(steps)}
