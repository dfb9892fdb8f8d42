"""A folder of screenshots, each with or without a hierarchy of the same name. See docs/data.md."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import cast, get_args

from faithful_agent.core import spellings
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Split
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.text import READ_ERRORS, open_text
from faithful_agent.core.text import is_launcher, mentions
from faithful_agent.data.hierarchy import Hierarchy, read_hierarchy
from faithful_agent.data.listing import OTHER_LOGS, PICTURES
from faithful_agent.data.recording import (
    Found,
    Origin,
    RecordedStep,
    Recording,
    file_by_file,
    read_file,
    read_screenshot,
    register_format,
)
from faithful_agent.data.tasks.controls import read_screen
from faithful_agent.data.tasks.kinds import tasks_for

_HIERARCHIES = (".xml", ".XML", ".uix")
_TABLES = {"json", "jsonl", "ndjson", "csv", "tsv", "xlsx", "parquet", "yaml", "yml", "pkl", "pickle", "tfrecord"}
_JSON_START = re.compile(r"\s*(\[\s*)?\{")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def check_holds_no_log(source: str, files: Iterable[Path]) -> None:
    """A log that no reader takes must not leave its pictures to be read as screens, with goals that nobody set."""
    others = (file for file in files if not is_picture(file) and file.suffix not in _HIERARCHIES)
    if suspect := next(filter(_may_hold_steps, others), None):
        raise InputError(
            f"{source} holds no step log, but its {suspect.name} may be a log. If the screenshots are screens without "
            f"goals, move it elsewhere; if it is a log, convert it or add its reader. {OTHER_LOGS}"
        )


def read(path: Path, origin: Origin) -> Iterator[Found]:
    yield partial(screen_recording, "screens", path, partial(_hierarchy, path, origin.limits), origin)


def screen_recording(source: str, picture: Path, hierarchy: Callable[[Size], Hierarchy], origin: Origin) -> Recording:
    """A screen is an episode whose steps are its tasks, so they share a split, and intervals resample them together."""
    content = read_screenshot(picture, origin.limits)
    with located(str(picture)):
        image = screenshots.decode(content, origin.limits.image_megapixels)
    tree = hierarchy(Size(*image.size))
    screen = read_screen(tree.elements, image, tree.app, origin.cache)
    name = picture.relative_to(origin.root)
    split, folder = _split_and_app(name, origin.root)
    steps = [
        RecordedStep(
            place=str(picture),
            goal=task.goal,
            screenshot=content,
            action=task.action,
            elements=screen.elements,
            tree=tree.elements,
            target=task.target,
            target_guessed=screen.is_guessed,
            app=tree.app if tree.app and not is_launcher(tree.app) else folder or tree.app,
            can_open=not (mentions(task.goal, "open") or is_launcher(tree.app or "")),  # else it would answer as well
            size=screen.size,
            generated=True,
            secret=False,
            subsplits=(task.kind,),
            trap=task.trap,
            also_right=task.also_right,
        )
        for task in tasks_for(screen)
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


def _hierarchy(picture: Path, limits: Limits, size: Size) -> Hierarchy:
    dump = next(filter(Path.is_file, map(picture.with_suffix, _HIERARCHIES)), None)
    if dump is None:
        return Hierarchy()
    content = read_file(dump)
    with located(str(dump)):
        return read_hierarchy(content, size, limits)


def _may_hold_steps(file: Path) -> bool:
    """By its name, or because it starts as JSON does."""
    if _TABLES.intersection(file.name.lower().split(".")[1:]):
        return True
    try:
        with open_text(file) as text:
            return bool(_JSON_START.match(text.read(1000)))
    except READ_ERRORS:
        return False


register_format("screens", is_picture, file_by_file(read))
