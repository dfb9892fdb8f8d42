"""Tasks for RFT on the policy's own states: the policy acts, and the solver labels each state that it gets into."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from faithful_agent.core import playing
from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Question
from faithful_agent.core.environment import Lost, Script, World, seed_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.steps import Step
from faithful_agent.core.store import screenshots
from faithful_agent.engine import ranks
from faithful_agent.method.traps.live import follow, spring, step_of

_REMEMBERED = 4096  # states, which must be more than a batch has


class Practice:
    """A task meets one of `traps` at the solver's first tap that allows it. Pictures are saved in the folder `out`."""

    def __init__(self, world: World, traps: Perturb, out: Path) -> None:
        if not world.has_solver:
            raise InputError(f"rft.recovery_share needs a solver, and the environment {world.name} has no `solve`")
        self._world, self._traps, self._out = world, traps, out
        self._reached = lru_cache(_REMEMBERED)(self._reach)

    def __call__(self, seed: int, actions: Sequence[Action]) -> Step | None:
        """Where these actions lead in the seed's task, or None once it is over or lost."""
        return self._reached(seed, tuple(actions)) if len(actions) < self._world.max_steps else None

    def _reach(self, seed: int, actions: tuple[Action, ...]) -> Step | None:
        """The first process plays for all, since an environment need not do the same twice."""
        (found,) = ranks.joined(list(self._world.run(ranks.share([partial(self._replay, seed, actions)]))))
        if found is None or isinstance(found, Lost):
            return None
        step, content = found
        screenshots.save(self._out, content)
        return replace(step, episode=f"practice-{seed}")

    def _replay(self, seed: int, actions: Sequence[Action]) -> Script[tuple[Step, bytes] | None]:
        task = generator("practice", seed).choice(self._world.trained)
        seen: Question | bool = yield from playing.reset(task, seed_of("train", "practice", seed))
        trap, has_sprung, left = None, False, list(actions)
        while isinstance(seen, Question):
            taught, *others = yield from playing.solve(seen)
            if not has_sprung and (trap := spring(seen, taught.action, self._traps)):
                seen, has_sprung = trap.shown, True
            if not left:
                step = replace(step_of(seen, taught.action, taught.target), also_right=tuple(others))
                step = replace(trap.step, history=seen.history, index=step.index) if trap else step
                return step, playing.content_of(seen)
            seen, trap = yield from follow(seen, trap, left.pop(0))
        return None
