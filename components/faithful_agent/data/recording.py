"""What readers share: an episode as its source tells it, in our actions and in pixels, and reading small files."""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.plugins import register
from faithful_agent.core.settings.ingest import Limits, PathSource
from faithful_agent.core.steps import Alternative, Element, Split
from faithful_agent.core.store.screenshots import stated_size
from faithful_agent.core.store.text import parse_json

HISTORY_ONLY = "history_only"  # a reason in a dataset's left_out.jsonl

Row = TypeVar("Row", bound=BaseModel)

_MOST_BYTES = 64 * 2**20  # of a hierarchy or an episode's JSON, which take far more memory once parsed
_BYTES_PER_MEGAPIXEL = 8e6  # four channels of 16 bits, not compressed


class Record(BaseModel):
    """A part of a source's JSON, as `validate` checks it."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


@dataclass(frozen=True)
class RecordedStep:
    place: str  # file and line or record, for messages
    goal: str
    screenshot: bytes | Path  # a file is read when the step is stored, so that no episode's are all in memory
    action: Action
    elements: tuple[Element, ...] = ()
    target: Box | None = None
    target_guessed: bool = False
    app: str | None = None
    instruction: str | None = None
    thought: str | None = None
    can_open: bool = True
    size: Size | None = None  # of the screenshot, as the reader took it to be; checked when the step is stored
    hierarchy_scale: tuple[float, float] = (1, 1)  # by which the elements were brought to that size
    generated: bool = False  # a task written from the screen, which follows from no earlier step
    history_only: bool = False  # it has no screenshot of its own, or is otherwise no label; later steps recall it
    secret: bool | None = None  # whether the field with the focus is marked as a password's, if the source tells
    day: str | None = None
    app_is_inferred: bool = False  # from the elements, and wrong if they are
    aimed_by_elements: bool = False  # the agent chose one of them, and not a place in the picture
    tree: tuple[Element, ...] = ()  # as the phone gave it, where `elements` have since been fitted to the picture
    trap: str | None = None  # the family, if the source labels the step as a trap
    also_right: tuple[Alternative, ...] = ()
    subsplits: tuple[str, ...] = ()  # besides its episode's

    def content(self, limits: Limits) -> bytes:
        """Of the screenshot's file."""
        return read_screenshot(self.screenshot, limits) if isinstance(self.screenshot, Path) else self.screenshot


@dataclass(frozen=True)
class Note:
    """Something that a reader left out of an episode which it kept."""

    kind: str  # its key among the dataset's counts
    message: str


@dataclass(frozen=True)
class Recording:
    source: str
    episode: str
    steps: list[RecordedStep]
    split: Split | None = None
    subsplits: tuple[str, ...] = ()
    failed: bool = False
    frame_is_assumed: bool = False  # its points were taken for pixels, and nobody said that they are
    notes: tuple[Note, ...] = ()
    succeeded: bool = False  # by its own word, so a failed namesake is an earlier try, and not its end
    history: tuple[Action, ...] = ()  # what was done before its first step, in pixels of that step's screenshot
    task: str | None = None  # what its split goes by, where other episodes repeat the task
    secrets: tuple[str, ...] = ()  # known beforehand, since a sample may have cut off the steps that typed them


@dataclass(frozen=True)
class Origin:
    """What a reader knows of the source that a file belongs to."""

    source: PathSource
    root: Path
    limits: Limits
    cache: Path  # for OCR
    is_folder: bool  # otherwise the source is one file of `root`
    with_failed: bool = False  # whether a failed episode comes with its steps


# A reader goes on past a bad record, so that one pass names them all. It leaves the costly part of an episode to a
# function that pickles, which is called on another core, or not at all if the episode is not sampled.
Found = Callable[[], Recording] | InputError


Read = Callable[[list[Path], Origin], Iterator[Found]]  # given all of a source's files, since episodes can span them


@dataclass(frozen=True)
class Reader:
    fits: Callable[[Path], bool]  # whether a file is in its format
    read: Read


