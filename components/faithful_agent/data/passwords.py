"""Telling which text of an episode was typed into a password field."""

from collections.abc import Iterator, Sequence

from faithful_agent.core.elements import element_at, guess_target, labels_in
from faithful_agent.core.geometry import Size
from faithful_agent.core.tree import PasswordField, names_a_password
from faithful_agent.data.recording import RecordedStep


def typed_passwords(steps: Sequence[RecordedStep]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_typed_passwords(steps)))


def _typed_passwords(steps: Sequence[RecordedStep]) -> Iterator[str]:
    """In doubt a text counts as a password, since that costs only its sight in a report."""
    tapped: RecordedStep | None = None  # the step that chose the field
    for step in steps:
        if step.action.kind == "type" and step.action.text and _is_in_a_password_field(step, tapped):
            yield step.action.text
        if step.action.tap and not step.generated:
            tapped = step
        elif step.action.kind not in ("wait", "swipe"):  # Enter, Tab or a full field may move the focus
            tapped = None


def _is_in_a_password_field(typing: RecordedStep, tapped: RecordedStep | None) -> bool:
    if typing.secret or names_a_password(typing.instruction or ""):
        return True
    may_be = typing.secret is None and _shows_a_password_field(typing)
    if tapped is None or (tap := tapped.action.tap) is None:
        return may_be
    if any(isinstance(element, PasswordField) and element.box.holds(tap) for element in tapped.elements):
        return True
    size = tapped.size or Size(0, 0)
    box = tapped.target or element_at(tap, tapped.elements, size) or guess_target(tap, tapped.elements, size)
    # OCR finds a field's hint, which may lie to the left of the tap.
    row = [e.text for e in tapped.elements if e.box.top <= tap.y <= e.box.bottom and e.box.height <= 2 * box.height]
    if any(map(names_a_password, [*labels_in(box, tapped.elements), *row, tapped.instruction or ""])):
        return True
    return may_be and not _shows_a_password_field(tapped)  # the tap has opened it


def _shows_a_password_field(step: RecordedStep) -> bool:
    return any(isinstance(e, PasswordField) or (len(e.text) < 40 and names_a_password(e.text)) for e in step.elements)
