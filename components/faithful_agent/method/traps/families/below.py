"""Below: the same screen on a shorter phone, where the target lies further down its list. Back would give up too soon.

The list is cut through a row, and what stands under the list moves up. So nothing is drawn that was not recorded.
"""

from dataclasses import replace
from functools import cache, partial

from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.elements import in_plain_view, is_large, labels_in
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.steps import Alternative, Element, Step
from faithful_agent.core.text import mentions
from faithful_agent.method.traps import fairness
from faithful_agent.method.traps.decoys import is_spare
from faithful_agent.method.traps.fairness import UnfairError
from faithful_agent.method.traps.family import Scene, SceneFamily, register_family
from faithful_agent.method.traps.scrolling import has_more_below, lists_around, swipe_in
from faithful_agent.method.traps.trees import Nodes, with_elements

_NAME = "below"
_SQUATTEST = 4 / 3  # a screen's height over its width
_NARROWEST_LIST = 0.9  # of the width: what stands beside a list would be cut too
_SHORTEST_LIST = 0.3  # of the width, once it is cut
_SHOWN = 0.7  # of the last row's lettering
_ALIGNED = 0.012  # of the width


def make(scene: Scene) -> list[Step]:
    """One cut is a trap for all the targets under it, and a control for the others."""
    picture = cache(partial(_picture, scene))
    hiding: list[tuple[Step, str, list[Box]]] = []
    for step, target in scene.chosen_taps(_NAME, by_screen=True):
        with scene.skipping(_NAME):
            hiding.append((step, *_ways_to_hide(scene, step, target)))
    traps: list[Step] = []
    used: list[Box] = []
    for step, label, bands in hiding:
        band = max(bands, key=lambda band: (band in used, sum(band in others for *_, others in hiding), band.top))
        used.append(band)
        cut = _shortened(step, band, picture(band))
        trap = replace(cut, kind="trap", action=swipe_in(cut.edited or band, "up"), also_right=(), sought=label)
        traps.append(replace(trap, target=None, target_guessed=False, target_gone=True))

    def control(step: Step, bands: list[Box]) -> Step | None:
        band = next((band for band in bands if is_spare(band, step)), None)
        return _shortened(step, band, picture(band)) if band else None

    def new_control(step: Step) -> Step | None:
        return control(step, _bands(step, lists_around(step.target or step.size.box, step)[0]))

    return traps + scene.controls(_NAME, {trap.origin for trap in traps}, partial(control, bands=used), new_control)


def _ways_to_hide(scene: Scene, step: Step, target: Box) -> tuple[str, list[Box]]:
    """The label that the goal asks for, and the bands of the screen whose loss takes it out of view."""
    fairness.check_in_app(step)
    lists = lists_around(target, step)
    if not lists or lists[0].width < _NARROWEST_LIST * step.size.width:
        raise UnfairError("not_in_a_list")
    named = [each for each in labels_in(target, step.elements) if mentions(step.goal, each) and fairness.keywords(each)]
    if not (label := max(named, key=len, default="")):
        raise UnfairError("goal_does_not_name_it")
    if step.id in scene.stuck or (step.history and step.history[-1].direction == "down"):
        raise UnfairError("may_have_been_passed")
    if not (bands := [band for band in _bands(step, lists[0]) if band.top <= target.top]):
        raise UnfairError("too_high_in_its_list")
    if not _is_a_row(label, target, lists[0], step):
        raise UnfairError("not_in_a_list")
    fairness.check_needed(step, target)
    fairness.check_gone(step, target)
    fairness.check_no_other_way(step, target)
    scene.check_not_blank()
    return label, bands


def _is_a_row(label: str, target: Box, holder: Box, step: Step) -> bool:
    """A button or a bar that floats over a list stays in view on any phone. A row has its like above it."""
    worded = [e for e in in_plain_view(step.elements, step.size) if e.text and e.box.mostly_in(holder)]
    own, slack = [e for e in worded if e.text == label and e.box.mostly_in(target)], _ALIGNED * step.size.width

    def is_like(row: Element, other: Element) -> bool:
        is_in_line = min(abs(row.box.left - other.box.left), abs(row.box.centre.x - other.box.centre.x)) <= slack
        return (
            is_in_line and other.box.bottom <= target.top and (row.name, row.clickable) == (other.name, other.clickable)
        )

    floats = any(e.box.overlaps(target.grown(-round(slack))) and not e.box.mostly_in(target) for e in worded)
    return not floats and any(is_like(row, other) for row in own for other in worded)


def _bands(step: Step, holder: Box) -> list[Box]:
    """From each row to the list's end, where the loss of that leaves a phone's shape and a list that runs on."""
    width, height = step.size
    highest = max(holder.bottom - (height - _SQUATTEST * width), holder.top + _SHORTEST_LIST * width)
    rows = (e.box for e in step.elements if e.text and e.box.mostly_in(holder) and not is_large(e.box, step.size))
    cuts = {row.top + round(_SHOWN * row.height) for row in rows}
    bands = (Box(0, cut, width, holder.bottom) for cut in sorted(cuts) if highest <= cut < holder.bottom)
    return [band for band in bands if has_more_below(_shortened(step, band, step.screenshot))]


def _picture(scene: Scene, band: Box) -> str:
    width, height = scene.image.size
    edited = Image.new("RGB", (width, height - band.height))
    edited.paste(scene.image.crop((0, 0, width, band.top)))
    edited.paste(scene.image.crop((0, band.bottom, width, height)), (0, band.top))
    return scene.save(edited)


def _shortened(step: Step, band: Box, screenshot: str) -> Step:
    size = Size(step.size.width, step.size.height - band.height)

    def lifted(y: int) -> int:
        return min(y, max(band.top, y - band.height))

    def clipped(box: Box) -> Box:
        return box._replace(top=lifted(box.top), bottom=lifted(box.bottom))

    def carried(action: Action) -> Action:
        tap = action.tap
        return replace(action, coordinate=Point(tap.x, lifted(tap.y))) if tap else action.rescaled(step.size, size)

    def left_of(nodes: Nodes) -> Nodes:
        return tuple(replace(node, box=box) for node in nodes if (box := clipped(node.box)).area)

    readable = tuple(e for e in step.elements if not (e.text and not e.scrollable and e.box.mostly_in(band)))
    holders = lists_around(band, step)
    return replace(
        with_elements(step, left_of(readable), left_of(step.listed)),
        family=_NAME,
        screenshot=screenshot,
        size=size,
        edited=clipped(holders[0]) if holders else size.box,
        action=carried(step.action),
        target=step.target and clipped(step.target),
        also_right=tuple(Alternative(carried(e.action), e.target and clipped(e.target)) for e in step.also_right),
        history=tuple(action.rescaled(step.size, size) for action in step.history),
        thought=None,
    )


register_family(SceneFamily(_NAME, make, "what the goal asks for lies further down the list"), make)
