"""A family of traps, and the scene that it works on: the recorded steps that share a screenshot.

A family's file in families/ says all about it, and registers it. Most only say how they hide a target, and leave the
rest to edits.py. making.py runs the families over a dataset, fresh.py during RFT, and live.py in a running task.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from faithful_agent.core.geometry import Box
from faithful_agent.core.plugins import register
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.steps import Step
from faithful_agent.core.store import screenshots
from faithful_agent.method.traps.fairness import UnfairError, whole
from faithful_agent.method.traps.pixels import is_blank

Control = Callable[[Step], Step | None]  # the step on an edited screen that spares all that it needs, if there is one


@dataclass
class Scene:
    """It pickles, so that scenes can be worked on all cores."""

    steps: list[Step]
    lent: Mapping[str, dict[str, Any]]  # by family and step id, what its lender gave
    stuck: frozenset[str]  # the steps whose last action was a swipe that changed nothing
    settings: Perturb
    recorded: Path
    out: Path
    skipped: Counter[str] = field(default_factory=Counter)

    @cached_property
    def image(self) -> Image.Image:
        return screenshots.Screenshots((self.recorded,)).image(self.steps[0].screenshot)

    @cached_property
    def _is_blank(self) -> bool:
        return is_blank(self.image)

    def check_not_blank(self) -> None:
        if self._is_blank:
            raise UnfairError("blank_screen")

    def save(self, edited: Image.Image) -> str:
        return screenshots.save(self.out, screenshots.encode(edited))

    def draw(self, family: str, *names: object) -> float:
        return draw(self.settings.seed, family, *names)

    def chosen_taps(self, family: str, twin: str | None = None, by_screen: bool = False) -> list[tuple[Step, Box]]:
        """The steps that are drawn for a trap, each with all that shows its target.

        The choice hashes screenshot and target, so tasks that aim at one element share its edited screen.
        """

        def is_drawn(step: Step, target: Box) -> bool:
            place = () if by_screen else target
            return self.draw(twin or family, "trap", step.screenshot, *place) < self.settings.rate(family)

        return [(step, whole(step.target, step)) for step in self.steps if step.target and is_drawn(step, step.target)]

    def gets_control(self, family: str, step: Step) -> bool:
        return self.draw(family, "control", step.id) < self.settings.control_rate

    def controls(self, family: str, trapped: Set[str], on_old_edit: Control, on_new_edit: Control) -> list[Step]:
        """A step reuses an edit of its screen. If none can, only one that is `trapped` is worth a new edit."""
        drawn = [step for step in self.steps if self.gets_control(family, step)]
        controls = [control for step in drawn if (control := on_old_edit(step))]
        if not controls:
            for step in (step for step in drawn if step.id in trapped):
                if control := on_new_edit(step):
                    controls.append(control)
                else:
                    self.skipped[f"{family}/control/no_spare_element"] += 1
        return [replace(control, kind="control") for control in controls]

    @contextmanager
    def skipping(self, family: str) -> Iterator[None]:
        try:
            yield
        except UnfairError as reason:
            self.skipped[f"{family}/{reason}"] += 1


Read = Callable[[bool], Iterator[Step]]  # the recorded steps; given True, quickly and without their elements
Lend = Callable[[Step, int], object]  # what a step is lent; another seed lends it something else
Lender = Callable[[Read, int], Lend]


class TrapFamily(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def situation(self) -> str:
        """What the teacher is told has happened."""

    @property
    def mark(self) -> str | None:
        """The noun by which a template thought names the edit."""

    @property
    def make(self) -> Callable[[Scene], list[Step]]:
        """From the steps that share a screenshot to their traps and controls, each of which says how it is judged."""

    @property
    def lender(self) -> Lender | None:
        """For a family that borrows from other screens. It is built from all steps and the seed."""


@dataclass(frozen=True)
class SceneFamily:
    """One that does more, or less, than to paint over the target, which an `EditFamily` does."""

    name: str
    make: Callable[[Scene], list[Step]]
    situation: str
    mark: str | None = None
    lender: Lender | None = None


def register_family(family: TrapFamily, source: Callable[..., object]) -> None:
    """`source` is a function of the family's own file."""
    register("trap", family.name, source, lambda: family)
