"""An environment as a source: its solver's episodes, from training, validation and test seeds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from faithful_agent.core import playing
from faithful_agent.core.actions import BACK, WAIT
from faithful_agent.core.agent import Question
from faithful_agent.core.environment import Lost, Script, World
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.ingest import EnvironmentSource
from faithful_agent.core.steps import Split
from faithful_agent.data.recording import Found, RecordedStep, Recording

_RECOVERIES = (BACK, BACK, BACK, WAIT)  # about as often as live traps call for them


def solved_episodes(source: EnvironmentSource) -> Iterator[Found]:
    with World(source) as world:
        if not world.has_solver:
            raise InputError(
                f"the environment {world.name} has no `solve`, so it is no source; name it under `environment`, "
                "for whole tasks and for RFT on outcomes"
            )
        counts = source.episodes().items()
        plan = [(split, *task) for split, count in counts for task in world.tasks(split, count * len(world.trained))]
        scripts = [partial(_episode, source, world.max_steps, *each) for each in plan]
        for (_, task, seed), made in zip(plan, world.run(scripts), strict=True):
            if isinstance(made, Lost):
                yield InputError(f"{world.name}, task {task}, seed {seed}: {made.cause}")
            else:
                yield partial(replace, made)


def first_screen(world: World) -> bytes:
    """It shows that the environment works."""
    (seen,) = world.run([partial(playing.reset, world.trained[0], 0)])
    if isinstance(seen, Lost):
        raise TransientError(f"the environment {world.name} does not start: {seen.cause}")
    return playing.content_of(seen)


def _episode(source: EnvironmentSource, max_steps: int, split: Split, task: str, seed: int) -> Script[Recording]:
    steps: list[RecordedStep] = []
    seen: Question | bool = yield from playing.reset(task, seed)
    while isinstance(seen, Question) and len(steps) < max_steps:
        taught, *others = yield from playing.solve(seen)
        steps.append(
            RecordedStep(
                f"{source.type}, task {task}, seed {seed}, step {len(steps)}",
                seen.goal,
                playing.content_of(seen),
                taught.action,
                seen.elements,
                taught.target,
                app=seen.app,
                instruction=seen.instruction,
                can_open=seen.can_open,
                also_right=tuple(others),
            )
        )
        seen = yield from playing.step(seen, taught.action)
    if seen is not True:
        return Recording(source.type, f"{task}-{seed}", [], split, failed=True)
    # Without these, a history with Back in it would be new to a model that has just recovered from a trap.
    rng, taps = generator("setback", task, seed), [at for at, step in enumerate(steps) if step.action.tap]
    if taps and rng.random() < source.setback_share:
        at = rng.choice(taps)
        steps.insert(
            at, replace(steps[at], action=rng.choice(_RECOVERIES), target=None, also_right=(), history_only=True)
        )
    return Recording(source.type, f"{task}-{seed}", steps, split)
