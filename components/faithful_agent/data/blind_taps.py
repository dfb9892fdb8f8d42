"""Recorded taps that hit nothing or changed nothing. An episode may succeed in spite of them."""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache

from PIL import Image, ImageChops

from faithful_agent.core.drawing import drawing_at, has_changed, is_row_empty
from faithful_agent.core.elements import guess_target, has_hierarchy, is_large, labels_in
from faithful_agent.core.geometry import STATUS_BAR, Box, Point
from faithful_agent.core.steps import Element, Step
from faithful_agent.method.traps.pixels import FLAT, is_flat

HIT_NOTHING, CHANGED_NOTHING = "hit_nothing", "changed_nothing"
CAUSES = {HIT_NOTHING: "nothing is drawn at the tap", CHANGED_NOTHING: "the screen is the same after the tap"}

_WRITING = ("type", "key")
_BLURRED_SIDE = 100  # pixels across a screen, at which JPEG's noise is gone and a cursor still shows


def blind_taps(
    steps: Sequence[Step], image: Callable[[Step], Image.Image], history_only: Container[int] = ()
) -> dict[int, str]:
    """The cause by index, for the steps of one episode in their order.

    Those in `history_only` are not judged, nor is a trap, whose tap may be on the bare shade around a pop-up.
    """
    picture = lru_cache(maxsize=2)(lambda at: image(steps[at]))
    shows_effects, found = _shows_effects(steps), {}
    for at, step in enumerate(steps):
        if not (tap := step.action.tap) or step.generated or step.trap or at in history_only:
            continue
        before, later = picture(at), _afterwards(steps, at, history_only) if shows_effects else ()
        target = step.target or guess_target(tap, (), step.size)
        is_idle = bool(later) and not any(_has_effect(target, before, picture(each)) for each in later)
        if _hits_nothing(tap, step, before) and (is_idle or not _may_give_focus(steps[at:])):
            found[at] = HIT_NOTHING
        elif is_idle:
            found[at] = CHANGED_NOTHING
    return found


def _shows_effects(steps: Sequence[Step]) -> bool:
    """A log that gives one file for all screens, even after typing or leaving the app, shows no action's effect."""
    leaves_a_trace = any(step.action.kind in ("type", "drag") or step.action.leaves_app for step in steps[:-1])
    return not leaves_a_trace or len({step.screenshot for step in steps}) > 1


def _afterwards(steps: Sequence[Step], at: int, history_only: Container[int]) -> Sequence[int]:
    """The steps whose screenshots may show what a tap did: up to the end of any waiting and typing. None if unknown."""
    for later in range(at + 1, len(steps)):
        if later in history_only and steps[later].screenshot == steps[later - 1].screenshot:
            break  # it was done without a new look
        if steps[later].action.kind not in ("wait", *_WRITING):
            return range(at + 1, later + 1)
    return ()


def _has_effect(target: Box, before: Image.Image, after: Image.Image) -> bool:
    """In the control itself the faintest change counts: a chip's tint, a pale switch, a field's cursor."""
    if has_changed(before, after):
        return True
    box = target.intersection(Box(0, int(STATUS_BAR * before.height), *after.size))
    if not box.area:
        return False
    ours, theirs = (image.crop(box).reduce(max(min(before.size) // _BLURRED_SIDE, 1)) for image in (before, after))
    return max(ImageChops.difference(ours, theirs).tobytes()) > FLAT


def _may_give_focus(steps: Sequence[Step]) -> bool:
    """Whether the first step's tap is followed by typing. An empty field is blank, and only a hierarchy can deny it."""
    step, *later = steps
    if next((each.action.kind for each in later if each.action.kind != "wait"), None) not in _WRITING:
        return False
    return bool(step.target and not step.target_guessed) or not has_hierarchy(step.elements)


def _hits_nothing(tap: Point, step: Step, image: Image.Image) -> bool:
    """The middle of a row, a card or a field is often plain, and takes a tap all the same."""
    if drawing_at(tap, image) != "nothing":
        return False
    under = [element for element in step.elements if element.box.holds(tap)]
    if any(element.clickable and _is_field(element, step, image) for element in under):
        return False
    boxes = [element.box for element in under if not is_large(element.box, step.size)]
    if step.target and not step.target_guessed:
        boxes.append(step.target)
    if boxes:
        return not any(_is_drawn(box, image) for box in boxes)
    # A source's guess at the target tells something, and our own square around the tap does not.
    if step.target and step.target != guess_target(tap, (), step.size) and not _is_drawn(step.target, image):
        return True
    return has_hierarchy(step.elements) or is_row_empty(tap, image)


def _is_field(control: Element, step: Step, image: Image.Image) -> bool:
    """A field or a canvas holds no other control, and no label that the picture lacks."""
    if any(each.clickable and each.box != control.box and control.box.contains(each.box) for each in step.elements):
        return False
    return not labels_in(control.box, step.elements) or _is_drawn(control.box, image)


def _is_drawn(box: Box, image: Image.Image) -> bool:
    return not is_flat(image.crop(box))
