"""Whether a screenshot, its hierarchy and its taps are measured in the same units."""

from collections import Counter
from collections.abc import Iterable

from faithful_agent.core.elements import is_large
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.steps import Step

Scale = tuple[float, float]  # across and down

_GRID, _ENOUGH_POINTS = 1000, 20
_SLACK = 0.02  # of a side, for rounding and for pictures resized to a multiple of a model's patch
_WITHOUT_BARS = 0.88  # the least of the display's longer side that an app's window reaches
_SCREEN_SHAPES = (1.25, 2.6)  # the longer side over the shorter
_DISPLAY_WIDTHS = (480, 540, 640, 720, 750, 1080, 1440)
_DIALOG_WIDTH = 0.7  # of the display, at least
_OFF_CENTRE = 1.1  # the scale from which a dialog is too far from the middle to be of this display
_ENOUGH_TAPS = 5
_AS_GIVEN, _ALL, _MISSED = "as given", "all", "missed"


def scale_to_screenshot(window: Box, size: Size, known: Scale | None = None) -> Scale:
    """The factors from a hierarchy with that outermost box to its screenshot.

    A dump does not state the display's size, and that of a dialog or a menu holds only its own window. For those,
    `known` is what a whole screen of the same episode has shown.
    """
    if min(window) < 0:  # it is sliding in or out
        return known or plain_scale(Box(0, 0, window.width, window.height), size) or (1, 1)
    if scale := plain_scale(window, size):
        return scale
    if known and _fill(scaled(window, known), size) <= 1 + _SLACK:
        return known
    fill, as_dialog = _fill(window, size), _as_dialog(window, size)
    if fill > 1 + _SLACK and (scale := _as_display(window, size) or as_dialog):
        return scale
    spans_a_display = window.right in _DISPLAY_WIDTHS and _as_display(window, size)
    may_be_of_a_smaller_display = spans_a_display or _is_display(window) or (as_dialog and as_dialog[0] > _OFF_CENTRE)
    if abs(fill - 1) <= _SLACK or (fill < 1 and not may_be_of_a_smaller_display):
        return 1, 1
    is_turned = (window.width > window.height) != (size.width > size.height) and window[:2] == (0, 0)
    cause = "one of them is rotated" if is_turned else "it is unclear how to scale one to the other"
    raise InputError(
        f"the hierarchy's window {list(window)} does not fit the {size.width}x{size.height} screenshot, as {cause}; "
        "save the screenshot upright, uncropped and at the display's size. If a log's are so, "
        "say that with `coordinates: pixels`"
    )


def plain_scale(window: Box, size: Size) -> Scale | None:
    """The factors, if the window is a whole screen and leaves no doubt of them."""
    if not _is_display(window):
        return None
    scale = _as_display(window, size)
    return (1, 1) if scale and abs(_fill(window, size) - 1) <= _SLACK else scale


def _fill(window: Box, size: Size) -> float:
    return max(window.right / size.width, window.bottom / size.height)


def _is_display(window: Box) -> bool:
    shorter, longer = sorted((window.width, window.height))
    return window[:2] == (0, 0) and _SCREEN_SHAPES[0] * shorter <= longer <= _SCREEN_SHAPES[1] * shorter


def _as_display(window: Box, size: Size) -> Scale | None:
    """The window spans the shorter side, and the longer one but for the navigation bar."""
    is_upright = size.width <= size.height
    across, down = size.width / window.right, size.height / window.bottom
    start, scale, reach = (window.left, across, across / down) if is_upright else (window.top, down, down / across)
    if start != 0 or not _WITHOUT_BARS <= reach <= 1 + _SLACK:
        return None
    return (across, down) if reach >= 1 - _SLACK / 2 else (scale, scale)


def _as_dialog(window: Box, size: Size) -> Scale | None:
    """A wide window with equal margins, which that scale puts in the middle of the screenshot."""
    display_width = window.left + window.right
    scale = size.width / display_width
    is_wide = window.left > 0 and window.width >= _DIALOG_WIDTH * display_width
    is_centred = abs(window.centre.y * scale / size.height - 0.5) <= 0.05 and window.bottom * scale <= size.height
    return (scale, scale) if is_wide and is_centred and size.width < size.height else None


def scaled(box: Box, scale: Scale) -> Box:
    return Box(*(round(edge * factor) for edge, factor in zip(box, scale * 2, strict=True)))


def grid_reach(steps: Iterable[Step]) -> list[int]:
    """Of each point on a screen that goes well past a grid of 1000, its larger coordinate."""
    return [max(step.action.coordinate) for step in steps if step.action.coordinate and max(step.size) > 1.5 * _GRID]


def check_not_on_grid(reach: list[int], source: str) -> None:
    if len(reach) >= _ENOUGH_POINTS and max(reach) <= _GRID:
        raise InputError(
            f"{source}: none of {len(reach)} points goes past {_GRID} on a far larger screen, so they may be "
            "on a grid; set the source's `coordinates` to grid_1000 or pixels"
        )


def tap_evidence(step: Step, hierarchy_scale: Scale) -> Counter[str]:
    """The readings under which a step's tap hits the middle of something clickable, which is where agents aim.

    On a full screen a misread tap still hits something, so a miss alone tells little.
    """
    middles = [_middle(e.box) for e in step.elements if e.clickable and not is_large(e.box, step.size)]
    if not (tap := step.action.tap) or not middles or step.generated:
        return Counter()
    readings = {
        _AS_GIVEN: tap,
        "in the hierarchy's units": (tap.x * hierarchy_scale[0], tap.y * hierarchy_scale[1]),
        "on a grid of 1000": (tap.x * step.size.width / _GRID, tap.y * step.size.height / _GRID),
        "y before x": (tap.y, tap.x),
        **{f"{factor:g} times too small": (tap.x * factor, tap.y * factor) for factor in (1.5, 2, 3)},
    }
    points = {name: Point(round(x), round(y)) for name, (x, y) in readings.items()}
    hits = [name for name, point in points.items() if any(middle.holds(point) for middle in middles)]
    if step.target_guessed:
        hits.append(_MISSED)
    return Counter([_ALL, *hits])


def doubt_about_taps(evidence: Counter[str]) -> str | None:
    """What a source's summed evidence says against its taps, if anything."""
    taps = evidence[_ALL]
    if taps < _ENOUGH_TAPS:
        return None
    others = [(count, name) for name, count in evidence.items() if name not in (_ALL, _AS_GIVEN, _MISSED)]
    count, reading = max(others, default=(0, ""))
    if 2 * count > taps and count > 2 * evidence[_AS_GIVEN]:
        return (
            f"the taps seem to be {reading}: read so, {count} of {taps} hit the middle of an element, "
            f"and as given {evidence[_AS_GIVEN]} do"
        )
    return f"{evidence[_MISSED]} of {taps} taps hit no element" if 2 * evidence[_MISSED] > taps else None


def _middle(box: Box) -> Box:
    across, down = box.width // 3, box.height // 3
    return Box(box.left + across, box.top + down, box.right - across, box.bottom - down)
