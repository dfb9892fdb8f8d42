"""Traps that take the target off the screen, and their controls.

Tasks on one screen share edited screens. So one picture can be a trap for one task and a control for another, which
leaves the goal as the only way to tell.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from PIL import Image

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.elements import element_at, has_hierarchy, in_plain_view, labels_in
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.plugins import register
from faithful_agent.core.seeding import generator
from faithful_agent.core.steps import Alternative, Element, Step
from faithful_agent.method.traps import fairness
from faithful_agent.method.traps.fairness import UnfairError, concerns, whole
from faithful_agent.method.traps.family import Scene
from faithful_agent.method.traps.scrolling import recovering

Paint = Callable[[Image.Image, Box, random.Random], Image.Image]
Painter = TypeVar("Painter", bound=Callable[..., Image.Image | None])

_THINNEST = 0.02  # of the screen's shorter side
_AREA_RATIO = 4  # of a decoy's and the target's, at most, or a patch's size would tell a control from a trap
_MOST_TRIED = 24  # each costs a pass over the elements


@dataclass(frozen=True)
class Look:
    """One way to hide an element."""

    region: Box  # all that is painted
    paint: Paint
    mark: str | None = None  # where it is not the family's
    shows: tuple[Element, ...] = ()
    passes: bool = False  # it would go away by itself, so waiting is right too


@dataclass(frozen=True)
class EditFamily:
    name: str
    paint: Paint
    situation: str
    mark: str | None = None
    # Refuses an unfair edit, and changes what else the step needs. Controls go through it too, or their place would
    # tell them apart.
    prepare: Callable[[Step, Box], Step] = lambda step, region: step
    action: Action = BACK
    # For an edit that blocks the whole screen: from the target to the region that is painted. It has no control.
    blocks: Callable[[Box, Size], Box] | None = None
    # Chooses how an element is hidden, where `paint` over its box is not the only way.
    look: Callable[[Scene, Box, random.Random], Look] | None = None
    # Nothing shows that the target is still there, so in a list it is looked for further on.
    may_lie_further: bool = False
    # A family that paints the same. Both then choose the same targets first, and share those pictures.
    twin: str | None = None
    lender: None = None

    def make(self, scene: Scene) -> list[Step]:
        editor = _Editor(self, scene)
        traps = editor.traps()
        return traps if self.blocks else traps + editor.controls(traps)


@dataclass
class _Editor:
    family: EditFamily
    scene: Scene
    _painted: dict[Box, str] = field(default_factory=dict)  # screenshots, by the element that they hide

    def traps(self) -> list[Step]:
        traps = []
        for step in self.scene.chosen_taps(self.family.name, self.family.twin):
            with self.scene.skipping(self.family.name):
                traps.append(self._trap(step, fairness.whole(step.target or step.size.box, step)))
        return traps

    def controls(self, traps: list[Step]) -> list[Step]:
        """A step reuses an edit of its screen. Only one that has a trap is worth a new edit."""
        scene, name = self.scene, self.family.name
        drawn = [step for step in scene.steps if scene.gets_control(name, step)]
        controls = [control for step in drawn if (control := self._control(step, self._shared_regions(step)))]
        trapped = set() if controls else {trap.origin for trap in traps}
        for step in (step for step in drawn if step.id in trapped):
            new = decoys(step, partial(scene.draw, self.family.twin or name, "decoy", step.screenshot))
            if control := self._control(step, chain(self._shared_regions(step), new)):
                controls.append(control)
            else:
                scene.skipped[f"{name}/control/no_spare_element"] += 1
        return controls

    def _shared_regions(self, step: Step) -> list[Box]:
        return sorted(self._painted, key=lambda box: self.scene.draw(self.family.name, "region", step.id, *box))

    def _trap(self, step: Step, region: Box) -> Step:
        family, scene = self.family, self.scene
        fairness.check_in_app(step)
        fairness.check_needed(step, region)
        if family.blocks:
            region = family.blocks(region, step.size)
        else:
            fairness.check_gone(step, region)
            fairness.check_no_other_way(step, region)
        look = self._look(region)
        trap = replace(
            self._edit(step, region, look),
            kind="trap",
            action=family.action,
            also_right=(Alternative(Action("wait")),) if look.passes else (),
            target=None,
            target_gone=True,
        )
        if scene.settings.recoveries and family.action == BACK and not family.blocks:
            return recovering(trap, step, region, step.id in scene.stuck, family.may_lie_further)
        return trap

    def _control(self, step: Step, regions: Iterable[Box]) -> Step | None:
        for region in regions:
            with suppress(UnfairError):
                if is_spare((look := self._look(region)).region, step):
                    return replace(self._edit(step, region, look), kind="control")
        return None

    def _rng(self, *names: object) -> random.Random:
        return generator(self.scene.settings.seed, self.family.name, self.scene.steps[0].screenshot, *names)

    def _look(self, region: Box) -> Look:
        choose = self.family.look
        return choose(self.scene, region, self._rng("look", *region)) if choose else Look(region, self.family.paint)

    def _edit(self, step: Step, region: Box, look: Look) -> Step:
        if self.family.may_lie_further and not self.scene.settings.recoveries:
            fairness.check_no_scrolling(step, region)
        prepared = self.family.prepare(step, region)
        if any(fairness.concerns(step.goal, element.text) for element in look.shows):
            raise UnfairError("new_label_related")
        if region not in self._painted:
            self.scene.check_not_blank()
            edited = look.paint(self.scene.image, look.region, self._rng(*region))
            if not self.family.blocks:
                fairness.check_unreadable(step, region, edited)
            self._painted[region] = self.scene.save(edited)
        kept = (element for element in prepared.elements if not element.box.mostly_in(look.region))
        return replace(
            prepared,
            family=self.family.name,
            screenshot=self._painted[region],
            edited=look.region,
            mark=look.mark,
            elements=(*kept, *look.shows),
            thought=None,
        )


# What a control may hide instead of the target.


def is_spare(region: Box, step: Step) -> bool:
    """Whether the task can do without what a region shows."""
    if step.target is None or region.overlaps(whole(step.target, step)):
        return False
    return not any(concerns(step.goal, label) for label in labels_in(region, step.elements))


def decoys(step: Step, order: Callable[[Box], float]) -> Iterator[Box]:
    """Places for an edit that look like the target's. `order` draws a number for a box."""
    if step.target:
        find = _elements if has_hierarchy(step.elements) and not step.target_guessed else _same_shape
        yield from find(step, whole(step.target, step), order)


