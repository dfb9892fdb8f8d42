"""GUI-Odyssey: `annotations/<episode>.json`, beside `screenshots/` and `splits/`. Points are on a grid of 1000."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Annotated

from pydantic import BaseModel, Field

from faithful_agent.core.actions import BACK, HOME, RECENTS, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Split
from faithful_agent.data.recording import (
    Found,
    Origin,
    Record,
    RecordedStep,
    Recording,
    check_source_holds,
    read_at,
    read_json,
    register_format,
    screenshot_size,
    stroke,
    validate,
)

_GRID = 1000
_SUMMARY = "all_annot.json"  # all episodes once more
_KEYS = {"KEY_HOME": HOME, "KEY_BACK": BACK, "KEY_APPSELECT": RECENTS}
_ENDINGS = {"COMPLETE": "success", "INCOMPLETE": "failure"}


class _Row(Record):
    step: int
    screenshot: str
    action: str
    info: list[tuple[float, float]] | str | None = None
    low_level_instruction: str | None = None  # this and the rest came with the dataset's second version
    intention: str | None = None
    sam2_bbox: list[float] | None = None


class _Task(BaseModel):
    instruction: str


class _Episode(Record):
    episode_id: str
    task_info: _Task
    steps: Annotated[list[_Row], Field(min_length=1)]


class _Splits(BaseModel):
    train: list[str]
    test: list[str]


def is_annotation(path: Path) -> bool:
    """By its place too, so that a damaged episode is reported and not passed over."""
    if path.suffix.lower() != ".json":
        return False
    if path.name == _SUMMARY:
        return path.with_name("annotations").is_dir()
    if path.parent.name != "annotations":
        return False
    with path.open("rb") as file:
        has_its_keys = b'"task_info"' in file.read(2**16)
    return has_its_keys or (path.parent.parent / "screenshots" / f"{path.stem}_0.png").exists()


def read(paths: list[Path], origin: Origin) -> Iterator[Found]:
    splits: dict[Path, dict[str, Split]] = {}
    for path in (path for path in paths if path.name != _SUMMARY):
        folder = path.parent.parent
        if folder not in splits:
            check_source_holds(folder, origin)
            splits[folder] = _splits(folder / "splits")
        yield partial(_recording, path, splits[folder].get(path.stem), origin.limits)


def _splits(folder: Path) -> dict[str, Split]:
    """The dataset has four ways to split it, which contradict each other."""
    files = sorted(folder.glob("[!.]*_split.json"))
    if len(files) > 1:
        files = [folder / "random_split.json"]
        if not files[0].exists():
            raise InputError(f"{folder} holds several splits, and no random_split.json; keep the one that you want")
    if not files:
        return {}
    with read_at(files[0]):
        lists = validate(_Splits, read_json(files[0]))
    named: dict[Split, list[str]] = {"train": lists.train, "test": lists.test}
    return {name.removesuffix(".json"): split for split, names in named.items() for name in names}


def _recording(path: Path, split: Split | None, limits: Limits) -> Recording:
    with read_at(path):
        episode = validate(_Episode, read_json(path))
        rows = sorted(episode.steps, key=lambda row: row.step)
        if (found := [row.step for row in rows]) != list(range(len(rows))):
            raise InputError(f"expected steps 0 to {len(rows) - 1} once each, found {found!s:.200}")
    steps = (_step(row, episode.task_info.instruction, path, limits) for row in rows)
    return Recording("gui_odyssey", episode.episode_id, list(filter(None, steps)), split)


def _step(row: _Row, goal: str, path: Path, limits: Limits) -> RecordedStep | None:
    place = f"{path}, step {row.step}"
    with read_at(place):
        screenshot = path.parent.parent / "screenshots" / PureWindowsPath(row.screenshot).name
        size = screenshot_size(screenshot, limits)
        action = _action(row.action.upper(), row.info or "", size)
    if action is None:
        return None
    return RecordedStep(
        place,
        goal,
        screenshot,
        action,
        target=_target(row.sam2_bbox or [], action, size),
        instruction=row.low_level_instruction,
        thought=row.intention,
        can_open=False,
        size=size,
    )


def _action(kind: str, info: list[tuple[float, float]] | str, size: Size) -> Action | None:
    """None where nothing was typed."""
    match kind, info:
        case "CLICK" | "LONG_PRESS", str(key) if key in _KEYS:
            return _KEYS[key]
        case "CLICK" | "LONG_PRESS", [point, *_]:
            return Action(kind.lower(), _in_pixels(point, size))
        case "SCROLL", [start, *_, end]:
            return stroke(_in_pixels(start, size), _in_pixels(end, size), size)
        case "TEXT" | "TYPE", str(text):
            return Action("type", text=text) if text.strip() else None
    if kind in _ENDINGS:
        return Action("terminate", status=_ENDINGS[kind])
    raise InputError(f"unknown action {kind!r:.60} with the info {info!r:.60}")


def _target(edges: list[float], action: Action, size: Size) -> Box | None:
    """A segmentation model drew the box, and may have missed the tap."""
    if len(edges) != 4 or not action.tap:
        return None
    box = Box(*_in_pixels(edges[:2], size), *_in_pixels(edges[2:], size)).intersection(size.box)
    return box if box.area and box.holds(action.tap) else None


def _in_pixels(point: Sequence[float], size: Size) -> Point:
    return Point(*(round(at * side / _GRID) for at, side in zip(point, size, strict=True)))


register_format("gui_odyssey", is_annotation, read)
