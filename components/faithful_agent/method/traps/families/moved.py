"""Moved: the target has changed places with a similar element. In its control, two others have."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, islice

from faithful_agent.core.elements import labels_in, may_be_icon
from faithful_agent.core.geometry import Box, Point
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.text import mentions
from faithful_agent.method.traps.decoys import decoys, is_spare
from faithful_agent.method.traps.fairness import UnfairError, check_gone, check_named, whole
from faithful_agent.method.traps.family import Scene, SceneFamily, register_family
from faithful_agent.method.traps.pixels import has_plain_rim
from faithful_agent.method.traps.trees import Nodes, with_elements

_NAME = "moved"
_MOST_STRETCH = 1.15
_MOST_PARTNERS = 4
_RIM = 2

Pair = tuple[Box, Box]


def make(scene: Scene) -> list[Step]:
    """A swap is a trap for the tasks of both its elements, and a control for the screen's others."""
    picture = cache(partial(_picture, scene))
    swaps: list[Pair] = []
    partners: dict[str, list[Box]] = {}  # of the steps for which a swap was painted
    traps: dict[str, Step] = {}

    def add_trap(step: Step, region: Box, may_paint: bool) -> None:
        _check_movable(step, region)
        pair = next((pair for pair in swaps if region in pair), None)
        if may_paint and pair is None:
            partners[step.id] = _partners(scene, step, region)
            swaps.append(pair := (region, partners[step.id][0]))
        if pair:
            traps[step.id] = replace(_swapped(step, pair, picture(pair)), kind="trap", always_strict=True)

    def control(step: Step) -> Step | None:
        pair = next((pair for pair in swaps if all(is_spare(box, step) for box in pair)), None)
        return _swapped(step, pair, picture(pair)) if pair else None

    def new_control(step: Step) -> Step | None:
        pair = next((pair for pair in combinations(partners[step.id], 2) if not pair[0].overlaps(pair[1])), None)
        return _swapped(step, pair, picture(pair)) if pair else None

    for step, target in scene.chosen_taps(_NAME):
        with scene.skipping(_NAME):
            add_trap(step, target, may_paint=True)
    for step in scene.steps:
        if swaps and step.target and step.id not in traps:
            with suppress(UnfairError):
                add_trap(step, whole(step.target, step), may_paint=False)
    return [*traps.values(), *scene.controls(_NAME, partners.keys(), control, new_control)]


def _check_movable(step: Step, region: Box) -> None:
    if step.target_guessed and not labels_in(region, step.elements):
        raise UnfairError("guessed_target")
    if step.also_right:
        raise UnfairError("back_does_the_same")
    check_gone(step, region)
    check_named(step, region)
    # "More actions for notes.txt" looks like every other row's, and only its place says whose it is.
    labels, others = labels_in(region, step.elements), (e for e in step.elements if not e.box.overlaps(region))
    if may_be_icon(region, step.size) and any(mentions(label, e.text) for e in others for label in labels):
        raise UnfairError("may_be_meant_by_place")


def _partners(scene: Scene, step: Step, region: Box) -> list[Box]:
    places = decoys(step, partial(scene.draw, _NAME, "partner", step.screenshot, region))
    others = list(islice((box for box in places if _is_partner(box, region, step, scene)), _MOST_PARTNERS))
    if not others:
        raise UnfairError("no_similar_element")
    scene.check_not_blank()
    return others


def _is_partner(box: Box, region: Box, step: Step, scene: Scene) -> bool:
    if step.target_guessed and not all(has_plain_rim(scene.image, each, _RIM) for each in (box, region)):
        return False  # a guessed box may cut through a picture
    sides = ((box.width, region.width), (box.height, region.height))
    is_alike = all(max(pair) <= _MOST_STRETCH * min(pair) for pair in sides)
    return is_alike and bool(labels_in(box, step.elements)) and is_spare(box, step)


def _picture(scene: Scene, pair: Pair) -> str:
    edited = scene.image.copy()
    for old, new in (pair, pair[::-1]):
        edited.paste(scene.image.crop(old).resize((new.width, new.height)), new[:2])
    return scene.save(edited)


def _swapped(step: Step, pair: Pair, screenshot: str) -> Step:
    tap = step.action.tap
    moved_tap = next((_carry(tap, old, new) for old, new in (pair, pair[::-1]) if tap and old.holds(tap)), tap)
    return replace(
        with_elements(step, _exchanged(step.elements, pair), _exchanged(step.listed, pair)),
        family=_NAME,
        screenshot=screenshot,
        edited=Box.union(*pair),
        action=replace(step.action, coordinate=moved_tap),
        target=step.target and _carried(step.target, pair),
        thought=None,
    )


def _exchanged(nodes: Nodes, pair: Pair) -> Nodes:
    """They change places in the order too, or the list would tell which two were swapped."""
    first, second = ([node for node in nodes if node.box.mostly_in(box)] for box in pair)
    instead: dict[Element, list[Element]] = {}
    if first and second:
        instead = {node: [] for node in (*first, *second)} | {first[0]: second, second[0]: first}
    return tuple(replace(e, box=_carried(e.box, pair)) for node in nodes for e in instead.get(node, [node]))


def _carried(box: Box, pair: Pair) -> Box:
    for old, new in (pair, pair[::-1]):
        if box.mostly_in(old):
            start, end = _carry(Point(box.left, box.top), old, new), _carry(Point(box.right, box.bottom), old, new)
            return Box(*start, *end).intersection(new)
    return box


def _carry(point: Point, old: Box, new: Box) -> Point:
    across, down = (point.x - old.left) * new.width // old.width, (point.y - old.top) * new.height // old.height
    return Point(new.left + across, new.top + down)


register_family(SceneFamily(_NAME, make, "what the agent needs is in an unusual place"), make)
