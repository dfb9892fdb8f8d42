"""How prompts and thoughts write an entry of a screen's list, as in "Wi-Fi (on) @88 31". Checkpoints learn it."""

from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.steps import Element


def state_of(entry: Element) -> str | None:
    if entry.editable:
        return "typing" if entry.focused else "field"
    if entry.checked is not None:
        return "on" if entry.checked else "off"
    return "selected" if entry.selected else "scrolls" if entry.scrollable else None


def caption(entry: Element) -> str:
    return f"{entry.text} ({state})" if (state := state_of(entry)) else entry.text


def cell_of(point: Point, size: Size) -> Point:
    return Point(*(min(at * 100 // side, 99) for at, side in zip(point, size, strict=True)))


def cite(entry: Element, size: Size) -> str:
    across, down = cell_of(entry.box.centre, size)
    return f"{caption(entry)} @{across:02} {down:02}"
