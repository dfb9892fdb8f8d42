"""DroidBot's output folder. A crawl has no goal, so its states are screens, and its events are not read."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store.text import parse_json
from faithful_agent.data.frames import scaled
from faithful_agent.data.hierarchy import Hierarchy, android_element
from faithful_agent.data.readers.screens import screen_recording
from faithful_agent.data.recording import (
    Found,
    Origin,
    Record,
    check_node_count,
    file_by_file,
    read_at,
    read_file,
    register_format,
    validate,
)


class _View(Record):
    bounds: tuple[tuple[int, int], tuple[int, int]]
    text: str | None = None
    content_description: str | None = Field(None, serialization_alias="content-desc")
    resource_id: str | None = Field(None, serialization_alias="resource-id")
    class_name: str | None = Field(None, alias="class")
    package: str | None = None
    visible: bool | None = True
    clickable: bool | None = None
    scrollable: bool | None = None
    editable: bool | None = None
    focused: bool | None = None
    checkable: bool | None = None
    checked: bool | None = None
    selected: bool | None = None
    is_password: bool | None = Field(None, serialization_alias="password")


class _State(BaseModel):
    views: list[_View] = []  # null where DroidBot could not read the screen
    foreground_activity: str = ""
    width: PositiveInt | None = None  # older versions give neither
    height: PositiveInt | None = None


def is_state(path: Path) -> bool:
    return path.match("states/state_*.json") or (path.match("state_*.json") and _picture_of(path) is not None)


def read(path: Path, origin: Origin) -> Iterator[Found]:
    if picture := _picture_of(path):
        yield partial(screen_recording, "droidbot", picture, partial(_hierarchy, path, origin.limits), origin)
    else:
        yield InputError(f"{path}: the state has no screen_*.png or .jpg beside it; copy it, or remove the state")


def _picture_of(state: Path) -> Path | None:
    name = "screen_" + state.stem.removeprefix("state_")
    return next(filter(Path.is_file, (state.with_name(name + suffix) for suffix in (".png", ".jpg"))), None)


def _hierarchy(path: Path, limits: Limits, size: Size) -> Hierarchy:
    content = read_file(path)
    with read_at(str(path)):
        state = validate(_State, parse_json(content))
        check_node_count(len(state.views), limits)
        scale = min(size) / min(state.width, state.height) if state.width and state.height else 1
        elements = tuple(
            android_element(
                scaled(Box(*view.bounds[0], *view.bounds[1]), (scale, scale)),
                view.model_dump(by_alias=True, exclude_none=True),
            )
            for view in state.views
            if view.visible
        )
    packages = (state.foreground_activity.partition("/")[0], *(view.package for view in state.views))
    return Hierarchy(elements, next(filter(None, packages), None))


register_format("droidbot", is_state, file_by_file(read))