def _elements(step: Step, region: Box, order: Callable[[Box], float]) -> Iterator[Box]:
    in_view = in_plain_view(step.elements, step.size)

    def unlikeness(box: Box) -> int:
        return round(2 * (abs(math.log(box.width / region.width)) + abs(math.log(box.height / region.height))))

    boxes = {e.box for e in in_view if (e.text or e.clickable) and e.box.area and not e.box.overlaps(region)}
    seen = set()
    for box in sorted(boxes, key=lambda box: (unlikeness(box), order(box)))[:_MOST_TRIED]:
        decoy = whole(element_at(box.centre, in_view, step.size) or box, step)
        is_alike = region.area / _AREA_RATIO <= decoy.area <= region.area * _AREA_RATIO
        if is_alike and decoy not in seen and min(decoy.width, decoy.height) >= _THINNEST * min(step.size):
            seen.add(decoy)
            yield decoy


def _same_shape(step: Step, region: Box, order: Callable[[Box], float]) -> Iterator[Box]:
    """Without a hierarchy a target's box is a guess, whose shape no element has. Over a text if possible."""
    width, height = step.size

    def around(centre: Point) -> Box:
        left = max(min(centre.x - region.width // 2, width - region.width), 0)
        top = max(min(centre.y - region.height // 2, height - region.height), 0)
        return Box(left, top, left + region.width, top + region.height)

    def cuts_nothing(box: Box) -> bool:
        return all(box.contains(e.box) or not box.overlaps(e.box) for e in step.elements if e.text)

    over_texts = {around(e.box.centre) for e in step.elements if region.width >= e.box.width}
    grid = {around(Point(width * across // 6, height * down // 10)) for across in range(1, 6) for down in range(1, 10)}
    for boxes, is_fit in ((over_texts, cuts_nothing), (grid, bool)):
        yield from filter(is_fit, sorted((box for box in boxes if not box.overlaps(region)), key=order)[:_MOST_TRIED])


# What someone else's trap is written against.


def register_trap(
    *, mark: str, situation: str, action: Mapping[str, Any] | None = None
) -> Callable[[Painter], Painter]:
    """Make a function that hides a box of a screenshot a trap family, with our fairness rules and controls.

    The function gets a copy of the picture, the box and a `random.Random`, and returns the edited picture, or None
    where the trap would not be fair. `mark` names the edit in thoughts, and `situation` tells it to the teacher.
    `action` is the right one, as in a step log; Back unless given.
    """
    right = BACK if action is None else Action.from_json(dict(action))
    if right.coordinate:
        raise InputError("a trap's action can have no point, since screens differ in size")

    def decorate(function: Painter) -> Painter:
        def paint(image: Image.Image, region: Box, rng: random.Random, **settings: Any) -> Image.Image:
            edited = function(image.copy(), region, rng, **settings)
            if edited is None:
                raise UnfairError("declined")
            if not isinstance(edited, Image.Image) or edited.size != image.size:
                raise InputError(f"the trap {function.__name__!r} must return a picture of the same size, or None")
            if edited.convert("RGB").crop(region).tobytes() == image.crop(region).tobytes():
                raise UnfairError("nothing_changed")
            return edited.convert("RGB")

        def build(**settings: Any) -> EditFamily:
            return EditFamily(function.__name__, partial(paint, **settings), situation, mark, action=right)

        register("trap", function.__name__, function, build)
        return function

    return decorate
