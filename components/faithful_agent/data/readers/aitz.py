"""Android in the Zoo: `{train,test}/<subset>/<episode>/` holds one JSON list of steps and a PNG per step."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

from pydantic import Json

from faithful_agent.core.actions import BACK, HOME, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element, Split
from faithful_agent.data.logs import is_step_log
from faithful_agent.data.recording import (
    Found,
    Note,
    Origin,
    Record,
    RecordedStep,
    Recording,
    file_by_file,
    read_at,
    read_json,
    register_format,
    screenshot_size,
    validate_each,
)

_TYPE, _GESTURE = 3, 4
_PLAIN_ACTIONS = {
    5: BACK,
    6: HOME,
    7: Action("system_button", button="Enter"),
    10: Action("terminate", status="success"),
    11: Action("terminate", status="failure"),
}
_LONGEST_TAP = 0.04
_SPLIT_FOLDERS: dict[str, Split] = {"train": "train", "validation": "validation", "test": "test"}


class _Row(Record):
    episode_id: str
    episode_length: int | None = None
    step_id: int
    instruction: str
    image_path: str
    ui_positions: Json[list[tuple[float, float, float, float]]]  # y, x, height, width
    ui_text: Json[list[str]]
    result_action_type: int
    result_action_text: str = ""
    result_touch_yx: Json[tuple[float, float]]
    result_lift_yx: Json[tuple[float, float]]
    coat_action_think: str | None = None
    coat_action_desc: str | None = None


def is_episode(path: Path) -> bool:
    """By its place too, so that a damaged episode is reported and not passed over."""
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        has_its_keys = b'"result_action_type"' in file.read(2**16)
    return has_its_keys or (path.with_name(f"{path.stem}_0.png").exists() and not is_step_log(path))


def read(path: Path, origin: Origin) -> Iterator[Found]:
    yield partial(_recording, path, origin.limits)


def _recording(path: Path, limits: Limits) -> Recording:
    with read_at(path):
        entries = read_json(path)
        if not isinstance(entries, list) or not entries:
            raise InputError("an AITZ episode is a JSON list of steps")
        rows = sorted(validate_each(_Row, entries), key=lambda row: row.step_id)
        found, length = [row.step_id for row in rows], rows[0].episode_length or len(rows)
        expected = f"expected steps 0 to {length - 1} once each, found {found!s:.200}"
        if found[0] != 0 or len(set(found)) < len(found):
            raise InputError(expected)
    # Some released episodes lack steps. Their unbroken start has no hole in any history.
    kept = [row for at, row in enumerate(rows) if row.step_id == at]
    is_cut = len(kept) < max(length, len(rows))
    notes = (Note("episodes_cut_short", f"{path}: {expected}, so the first {len(kept)} are kept"),) if is_cut else ()
    folders = map(str.lower, path.absolute().parts[-4:-1])
    split = next((_SPLIT_FOLDERS[name] for name in folders if name in _SPLIT_FOLDERS), None)
    return Recording("aitz", rows[0].episode_id, [_step(row, path, limits) for row in kept], split, notes=notes)


def _step(row: _Row, path: Path, limits: Limits) -> RecordedStep:
    place = f"{path}, step {row.step_id}"
    with read_at(place):
        if len(row.ui_positions) != len(row.ui_text):
            raise InputError("ui_positions and ui_text differ in length")
        screenshot = path.parent / PureWindowsPath(row.image_path).name
        size = screenshot_size(screenshot, limits)
        action = _action(row, *size)
    return RecordedStep(
        place,
        row.instruction,
        screenshot,
        action,
        _joined_into_lines(_elements(row, size)),
        instruction=row.coat_action_desc,
        thought=row.coat_action_think,
        can_open=False,
        size=size,
    )


def _elements(row: _Row, size: Size) -> list[Element]:
    """AITZ gives pixels. Android in the Wild, from which it is drawn, gives fractions, and so do some copies."""
    across, down = size if all(max(position) <= 1 for position in row.ui_positions) else (1, 1)
    return [
        Element(Box(*map(round, (x * across, y * down, (x + width) * across, (y + height) * down))), text)
        for (y, x, height, width), text in zip(row.ui_positions, row.ui_text, strict=True)
    ]


def _joined_into_lines(elements: list[Element]) -> tuple[Element, ...]:
    """The dataset's OCR often gives each word a box, and a trap that hid one would leave the rest to be read."""
    lines: dict[int, Element] = {}  # by the place of the first word
    ends: dict[int, Element] = {}  # the last word of each line that can still go on
    for at, word in sorted(enumerate(elements), key=lambda placed: placed[1].box.left):
        ends = {key: end for key, end in ends.items() if word.box.left - end.box.right <= 2 * end.box.height}
        first = next((key for key, end in ends.items() if _follows(word, end)), at)
        line = lines.get(first)
        lines[first] = Element(line.box.union(word.box), f"{line.text} {word.text}") if line else word
        ends[first] = word
    return tuple(lines[first] for first in sorted(lines))


def _follows(word: Element, end: Element) -> bool:
    """Icons have no text, and single letters side by side are a keyboard's."""
    low, high = sorted((word.box.height, end.box.height))
    shared = min(word.box.bottom, end.box.bottom) - max(word.box.top, end.box.top)
    are_words = bool(word.text and end.text) and len(word.text + end.text) > 2
    return (
        are_words and high <= 2 * low and 2 * shared > low and -low <= 2 * (word.box.left - end.box.right) <= 2 * high
    )


def _action(row: _Row, width: int, height: int) -> Action:
    if row.result_action_type == _TYPE:
        return Action.from_json({"action": "type", "text": row.result_action_text})
    if row.result_action_type == _GESTURE:
        touch, lift = (Point(round(x * width), round(y * height)) for y, x in (row.result_touch_yx, row.result_lift_yx))
        is_tap = math.dist(row.result_touch_yx, row.result_lift_yx) <= _LONGEST_TAP
        return Action("click", touch) if is_tap else Action("swipe", touch, lift)
    if row.result_action_type not in _PLAIN_ACTIONS:
        raise InputError(f"unknown result_action_type {row.result_action_type}")
    return _PLAIN_ACTIONS[row.result_action_type]


register_format("aitz", is_episode, file_by_file(read))