def register_format(name: str, fits: Callable[[Path], bool], read: Read) -> None:
    register("reader", name, read, lambda: Reader(fits, read))


def file_by_file(read: Callable[[Path, Origin], Iterator[Found]]) -> Read:
    """For a format whose files stand alone. An error loses the rest of one file."""

    @wraps(read)  # a plug-in's module is that of its function
    def read_all(paths: list[Path], origin: Origin) -> Iterator[Found]:
        for path in paths:
            try:
                yield from read(path, origin)
            except InputError as error:
                yield error

    return read_all


def stroke(start: Point, end: Point, size: Size) -> Action:
    """A finger that stays put presses long. Agents aim past the screen's edge to swipe far, and the phone allows it."""
    end = Point(*(min(max(at, 0), side) for at, side in zip(end, size, strict=True)))
    return Action("long_press", start) if start == end else Action("swipe", start, end)


def check_holds(target: Box, tap: Point, size: Size) -> None:
    on_screen = target.intersection(size.box)
    if not on_screen.area or not on_screen.holds(tap):
        raise InputError(
            f"the target {list(target)} does not hold the tap {tap.x}, {tap.y}; a box is left, top, right, bottom"
        )


def failed_recording(source: str, episode: str, origin: Origin, read: Callable[[], Recording]) -> Recording:
    """Nobody trains on its steps, so they are read only on request, and damage among them refuses nothing."""
    if origin.with_failed:
        with suppress(InputError):
            return replace(read(), failed=True)
    return Recording(source, episode, [], failed=True)


@contextmanager
def read_at(place: object) -> Iterator[None]:
    """As `located`, for code that computes with a file's numbers."""
    with located(place):
        try:
            yield
        except OverflowError:
            raise InputError("a number is too large to be a place on a screen") from None


def read_file(path: Path) -> bytes:
    return _read(path, _MOST_BYTES, f"{_MOST_BYTES // 2**20} MiB; check that it is the file that you mean")


def read_json(path: Path) -> Any:
    return parse_json(read_file(path))


def screenshot_size(path: Path, limits: Limits) -> Size:
    return stated_size(read_screenshot(path, limits), limits.image_megapixels)


def check_source_holds(folder: Path, origin: Origin) -> None:
    """Files outside a source are neither copied from its bucket nor watched for changes."""
    if not folder.is_relative_to(origin.root) or not origin.is_folder:
        raise InputError(f"{origin.source.path} is only a part of a recording; name the folder that holds all of it")


def check_node_count(count: int, limits: Limits) -> None:
    if count > limits.hierarchy_nodes:
        raise InputError(f"the hierarchy is over the limit of {limits.hierarchy_nodes} nodes (ingest.limits)")


def read_screenshot(path: Path, limits: Limits) -> bytes:
    most = max(_BYTES_PER_MEGAPIXEL * limits.image_megapixels, _MOST_BYTES)
    return _read(path, most, f"{limits.image_megapixels:g} megapixels (ingest.limits.image_megapixels)")


def _read(path: Path, most_bytes: float, limit: str) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= most_bytes:
            return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"cannot read {path}: it is not a file")
    raise InputError(f"{path} has {status.st_size / 2**20:.0f} MiB, which is over the limit of {limit}")


def validate(model: type[Row], value: object) -> Row:
    """Check one record. A null counts as a key left out."""
    if not isinstance(value, dict):
        raise InputError(f"expected a JSON object, found {value!r:.60}")
    try:
        return model.model_validate({key: item for key, item in value.items() if item is not None})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()[:5])
        raise InputError("; ".join(problems)) from None


def validate_each(model: type[Row], values: object) -> list[Row]:
    if not isinstance(values, list):
        raise InputError(f"expected a JSON list, found {values!r:.60}")
    rows = []
    for number, value in enumerate(values, 1):
        with located(f"entry {number}"):
            rows.append(validate(model, value))
    return rows
