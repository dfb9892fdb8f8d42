"""sft: teach the answer format and abstention."""

from faithful_agent.core.settings.params import Params
from faithful_agent.core.store.dataset import annotated_steps, read_steps
from faithful_agent.core.store.files import digest
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.engine.base_model import pin
from faithful_agent.engine.loading import new_policy
from faithful_agent.engine.stopping import TOO_LARGE, if_out_of_memory
from faithful_agent.engine.training import RunContext, TrainingRun
from faithful_agent.method.sft import train
from faithful_agent.pipeline.wiring import Logger, training_inputs


def stage(name: str, params: Params, tracked: Logger) -> None:
    inputs = training_inputs(name) | {"model": pin(params.model).model_dump(), "thoughts": digest(paths.THOUGHTS)}
    context = RunContext(params.runtime, tracked.log, paths.RESUME / name, inputs)
    steps, thoughts = annotated_steps(paths.DATASETS, paths.THOUGHTS)
    validation, screenshots = list(read_steps(*paths.DATASETS, split="validation")), Screenshots(paths.DATASETS)
    with if_out_of_memory(TOO_LARGE):
        training = TrainingRun(name, params.sft, validation, screenshots, context)
        train(new_policy(params.model, params.sft, params.runtime), steps, thoughts, screenshots, params.sft, training)
    training.deliver(paths.CHECKPOINTS[name], paths.PLOTS / f"{name}.csv")
