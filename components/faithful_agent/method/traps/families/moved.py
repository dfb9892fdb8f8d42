"""Moved: the target has changed places with a similar element. In its control, two others have."""

from dataclasses import replace
from functools import partial
from itertools import combinations, islice

from faithful_agent.core.elements import labels_in
from faithful_agent.core.geometry import Box, Point
from faithful_agent.core.steps import Step
from faithful_agent.method.traps.edits import decoys, is_spare
from faithful_agent.method.traps.fairness import UnfairError, check_gone, check_named, whole
from faithful_agent.method.traps.family import Scene, SceneFamily, register_family
from faithful_agent.method.traps.pixels import has_plain_rim

_NAME = "moved"
_MOST_STRETCH = 1.15
_MOST_PARTNERS = 4
_RIM = 2


def make(scene: Scene) -> list[Step]:
    made = []
    for step in scene.chosen_taps(_NAME):
        with scene.skipping(_NAME):
            region = whole(step.target or step.size.box, step)
            if step.target_guessed and not labels_in(region, step.elements):
                raise UnfairError("guessed_target")
            if step.also_right:
                raise UnfairError("back_does_the_same")
            check_gone(step, region)
            check_named(step, region)
            places = decoys(step, partial(scene.draw, _NAME, "partner", step.screenshot, region))
            others = list(islice((box for box in places if _is_partner(box, region, step, scene)), _MOST_PARTNERS))
            if not others:
                raise UnfairError("no_similar_element")
            scene.check_not_blank()
            made.append(replace(_swapped(scene, step, region, others[0]), kind="trap", always_strict=True))
            if scene.gets_control(_NAME, step):
                pair = next((pair for pair in combinations(others, 2) if not pair[0].overlaps(pair[1])), None)
                if pair is None:
                    raise UnfairError("control/no_spare_element")
                made.append(replace(_swapped(scene, step, *pair), kind="control"))
    return made


def _is_partner(box: Box, region: Box, step: Step, scene: Scene) -> bool:
    if step.target_guessed and not all(has_plain_rim(scene.image, each, _RIM) for each in (box, region)):
        return False  # a guessed box may cut through a picture
    sides = ((box.width, region.width), (box.height, region.height))
    is_alike = all(max(pair) <= _MOST_STRETCH * min(pair) for pair in sides)
    return is_alike and bool(labels_in(box, step.elements)) and is_spare(box, step)


def _swapped(scene: Scene, step: Step, first: Box, second: Box) -> Step:
    edited = scene.image.copy()
    for old, new in ((first, second), (second, first)):
        edited.paste(scene.image.crop(old).resize((new.width, new.height)), new[:2])

    def carried(box: Box) -> Box:
        for old, new in ((first, second), (second, first)):
            if box.mostly_in(old):
                corners = (_carry(Point(*corner), old, new) for corner in (box[:2], box[2:]))
                return Box(*(edge for corner in corners for edge in corner)).intersection(new)
        return box

    tap = step.action.tap
    return replace(
        step,
        family=_NAME,
        screenshot=scene.save(edited),
        edited=first.union(second),
        action=replace(step.action, coordinate=_carry(tap, first, second) if tap and first.holds(tap) else tap),
        target=step.target and carried(step.target),
        elements=tuple(replace(e, box=carried(e.box)) for e in step.elements),
        thought=None,
    )


def _carry(point: Point, old: Box, new: Box) -> Point:
    across, down = (point.x - old.left) * new.width // old.width, (point.y - old.top) * new.height // old.height
    return Point(new.left + across, new.top + down)


register_family(SceneFamily("moved", make, "what the agent needs is in an unusual place"), make)
