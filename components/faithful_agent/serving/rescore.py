"""Letting models answer the same test steps, each with its own prompt."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine.loading import load_policy_agent
from faithful_agent.engine.stopping import if_out_of_memory
from faithful_agent.evaluate.comparison import current_steps
from faithful_agent.evaluate.whole_tasks import drive
from faithful_agent.serving.agents import resolved


def rescore(
    refs: Sequence[str], params: Params, datasets: tuple[Path, ...], steps_only: bool = False
) -> list[dict[str, Any]]:
    """Also the whole tasks of `predict`, since the environment may have changed since a model last met it."""
    steps = current_steps(datasets)
    if not steps:
        raise InputError("there is no test step to compare the models on; add test episodes and run the pipeline")
    questions = [Question.of(step, Screenshots(datasets)) for step in steps]
    tasks = params.whole_tasks(0 if steps_only else params.predict.whole_tasks)

    def answers(ref: str) -> dict[str, Any]:
        gc.collect()  # one model's weights at a time
        with resolved(ref, params.runtime) as model, if_out_of_memory("free the GPU, or lower predict.batch_size"):
            agent = load_policy_agent(model, params.runtime, params.predict.batch_size)
            given, driven = agent.answer(questions, f"score {ref}"), drive(agent.answer, tasks) if tasks else []
        return {"answers": {step.id: each.to_json() for step, each in zip(steps, given, strict=True)}, "tasks": driven}

    return [answers(ref) for ref in refs]
