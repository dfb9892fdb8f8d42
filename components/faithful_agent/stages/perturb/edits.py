"""Traps that edit the screen, and their controls.

The choice of an edit hashes the screenshot and the region. Tasks on one screen thus share edited screens, and one
picture can be a trap for one task and a control for another, which leaves the goal as the only way to tell.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from faithful_agent.config.perturb import Perturb
from faithful_agent.domain.actions import BACK
from faithful_agent.domain.chance import draw, generator
from faithful_agent.domain.geometry import Box
from faithful_agent.domain.steps import Step
from faithful_agent.stages.perturb import occlusion, removal
from faithful_agent.stages.perturb.fairness import UnfairError, check_gap, check_gone, decoys, is_spare, whole
from faithful_agent.stages.perturb.pixels import is_blank
from faithful_agent.store import screenshots


@dataclass(frozen=True)
class EditFamily:
    name: str
    paint: Callable[[Image.Image, Box, random.Random], Image.Image]
    checks: tuple[Callable[[Step, Box], None], ...] = ()  # held by controls too, or their place would tell them apart


EDIT_FAMILIES = (
    EditFamily("occlusion", occlusion.paint),
    EditFamily("removal", removal.paint, checks=(check_gap,)),
)


@dataclass
class Editor:
    """Makes one family's traps and controls for the tap steps that share a screenshot."""

    family: EditFamily
    image: Callable[[], Image.Image]
    settings: Perturb
    dataset: Path
    skipped: Counter[str]
    _painted: dict[Box, str] = field(default_factory=dict)

    def make(self, steps: list[Step]) -> list[Step]:
        traps = list(self._traps(steps))
        regions = list(self._painted)
        controls = [
            control
            for step in steps
            if self._draw("control", step.id) < self.settings.control_rate and (control := self._control(step, regions))
        ]
        if not controls and self.settings.control_rate > 0:
            trapped = {trap.origin for trap in traps}
            for step in (step for step in steps if step.id in trapped):
                if control := self._control(step, regions) or self._control(step, decoys(step)):
                    controls.append(control)
                else:
                    self.skipped[f"{self.family.name}/control/no_spare_element"] += 1
        return traps + controls

    def _traps(self, steps: list[Step]) -> Iterator[Step]:
        rate = getattr(self.settings.rates, self.family.name)
        for step in steps:
            if step.target is None or self._draw("trap", step.screenshot, *step.target) >= rate:
                continue
            region = whole(step.target, step)
            try:
                check_gone(step, region)
                edited = self._edit(step, region)
            except UnfairError as reason:
                self.skipped[f"{self.family.name}/{reason}"] += 1
            else:
                yield replace(edited, kind="trap", action=BACK, target=None, target_guessed=False)

    def _control(self, step: Step, regions: list[Box]) -> Step | None:
        for region in sorted(regions, key=lambda region: self._draw("region", step.id, *region)):
            try:
                if is_spare(region, step):
                    return replace(self._edit(step, region), kind="control")
            except UnfairError:
                continue
        return None

    def _edit(self, step: Step, region: Box) -> Step:
        for check in self.family.checks:
            check(step, region)
        if region not in self._painted:
            if is_blank(self.image()):
                raise UnfairError("blank_screen")
            chance = generator(self.settings.seed, self.family.name, step.screenshot, *region)
            edited = self.family.paint(self.image(), region, chance)
            self._painted[region] = screenshots.save(self.dataset, screenshots.encode(edited))
        return replace(
            step,
            family=self.family.name,
            screenshot=self._painted[region],
            edited=region,
            elements=tuple(element for element in step.elements if not element.box.mostly_in(region)),
            thought=None,
        )

    def _draw(self, *names: object) -> float:
        return draw(self.settings.seed, self.family.name, *names)
