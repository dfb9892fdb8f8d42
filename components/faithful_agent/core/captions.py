"""How prompts and thoughts write an entry of a screen's list, as in "Wi-Fi (on) @88 31". Checkpoints learn it."""

from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.steps import Element

GRID = 100  # cells across a screen, and down it


def state_of(entry: Element) -> str | None:
    if entry.editable:
        return "typing" if entry.focused else "field"
    if entry.checked is not None:
        return "on" if entry.checked else "off"
    return "selected" if entry.selected else "scrolls" if entry.scrollable else None


def caption(entry: Element) -> str:
    return f"{entry.text} ({state})" if (state := state_of(entry)) else entry.text


def cell_of(point: Point, size: Size) -> Point:
    return Point(*(min(at * GRID // side, GRID - 1) for at, side in zip(point, size, strict=True)))


def centre_of(cell: Point, size: Size) -> Point:
    return Point(*(int((at + 0.5) * side / GRID) for at, side in zip(cell, size, strict=True)))


def place_of(point: Point, size: Size) -> str:
    across, down = cell_of(point, size)
    return f"{across:02} {down:02}"


def cite(entry: Element, size: Size) -> str:
    return f"{caption(entry)} @{place_of(entry.box.centre, size)}"
