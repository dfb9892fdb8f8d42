"""Our own step log: an entry for each step. See docs/data.md."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from faithful_agent.domain.errors import InputError, located
from faithful_agent.domain.geometry import Box, Size
from faithful_agent.domain.steps import Element, Split, Step
from faithful_agent.progress import track
from faithful_agent.stages.ingest import spellings
from faithful_agent.stages.ingest.files import read_file, validate
from faithful_agent.stages.ingest.recording import Found, Origin, RecordedStep, Recording
from faithful_agent.stages.ingest.uiautomator import read_dump
from faithful_agent.store.logs import entries, folded_keys, linked_file, open_text
from faithful_agent.store.screenshots import decode
from faithful_agent.store.sources import is_log, may_be_log

_Edges = tuple[float, float, float, float]


class _Element(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    box: _Edges
    text: str | None = None
    clickable: bool | None = None
    scrollable: bool | None = None


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, str_strip_whitespace=True)

    source: str = Field("log", pattern=r"^[\w.-]+$")
    episode: str = Field(min_length=1)
    step: int = Field(ge=0)
    goal: str
    screenshot: str
    action: Any
    app: str | None = None
    instruction: str | None = None
    thought: str | None = None
    split: Split | None = None
    subsplits: tuple[str, ...] = ()
    outcome: Literal["success", "failure"] | None = None
    target: _Edges | None = None
    target_guessed: bool = False
    can_open: bool = True
    elements: list[_Element] | None = None
    hierarchy: str | None = None


def is_step_log(path: Path) -> bool:
    if is_log(path) or not may_be_log(path):
        return is_log(path)
    try:
        with open_text(path) as file:
            start = file.read(2**20).lower()
    except (EOFError, OSError, UnicodeError, zlib.error):
        return True  # so that the damage is reported
    return '"action"' in start and '"episode' in start


def read(path: Path, origin: Origin) -> Iterator[Found]:
    episodes: dict[tuple[str, str], list[tuple[str, _Line]]] = defaultdict(list)
    spoilt: set[str] = set()
    unknown = []  # entries so bad that they do not tell their episode
    names: list[str | None] = []
    for place, entry in entries(path, origin.limits):
        names.append(str(entry["episode"]).strip() if isinstance(entry, dict) and "episode" in entry else None)
        try:
            line = _line(entry)
            episodes[line.source, line.episode].append((place, line))
        except InputError as error:
            yield InputError(f"{place}: {error}")
            spoilt.update(filter(None, names[-1:]))
            unknown += [len(names) - 1] * (names[-1] is None)
    # Such an entry may have been a neighbour's first step, or its last with the outcome. Neither would leave a hole.
    beside = {name for at in unknown for name in names[max(at - 1, 0) : at + 2]}
    counts_from_zero = any(line.step == 0 for lines in episodes.values() for _, line in lines)
    for (source, episode), lines in track(episodes.items(), f"ingest {path.name}"):
        lines.sort(key=lambda placed: placed[1].step)
        if any(line.outcome == "failure" for _, line in lines):
            yield Recording(source, episode, [], failed=True)
        elif episode in spoilt:
            continue
        elif episode in beside or (unknown and lines[0][1].step == 1 and counts_from_zero):
            yield InputError(f"{lines[0][0]}: episode {episode!r} may have lost a step in an unreadable entry")
        else:
            yield _recording(lines, path, origin)


def to_line(step: Step, screenshot: Path) -> dict[str, Any]:
    """A stored step as a line that `read` turns into the same step."""
    line = {
        "source": step.source,
        "episode": step.episode,
        "step": step.index,
        "split": step.split,
        "subsplits": step.subsplits or None,
        "app": step.app,
        "goal": step.goal,
        "instruction": step.instruction,
        "thought": step.thought,
        "screenshot": str(screenshot),
        "action": step.action.to_json(),
        "target": step.target,
        "target_guessed": step.target_guessed or None,
        "can_open": step.can_open and None,
        "elements": [vars(element) for element in step.elements] or None,
    }
    return {key: value for key, value in line.items() if value is not None}


def _line(entry: dict[str, Any] | InputError) -> _Line:
    if isinstance(entry, InputError):
        raise entry
    entry = entry | {key: spellings.word(entry.get(key)) for key in ("split", "outcome")}
    if isinstance(elements := entry.get("elements"), list):
        entry["elements"] = [folded_keys(each) if isinstance(each, dict) else each for each in elements]
    return validate(_Line, entry)


def _recording(lines: list[tuple[str, _Line]], log: Path, origin: Origin) -> Found:
    try:
        _check_whole(lines)
        steps = [_step(line, place, log, origin) for place, line in lines]
    except InputError as error:
        return error
    first, split = lines[0][1], next((line.split for _, line in lines if line.split), None)
    is_assumed = origin.source.coordinates is None
    return Recording(first.source, first.episode, steps, split, first.subsplits, frame_is_assumed=is_assumed)


def _check_whole(lines: list[tuple[str, _Line]]) -> None:
    """A hole would give every later step a false history. Steps may count from 0 or from 1."""
    place, first = lines[0]
    if first.step > 1:
        raise InputError(f"{place}: episode {first.episode!r} starts at step {first.step}; add its earlier steps")
    for (_, earlier), (place, later) in pairwise(lines):
        if later.step == earlier.step:
            raise InputError(f"{place}: episode {later.episode!r} has step {later.step} twice; remove one")
        if later.step != earlier.step + 1:
            raise InputError(f"{place}: episode {later.episode!r} lacks step {earlier.step + 1}; add it")
    if len({line.split for _, line in lines} - {None}) > 1:
        raise InputError(f"{place}: episode {first.episode!r} is in two splits; give it one")


def _step(line: _Line, place: str, log: Path, origin: Origin) -> RecordedStep:
    with located(place):
        if line.hierarchy and line.elements:
            raise InputError("give either 'elements' or 'hierarchy', not both")
        package = None
        elements = tuple(
            Element(_box(given.box), given.text or "", bool(given.clickable), bool(given.scrollable))
            for given in line.elements or ()
        )
        if line.hierarchy:
            dump = read_file(linked_file(log, line.hierarchy, origin.root, origin.source))
            with located(line.hierarchy):
                elements, package = read_dump(dump, origin.limits)
        screenshot = read_file(linked_file(log, line.screenshot, origin.root, origin.source))
        return RecordedStep(
            place=place,
            goal=line.goal,
            screenshot=screenshot,
            action=spellings.action(
                line.action,
                origin.source.coordinates,
                lambda: Size(*decode(screenshot, origin.limits.image_megapixels).size),
            ),
            elements=elements,
            target=_box(line.target) if line.target else None,
            target_guessed=line.target_guessed,
            app=line.app or package,
            instruction=line.instruction,
            thought=line.thought,
            can_open=line.can_open,
        )


def _box(edges: _Edges) -> Box:
    if max(edges) <= 1 and any(0 < edge < 1 for edge in edges):
        raise InputError(f"the box {list(edges)} looks normalised; give boxes in pixels of the screenshot")
    return Box(*map(round, edges))
