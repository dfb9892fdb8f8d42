"""One-step tasks for a screen that has no goal: tap a control by the label that the picture shows on it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from faithful_agent.core import spellings
from faithful_agent.core.actions import Action
from faithful_agent.core.elements import is_large
from faithful_agent.core.errors import located
from faithful_agent.core.geometry import STATUS_BAR, Box, Point, Size
from faithful_agent.core.ocr import likeness, read_text
from faithful_agent.core.seeding import draw, generator
from faithful_agent.core.steps import Element, Split
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import fold, is_launcher
from faithful_agent.data.hierarchy import Hierarchy
from faithful_agent.data.recording import Origin, RecordedStep, Recording, read_screenshot
from faithful_agent.data.screen_text import around_text, as_shown, digits, where_written

TASKS_PER_SCREEN = 8  # at most, so that a long list does not outweigh other screens

# No "Open ...", which the action `open` would answer as well.
_WORDINGS = (
    "Tap {}",
    'Tap "{}"',
    "Tap on {}",
    "Press {}",
    'Press "{}"',
    "Select {}",
    'Choose "{}"',
    "Click {}",
    'Click on "{}"',
    'Find "{}" and tap it',
)
_LONGEST_LABEL = 32  # characters
_SAME_LABEL = 0.9  # likeness; below it, a label that the screen's edge cuts short gets no task


@dataclass(frozen=True)
class _Control:
    label: str
    tap: Point
    box: Box


def screen_recording(source: str, picture: Path, hierarchy: Callable[[Size], Hierarchy], origin: Origin) -> Recording:
    """A screen is an episode whose steps are its tasks, so they share a split, and intervals resample them together."""
    content = read_screenshot(picture, origin.limits)
    with located(str(picture)):
        image = screenshots.decode(content, origin.limits.image_megapixels)
    size = Size(*image.size)
    screen = hierarchy(size)
    tree, package = screen.elements, screen.app
    lines = read_text(image, origin.cache)
    elements = as_shown(tree, lines, image)
    is_guessed = not any(element.clickable and not is_large(element.box, size) for element in tree)
    found = _guessed_controls(lines, size) if is_guessed else _controls(elements, lines, size)
    controls = [control for control in found if not _is_ambiguous(control, elements)]
    # Drawn by the labels and not by the file, so that renaming or copying a screen changes no goal.
    labels = sorted(control.label for control in controls)
    controls.sort(key=lambda control: draw("task", control.label, labels))
    name = picture.relative_to(origin.root)
    split, folder = _split_and_app(name, origin.root)
    steps = [
        RecordedStep(
            place=str(picture),
            goal=generator("wording", control.label, labels).choice(_WORDINGS).format(control.label),
            screenshot=content,
            action=Action("click", control.tap),
            elements=elements,
            target=control.box,
            target_guessed=is_guessed,
            app=package if package and not is_launcher(package) else folder or package,
            size=size,
            generated=True,
        )
        for control in controls[:TASKS_PER_SCREEN]
    ]
    return Recording(source, name.as_posix(), steps, split)


def _split_and_app(name: Path, root: Path) -> tuple[Split | None, str | None]:
    """The innermost folder that is named as a split, which may be the source's own, and the outermost other one.

    DroidBot's `states` names no app.
    """
    named = [spellings.word(folder) for folder in (root.resolve().name, *name.parent.parts)]
    splits = [cast(Split, word) for word in named if word in get_args(Split)]
    others = (folder for folder in name.parent.parts if spellings.word(folder) not in (*get_args(Split), "states"))
    return splits[-1] if splits else None, next(others, None)


def _controls(elements: Sequence[Element], lines: Sequence[Element], size: Size) -> Iterator[_Control]:
    """A row with a title and a subtitle is asked for by its first label, and a button within a button only once."""
    named: set[Box | str] = set()
    for at, element in enumerate(elements):
        if not _can_name(element.text) or not (written := where_written(element, lines, _SAME_LABEL)):
            continue
        control = _clickable_around(at, elements)
        if not control or control.scrollable or is_large(control.box, size):
            continue
        if named.isdisjoint(names := (control.box, fold(element.text))):
            named.update(names)
            yield _Control(element.text, written.centre, control.box)


def _clickable_around(at: int, elements: Sequence[Element]) -> Element | None:
    """The element or its nearest clickable ancestor. Parents come first, and hold all that is listed in between."""
    span = elements[at].box
    for earlier in reversed(elements[: at + 1]):
        if earlier.clickable and earlier.box.contains(span):
            return earlier
        span = span.union(earlier.box)
    return None


def _guessed_controls(lines: Sequence[Element], size: Size) -> Iterator[_Control]:
    """Without a hierarchy, any short line that is no part of a sentence may be a control."""
    for line in lines:
        is_prose = line.text[0].islower() or line.text.endswith(tuple(".,:;!?。，：；！？")) or line.text.count(" ") > 3
        if _can_name(line.text) and not is_prose and line.box.centre.y > STATUS_BAR * size.height:
            yield _Control(line.text, line.box.centre, around_text(line.box.centre, lines, size))


def _can_name(text: str) -> bool:
    """OCR reads many an icon as one letter. An icon font's glyphs are not printable."""
    has_word = any(sum(char.isalpha() for char in word) > 1 for word in text.split())
    return has_word and len(text) <= _LONGEST_LABEL and text.isprintable() and '"' not in text


def _is_ambiguous(control: _Control, elements: Sequence[Element]) -> bool:
    """Something outside the control goes by the same label: a second button, a title or an icon."""
    return any(
        not control.box.holds(other.box.centre)
        and not other.box.contains(control.box)
        and digits(other.text) == digits(control.label)
        and likeness(other.text, control.label) >= _SAME_LABEL
        for other in elements
    )
