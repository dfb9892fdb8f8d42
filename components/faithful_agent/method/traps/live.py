"""A trap in a running task. Taps on it do nothing, and it goes after any action that is right on it.

The environment knows nothing of this. It never sees those actions, so it needs no Back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from faithful_agent.core import playing
from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Question
from faithful_agent.core.elements import element_at, guess_target, has_hierarchy
from faithful_agent.core.environment import Script
from faithful_agent.core.geometry import Box
from faithful_agent.core.matching import matches
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Step
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import name_in
from faithful_agent.method.traps.family import Scene
from faithful_agent.method.traps.making import make_traps
from faithful_agent.method.traps.pixels import is_flat


@dataclass(frozen=True)
class LiveTrap:
    origin: Step  # the tap whose target is hidden
    step: Step  # as perturb would store the trap
    behind: Question  # the unedited screen
    shown: Question
    settings: Perturb

    def is_under(self, action: Action) -> bool:
        """A tap on a pop-up's own button is not."""
        is_on_it = bool(action.tap and self.step.edited and self.step.edited.holds(action.tap))
        return is_on_it and not matches(action, self.step)

    def swallows(self, action: Action) -> bool:
        is_modal = configured("trap", self.step.family or "", self.settings.plugins).blocks
        return self.is_under(action) or bool(is_modal and not action.status)

    def again(self, seen: Question) -> "LiveTrap | None":
        """On the next screen, as long as that has the target in its place."""
        is_there = seen.screenshot == self.behind.screenshot or any(e.box == self.origin.target for e in seen.elements)
        return spring(seen, self.origin.action, self.settings, [self.step.family or ""]) if is_there else None


def spring(seen: Question, tap: Action, settings: Perturb, families: Sequence[str] = ()) -> LiveTrap | None:
    """A trap on what this action taps, by the first family that can make a fair one. `settings` has rates of 1."""
    origin, content = step_of(seen, tap), playing.content_of(seen)
    if not origin.target:
        return None
    if origin.target_guessed and (has_hierarchy(seen.elements) or is_flat(seen.image().crop(origin.target))):
        return None  # the tap hits nothing
    order = families or sorted(settings.families(held_out=False), key=partial(draw, "live", seen.goal, seen.screenshot))
    with TemporaryDirectory(prefix="faithful-agent-trap-") as scratch:
        folder = Path(scratch)
        screenshots.save(folder, content)
        for family in order:
            for trap in make_traps([family], Scene([origin], {}, frozenset(), settings, folder, folder))[0]:
                edited = screenshots.Screenshots((folder,)).path(trap.screenshot).read_bytes()
                image, file = partial(screenshots.decode, edited), partial(bytes, edited)
                shown = replace(seen, screenshot=trap.screenshot, elements=trap.listed, image=image, content=file)
                return LiveTrap(origin, trap, seen, shown, settings)
    return None


def follow(
    seen: Question, trap: LiveTrap | None, action: Action, text: str = ""
) -> Script[tuple[Question | bool, LiveTrap | None]]:
    """As `playing.step`, and the trap that is up afterwards."""
    if trap and matches(action, trap.step):
        return playing.after(seen, action, text, trap.behind), None
    if trap and trap.swallows(action):
        return playing.after(seen, action, text, seen), trap
    then = yield from playing.step(seen, action, text)
    trap = trap.again(then) if trap and isinstance(then, Question) else None
    return trap.shown if trap else then, trap


def step_of(seen: Question, action: Action, target: Box | None = None) -> Step:
    """A step that teaches this action."""
    tap = action.tap
    target = target or (element_at(tap, seen.elements, seen.size) if tap else None)
    return Step(
        source="live",
        episode="live",
        index=len(seen.history),
        split="train",
        goal=seen.goal,
        screenshot=seen.screenshot,
        size=seen.size,
        action=action,
        history=seen.history,
        elements=seen.elements,
        target=target or (guess_target(tap, seen.elements, seen.size) if tap else None),
        target_guessed=bool(tap and not target),
        app=seen.app,
        goal_app=name_in(seen.goal, seen.app) if seen.app else None,
        instruction=seen.instruction,
        can_open=seen.can_open,
    )
