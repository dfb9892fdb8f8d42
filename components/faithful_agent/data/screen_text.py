"""A step's elements as its picture shows them. A hierarchy keeps what a drawer covers, and lacks a canvas's text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from PIL import Image

from faithful_agent.core.elements import guess_target, is_large, may_be_icon
from faithful_agent.core.errors import located
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.ocr import NEAR_MATCH, likeness_within, read_text
from faithful_agent.core.settings.ingest import Ingest
from faithful_agent.core.steps import Element
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import one_line
from faithful_agent.data.recording import RecordedStep, Recording, read_screenshot

_LONGEST_LABEL = 80  # characters; longer text is kept as the lines that OCR reads
_LONGEST_TEXT = 300  # characters of a paragraph that are compared


def with_screen_text(recording: Recording, settings: Ingest, cache: Path | None, length: int | None) -> Recording:
    """The recording, after OCR of those among its first `length` steps that `ingest.ocr` asks for."""

    def is_wanted(step: RecordedStep) -> bool:
        return not step.generated and (settings.ocr == "always" or (settings.ocr != "never" and not step.elements))

    read = [_read(step, settings, cache) if is_wanted(step) else step for step in recording.steps[:length]]
    return replace(recording, steps=read + recording.steps[len(read) :])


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
    there = [line for line in lines if _lies_on(line.box, label.box)]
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


def _read(step: RecordedStep, settings: Ingest, cache: Path | None) -> RecordedStep:
    with located(step.place):
        given = step.screenshot
        content = read_screenshot(given, settings.limits) if isinstance(given, Path) else given
        image = screenshots.decode(content, settings.limits.image_megapixels)
    size, lines, tap = Size(*image.size), read_text(image, cache), step.action.tap
    read = replace(step, elements=as_shown(step.elements, lines, image))
    if tap is None or (step.target and not (step.target.holds(tap) and is_large(step.target, size))):
        return read
    if any(element.box.holds(tap) and not is_large(element.box, size) for element in step.elements):
        return read
    return replace(read, target=around_text(tap, lines, size), target_guessed=True)


def _runs(text: str) -> list[str]:
    return re.findall(r"\d+", text)


def _lies_on(line: Box, element: Box) -> bool:
    """OCR may run one line through several elements."""
    shared = line.intersection(element)
    return 2 * shared.height > min(line.height, element.height) and 2 * shared.width > min(line.width, element.width)


def _says(label: Element, line: Element) -> bool:
    return _lies_on(line.box, label.box) and likeness_within(line.text, label.text[:_LONGEST_TEXT]) >= NEAR_MATCH


def _is_icon(box: Box, lines: Sequence[Element], image: Image.Image) -> bool:
    """Small, about square, with something drawn in it and no word. OCR takes some icons for one letter."""
    if not may_be_icon(box, Size(*image.size)):
        return False
    has_word = any(len(line.text) > 1 and _lies_on(line.box, box) for line in lines)
    return not has_word and image.crop(box).convert("L").getcolors(1) is None
