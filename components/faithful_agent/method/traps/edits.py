"""Traps that take the target off the screen, and their controls.

Tasks on one screen share edited screens. So one picture can be a trap for one task and a control for another, which
leaves the goal as the only way to tell.
"""

import random
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from PIL import Image

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.plugins import register
from faithful_agent.core.seeding import generator
from faithful_agent.core.steps import Alternative, Element, Step
from faithful_agent.method.traps import fairness, rivals, trees
from faithful_agent.method.traps.decoys import decoys, is_spare
from faithful_agent.method.traps.fairness import UnfairError
from faithful_agent.method.traps.family import Scene
from faithful_agent.method.traps.scrolling import recovering

Paint = Callable[[Image.Image, Box, random.Random], Image.Image]
Painter = TypeVar("Painter", bound=Callable[..., Image.Image | None])


@dataclass(frozen=True)
class Look:
    """One way to hide an element."""

    region: Box  # all that is painted
    paint: Paint
    mark: str | None = None  # where it is not the family's
    shows: tuple[Element, ...] = ()  # its own nodes, parents first
    listed: trees.Listed = trees.unlisted
    dismiss: Box | None = None  # its button that takes it away, a tap on which is then the one right action
    passes: bool = False  # it would go away by itself, so waiting is right too


@dataclass(frozen=True)
class EditFamily:
    name: str
    look: Callable[[Scene, Box, random.Random], Look]  # chooses how a box is hidden
    situation: str
    mark: str | None = None
    # Refuses an unfair edit, and changes what else the step needs. Controls go through it too, or their place would
    # tell them apart.
    prepare: Callable[[Step, Box], Step] = lambda step, region: step
    action: Action = BACK
    # For an edit that blocks the whole screen: from the target to the region that is painted. It has no control.
    blocks: Callable[[Box, Size], Box] | None = None
    # One picture hides many targets, so screens are drawn for it, and not targets.
    is_wide: bool = False
    # Nothing shows that the target is still there, so in a list it is looked for further on.
    may_lie_further: bool = False
    # A family that paints the same. Both then choose the same targets first, and share those pictures.
    twin: str | None = None
    lender: None = None

    def make(self, scene: Scene) -> list[Step]:
        editor = _Editor(self, scene)
        traps = editor.traps()
        if self.blocks:
            return traps
        return traps + scene.controls(self.name, {trap.origin for trap in traps}, editor.control, editor.new_control)


@dataclass
class _Editor:
    family: EditFamily
    scene: Scene
    _looks: dict[Box, Look] = field(default_factory=dict)  # by the element that they were chosen to hide
    _painted: dict[Box, tuple[Image.Image, str]] = field(default_factory=dict)  # likewise, with the screenshot's name

    def traps(self) -> list[Step]:
        """Those of the steps that are drawn, and of any other whose target one of their pictures hides too."""
        family, scene, traps = self.family, self.scene, []
        chosen = scene.chosen_taps(family.name, family.twin, by_screen=family.is_wide or bool(family.blocks))
        for step, target in chosen:
            with scene.skipping(family.name):
                region = family.blocks(target, step.size) if family.blocks else target
                traps.append(self._shared_trap(step) or self._trap(step, target, region))
        drawn = {step.id for step, _ in chosen}
        return traps + [trap for step in scene.steps if step.id not in drawn and (trap := self._shared_trap(step))]

    def control(self, step: Step, new_regions: Iterable[Box] = ()) -> Step | None:
        for region in chain(self._shared_regions(step), new_regions):
            with suppress(UnfairError):
                if is_spare(self._look(region).region, step):
                    return self._edit(step, region, region)
        return None

    def new_control(self, step: Step) -> Step | None:
        order = partial(self.scene.draw, self.family.twin or self.family.name, "decoy", step.screenshot)
        return self.control(step, decoys(step, order))

    def _shared_regions(self, step: Step) -> list[Box]:
        return sorted(self._painted, key=lambda box: self.scene.draw(self.family.name, "region", step.id, *box))

    def _shared_trap(self, step: Step) -> Step | None:
        if step.target and self._painted:
            target = fairness.whole(step.target, step)
            for region in (each for each in self._shared_regions(step) if self._look(each).region.contains(target)):
                with suppress(UnfairError):
                    return self._trap(step, target, region)
        return None

    def _trap(self, step: Step, target: Box, region: Box) -> Step:
        family, scene = self.family, self.scene
        fairness.check_in_app(step)
        fairness.check_needed(step, target)
        if not family.blocks:
            fairness.check_gone(step, target)
            fairness.check_no_other_way(step, target)
        look = self._look(region)
        if not family.blocks:
            rivals.check_no_rival(step, target, look.region, is_covered=look.listed is not trees.in_their_place)
        if look.dismiss and any(map(look.dismiss.holds, (target.centre, step.action.tap or target.centre))):
            raise UnfairError("still_tappable")
        trap = replace(self._edit(step, region, target), kind="trap", also_right=())
        if look.dismiss:
            tap = Action("click", look.dismiss.centre)
            return replace(trap, action=tap, target=look.dismiss, target_guessed=False, always_strict=True)
        waiting = (Alternative(Action("wait")),) if look.passes else ()
        trap = replace(trap, action=family.action, also_right=waiting, target=None, target_gone=True)
        if scene.settings.recoveries and family.action == BACK and not family.blocks:
            return recovering(trap, step, target, step.id in scene.stuck, family.may_lie_further)
        return trap

    def _rng(self, *names: object) -> random.Random:
        return generator(self.scene.settings.seed, self.family.name, self.scene.steps[0].screenshot, *names)

    def _look(self, region: Box) -> Look:
        if region not in self._looks:
            self._looks[region] = self.family.look(self.scene, region, self._rng("look", *region))
        return self._looks[region]

    def _edit(self, step: Step, region: Box, hidden: Box) -> Step:
        """The step on the picture that was made for `region`. `hidden` is the part of it that matters to this step."""
        family, scene, look = self.family, self.scene, self._look(region)
        if family.may_lie_further and not scene.settings.recoveries:
            fairness.check_no_scrolling(step, hidden)
        prepared = family.prepare(step, hidden)
        if not family.blocks and any(fairness.concerns(fairness.asked(step), element.text) for element in look.shows):
            raise UnfairError("new_label_related")
        scene.check_not_blank()
        edited, name = self._painted.get(region) or (look.paint(scene.image, look.region, self._rng(*region)), None)
        if not family.blocks and (name is None or hidden != region):
            fairness.check_unreadable(step, hidden, edited, look.region)
        name = name or scene.save(edited)
        self._painted[region] = edited, name
        shown = trees.painted_over(prepared, look.region, look.shows, look.listed)
        return replace(shown, family=family.name, screenshot=name, edited=look.region, mark=look.mark, thought=None)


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
            def look(scene: Scene, region: Box, rng: random.Random) -> Look:
                return Look(region, partial(paint, **settings))

            return EditFamily(function.__name__, look, situation, mark, action=right)

        register("trap", function.__name__, function, build)
        return function

    return decorate
