"""Recorded taps that hit nothing or changed nothing. An episode may succeed in spite of them."""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache

from PIL import Image

from faithful_agent.core.drawing import drawing_at, has_changed, is_row_empty
from faithful_agent.core.elements import guess_target, has_hierarchy, is_large, labels_in
from faithful_agent.core.geometry import Box, Point
from faithful_agent.core.steps import Element, Step
from faithful_agent.method.traps.pixels import is_flat

HIT_NOTHING, CHANGED_NOTHING = "hit_nothing", "changed_nothing"
CAUSES = {HIT_NOTHING: "nothing is drawn at the tap", CHANGED_NOTHING: "the screen is the same after the tap"}


def blind_taps(
    steps: Sequence[Step], image: Callable[[Step], Image.Image], history_only: Container[int] = ()
) -> dict[int, str]:
    """The cause by index, for the steps of one episode in their order. Those in `history_only` are not judged."""
    picture = lru_cache(maxsize=2)(lambda at: image(steps[at]))
    shows_effects, found = _shows_effects(steps), {}
    for at, step in enumerate(steps):
        if not (tap := step.action.tap) or step.generated or at in history_only or _gives_focus(steps, at):
            continue
        after = _outcome(steps, at, history_only) if shows_effects else None
        if _hits_nothing(tap, step, picture(at)):
            found[at] = HIT_NOTHING
        elif after is not None and not has_changed(picture(at), picture(after)):
            found[at] = CHANGED_NOTHING
    return found


def _shows_effects(steps: Sequence[Step]) -> bool:
    """A log that gives one file for all screens, even after typing or leaving the app, shows no action's effect."""
    leaves_a_trace = any(step.action.kind in ("type", "drag") or step.action.leaves_app for step in steps[:-1])
    return not leaves_a_trace or len({step.screenshot for step in steps}) > 1


def _gives_focus(steps: Sequence[Step], at: int) -> bool:
    """An empty field is blank, and a tap on it may bring no more than a cursor."""
    return any(step.action.kind == "type" for step in steps[at + 1 : at + 2])


def _outcome(steps: Sequence[Step], at: int, history_only: Container[int]) -> int | None:
    """The step whose screenshot shows what a tap did: the next one, or the one after the agent has waited."""
    for later in range(at + 1, len(steps)):
        if later in history_only and steps[later].screenshot == steps[later - 1].screenshot:
            return None  # it was done without a new look
        if steps[later].action.kind != "wait":
            return later
    return None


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
