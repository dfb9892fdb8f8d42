"""rft: strengthen the SFT policy by reinforcement, with the guided advantage estimator or another preset."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faithful_agent.core.environment import World
from faithful_agent.core.progress import say
from faithful_agent.core.settings.fresh import Fresh
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.store.dataset import annotated_steps, left_out, read_steps
from faithful_agent.core.store.files import digest, write_records
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.exclusions import read_exclusions
from faithful_agent.engine import ranks
from faithful_agent.engine.loading import trained_policy
from faithful_agent.engine.resume import Progress
from faithful_agent.engine.stopping import TOO_LARGE, if_out_of_memory
from faithful_agent.engine.training import RunContext, Start, TrainingRun, copy_checkpoint, write_curve
from faithful_agent.method.curriculum import Curriculum
from faithful_agent.method.outcomes import attempt_groups, training_tasks, validate_on_tasks
from faithful_agent.method.practice import Practice
from faithful_agent.method.rft import train
from faithful_agent.method.sft import imitate
from faithful_agent.method.traps.fresh import FreshTraps
from faithful_agent.pipeline.wiring import Logger, training_inputs

_START, _OUT, _PLOT = paths.CHECKPOINTS["sft"], paths.CHECKPOINTS["rft"], paths.PLOTS / "rft.csv"
# The columns that dvc.yaml plots. DVC drops a whole plot for want of one, so those that a training lacks stay empty.
_PLOTTED = (
    *("reward", "reward_match", "reward_consistency", "kl"),
    *("near_zero_advantages", "flat_groups", "all_right_groups", "all_wrong_groups"),
)


def stage(name: str, params: Params, tracked: Logger) -> None:
    settings = params.rft
    if not settings.steps:
        _keep_the_sft_model()
        return
    inputs = training_inputs(name) | {"sft": digest(_START)}
    context = RunContext(params.runtime, tracked.log, paths.RESUME / name, inputs)
    validation = list(read_steps(*paths.DATASETS, split="validation"))
    fresh, start = params.fresh(read_exclusions(paths.EXCLUDED)), Start(_START, settings.min_gain, settings.fall_back)
    with (
        TemporaryDirectory(prefix="faithful-agent-rft-") as scratch,
        if_out_of_memory(TOO_LARGE),
        World(fresh.environment) if fresh.environment else nullcontext() as world,
    ):
        made = Path(scratch)  # the screenshots of fresh steps, which each process makes for itself
        screenshots = Screenshots((*paths.DATASETS, made))
        on_tasks = partial(validate_on_tasks, world, settings) if world and settings.learn_from == "outcomes" else None
        training = TrainingRun(name, settings, validation, screenshots, context, start, on_tasks)
        if world and on_tasks:
            curriculum = Curriculum(training_tasks(world, settings), settings)
            play = partial(attempt_groups, world)
            train(trained_policy(_START, params.runtime), curriculum, screenshots, settings, training, play)
        elif settings.reinforces:
            curriculum = _curriculum(settings, fresh, world, made)
            train(trained_policy(_START, params.runtime), curriculum, screenshots, settings, training)
        else:  # the baseline that tells what reinforcement adds from what more updates add
            steps, thoughts = annotated_steps(paths.DATASETS, paths.THOUGHTS)
            policy = trained_policy(_START, params.runtime)
            imitate(policy, steps, thoughts, screenshots, settings, settings.steps, training)
    training.progress.curve = list(map(_with_plotted_columns, training.progress.curve))
    training.deliver(_OUT, _PLOT)
    if ranks.is_first():
        write_records(paths.ROLLOUTS, training.progress.examples)


def _curriculum(settings: Rft, fresh: Fresh, world: World | None, made: Path) -> Curriculum:
    excluded = {*left_out(*paths.DATASETS), *fresh.excluded}
    renew = FreshTraps(fresh.traps, paths.RECORDED, excluded, made) if fresh.traps else None
    replay = Practice(world, fresh.live_traps, made) if world and fresh.live_traps else None
    return Curriculum(list(read_steps(*paths.DATASETS, split="train")), settings, renew, replay)


def _keep_the_sft_model() -> None:
    if ranks.is_first():
        say(f"rft.steps is 0, so the result is the SFT model, {_START}.")
        copy_checkpoint(_START, _OUT)
        write_curve(Progress(curve=[_with_plotted_columns({"step": 0})]), _PLOT)
        write_records(paths.ROLLOUTS, [])


def _with_plotted_columns(row: dict[str, Any]) -> dict[str, Any]:
    return row | {column: None for column in _PLOTTED if column not in row}
