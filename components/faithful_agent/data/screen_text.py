"""A step's elements as its picture shows them.

A hierarchy keeps what a drawer covers and lacks a canvas's text. It may also be of another screen, since a dump takes
seconds, or in other units than the screenshot.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from pathlib import Path
from typing import Literal

from PIL import Image

from faithful_agent.core.elements import element_at, guess_target, in_plain_view, is_large, is_readable, may_be_icon
from faithful_agent.core.errors import located
from faithful_agent.core.geometry import STATUS_BAR, Box, Point, Size
from faithful_agent.core.ocr import NEAR_MATCH, can_read, lies_on, likeness_within, read_text
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import Ingest
from faithful_agent.core.steps import Element
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import one_line
from faithful_agent.data.episodes import typed_passwords
from faithful_agent.data.recording import Note, RecordedStep, Recording
from faithful_agent.method.traps.pixels import is_flat

_LONGEST_LABEL = 80  # characters; longer text is kept as the lines that OCR reads
_LONGEST_TEXT = 300  # characters of a paragraph that are compared
_ENOUGH_LABELS, _MOST_LABELS = 3, 8  # that are read to check a hierarchy: if all are in their places, and otherwise
_LARGEST_LABEL = 0.12  # of the screen's area, which OCR's time goes by
_MARGIN = 0.01  # of its shorter side
_LEAST_HEIGHT = 10  # pixels, below which OCR misreads a right label

_STALE = "episodes_with_stale_hierarchies"


def with_screen_text(recording: Recording, settings: Ingest, cache: Path | None, length: int | None) -> Recording:
    """The recording, after its first `length` steps were checked against their pictures, and read where needed."""
    if settings.ocr == "never":
        return recording
    secrets, steps, notes = typed_passwords(recording.steps), list(recording.steps), []
    for at, step in enumerate(steps[:length]):
        if step.generated:
            continue
        with located(step.place):
            image, is_stale = _checked(step.content(settings.limits), step.elements, settings.limits.image_megapixels)
        if step.action.text in secrets:  # the elements that tell it may go
            step = replace(step, secret=True)
        if is_stale:
            cause = "the hierarchy is set aside, since the screenshot shows other words in the places of its labels"
            notes.append(Note(_STALE, f"{step.place}: {cause}. Take both of one still screen, at one scale"))
            step = _without_hierarchy(step)
        if settings.ocr == "always" or not step.elements or _is_target_hidden(step, image):
            step = _read(step, image, cache)
        steps[at] = step
    return replace(recording, steps=steps, notes=(*recording.notes, *notes[:1]))


def passwords_on_screen(recording: Recording, settings: Ingest, cache: Path | None) -> tuple[str, ...]:
    """Those that only the pictures tell, at the cost of reading each typing step and the one before it."""
    steps = recording.steps
    near = [step for at, step in enumerate(steps) if any(each.action.kind == "type" for each in steps[at : at + 2])]
    return typed_passwords(with_screen_text(replace(recording, steps=near), settings, cache, None).steps)


def disagrees(elements: Sequence[Element], image: Image.Image) -> bool:
    """Whether a hierarchy is of another screen, by a few of its labels. Some in any tree are covered or never drawn."""
    found: Counter[str] = Counter()
    for label in _written_labels(elements, Size(*image.size))[:_MOST_LABELS]:
        found[_reading(label, image)] += 1
        if found["same"] == found.total() == _ENOUGH_LABELS:
            return False
    wrong = found["other"] + found["blank"]
    if found["same"]:
        return wrong > found["same"]
    return wrong > 1 or (wrong == 1 and found.total() >= _ENOUGH_LABELS)


def as_shown(tree: Sequence[Element], lines: Sequence[Element], image: Image.Image) -> tuple[Element, ...]:
    """The tree without the labels that the picture lacks, and then the lines of OCR that the tree lacks.

    An icon keeps its description, which OCR can neither confirm nor refute.
    """
    screen = Size(*image.size).box
    clipped = (replace(each, box=each.box.intersection(screen), text=one_line(each.text)) for each in tree)
    tree = [element for element in clipped if element.box.area]
    labelled = [element for element in tree if element.text]
    shown = {element for element in labelled if where_written(element, lines)}
    kept = shown | {element for element in labelled if _is_icon(element.box, lines, image)}

    def is_covered(control: Element) -> bool:
        """It has labels, and no trace of any is left."""
        if control.scrollable or is_large(control.box, Size(*image.size)):
            return False
        labels = [each for each in labelled if control.box.contains(each.box)]
        return bool(labels) and not any(each in kept or any(_says(each, line) for line in lines) for each in labels)

    return (
        *(e if e in kept else replace(e, text="") for e in tree if not (e.clickable and is_covered(e))),
        *(line for line in lines if not any(_says(label, line) for label in shown)),
    )


def where_written(label: Element, lines: Sequence[Element], least_likeness: float = NEAR_MATCH) -> Box | None:
    """The part of an element in which OCR reads its text, if it does."""
    if not 0 < len(label.text) <= _LONGEST_LABEL:
        return None
    there = [line for line in lines if lies_on(line.box, label.box)]
    for reading in (*([line] for line in there), there):
        text = " ".join(line.text for line in reading)
        if likeness_within(label.text, text) >= least_likeness and all(
            each in digits(text) for each in _runs(label.text)
        ):
            return reduce(Box.union, (line.box for line in reading)).intersection(label.box)
    return None


def digits(text: str) -> str:
    """They tell apart labels that are much alike, such as "Alarm 1" and "Alarm 2"."""
    return "".join(_runs(text))


def around_text(tap: Point, lines: Sequence[Element], size: Size) -> Box:
    """A guess at the control, which is larger than its text. A tap beside all text may be on an icon with a caption."""
    tapped = [line.box for line in lines if line.box.holds(tap) and not is_large(line.box, size)]
    return guess_target(tap, (), size).union(tapped[0]) if tapped else guess_target(tap, lines, size)


@lru_cache(maxsize=1)  # steps often share a screen
def _checked(content: bytes, elements: tuple[Element, ...], max_megapixels: float) -> tuple[Image.Image, bool]:
    image = screenshots.decode(content, max_megapixels)
    return image, disagrees(elements, image)


def _without_hierarchy(step: RecordedStep) -> RecordedStep:
    """An action that was aimed by the hierarchy is no lesson about this picture."""
    return replace(
        step,
        elements=(),
        tree=(),
        hierarchy_scale=(1, 1),
        secret=step.secret or None,
        app=None if step.app_is_inferred else step.app,
        history_only=step.history_only or step.aimed_by_elements,
    )


def _is_target_hidden(step: RecordedStep, image: Image.Image) -> bool:
    """Whether none of the labels of what was tapped is in its place, and something else or nothing is."""
    size, tap = Size(*image.size), step.action.tap
    if not (target := step.target or (tap and element_at(tap, step.elements, size))):
        return False
    labels = [label for label in _written_labels(step.elements, size) if label.box.mostly_in(target)]
    found = {_reading(label, image) for label in labels[:_ENOUGH_LABELS]}
    return "same" not in found and not found.isdisjoint({"other", "blank"})


def _written_labels(elements: Sequence[Element], size: Size) -> list[Element]:
    """Those whose words should stand in the picture, in a fixed random order."""

    def is_written(label: Element) -> bool:
        has_word = sum(map(str.isalpha, label.text)) > 2 and is_readable(label.text) and can_read(label.text)
        is_placed = size.box.contains(label.box) and label.box.centre.y > STATUS_BAR * size.height
        is_line = (
            _LEAST_HEIGHT <= label.box.height < label.box.width and label.box.area <= _LARGEST_LABEL * size.box.area
        )
        return has_word and is_placed and is_line and not may_be_icon(label.box, size)

    labels = {label.box: label for label in filter(is_written, in_plain_view(elements, size))}
    return sorted(labels.values(), key=lambda label: draw("label", label.text, label.box))


def _reading(label: Element, image: Image.Image) -> Literal["same", "other", "blank", "picture"]:
    """What stands in a label's place. A description may hold more than the words that show."""
    if is_flat(image.crop(label.box)):
        return "blank"
    lines = read_text(image, region=label.box.grown(round(_MARGIN * min(image.size))))
    texts = [line.text for line in lines if sum(map(str.isalnum, line.text)) > 2]
    if not texts:
        return "picture"
    pairs = [(label.text, " ".join(texts)), *((text, label.text) for text in texts)]
    return "same" if any(likeness_within(*pair) >= NEAR_MATCH for pair in pairs) else "other"


def _read(step: RecordedStep, image: Image.Image, cache: Path | None) -> RecordedStep:
    size, lines, tap = Size(*image.size), read_text(image, cache), step.action.tap
    read = replace(step, elements=as_shown(step.elements, lines, image), tree=step.tree or step.elements)
    if tap is None or (step.target and not (step.target.holds(tap) and is_large(step.target, size))):
        return read
    if any(element.box.holds(tap) and not is_large(element.box, size) for element in step.elements):
        return read
    return replace(read, target=around_text(tap, lines, size), target_guessed=True)


def _runs(text: str) -> list[str]:
    return re.findall(r"\d+", text)


def _says(label: Element, line: Element) -> bool:
    return lies_on(line.box, label.box) and likeness_within(line.text, label.text[:_LONGEST_TEXT]) >= NEAR_MATCH


def _is_icon(box: Box, lines: Sequence[Element], image: Image.Image) -> bool:
    """Small, about square, with something drawn in it and no word. OCR takes some icons for one letter."""
    if not may_be_icon(box, Size(*image.size)):
        return False
    has_word = any(len(line.text) > 1 and lies_on(line.box, box) for line in lines)
    return not has_word and image.crop(box).convert("L").getcolors(1) is None
