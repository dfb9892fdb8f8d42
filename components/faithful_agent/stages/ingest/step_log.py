"""Our own step log: JSON Lines, one step a line. See docs/data.md."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from faithful_agent.config.ingest import Limits
from faithful_agent.domain.actions import Action
from faithful_agent.domain.errors import InputError, located
from faithful_agent.domain.geometry import Box
from faithful_agent.domain.steps import Element, Split, Step
from faithful_agent.progress import track
from faithful_agent.stages.ingest.files import parse_json, read_file, validate
from faithful_agent.stages.ingest.recording import RecordedStep, Recording
from faithful_agent.stages.ingest.uiautomator import read_dump
from faithful_agent.store.sources import linked_file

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


def read(path: Path, limits: Limits) -> Iterator[Recording]:
    episodes: dict[tuple[str, str], list[tuple[str, _Line]]] = defaultdict(list)
    for place, line in _lines(path, limits):
        episodes[line.source, line.episode].append((place, line))
    for (source, episode), lines in track(episodes.items(), f"ingest {path.name}"):
        if any(line.outcome == "failure" for _, line in lines):
            yield Recording(source, episode, [], failed=True)
            continue
        lines.sort(key=lambda placed: placed[1].step)
        _check_whole(lines)
        steps = [_step(line, place, path, limits) for place, line in lines]
        split = next((line.split for _, line in lines if line.split), None)
        yield Recording(source, episode, steps, split, lines[0][1].subsplits)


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


def _lines(path: Path, limits: Limits) -> Iterator[tuple[str, _Line]]:
    longest = int(limits.line_mib * 2**20)
    with path.open("rb") as file:
        for number, content in enumerate(iter(lambda: file.readline(longest + 1), b""), 1):
            place = f"{path}, line {number}"
            with located(place):
                if len(content) > longest:
                    raise InputError(f"the line is over the limit of {limits.line_mib:g} MiB (ingest.limits.line_mib)")
                if b"\x00" in content:
                    raise InputError("the log is not UTF-8 (perhaps UTF-16); save it as UTF-8")
                line = validate(_Line, parse_json(content)) if content.strip(b"\xef\xbb\xbf \t\r\n") else None
            if line:
                yield place, line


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


def _step(line: _Line, place: str, log: Path, limits: Limits) -> RecordedStep:
    with located(place):
        if line.hierarchy and line.elements:
            raise InputError("give either 'elements' or 'hierarchy', not both")
        package = None
        elements = tuple(
            Element(_box(given.box), given.text or "", bool(given.clickable), bool(given.scrollable))
            for given in line.elements or ()
        )
        if line.hierarchy:
            dump = read_file(linked_file(log, line.hierarchy))
            with located(line.hierarchy):
                elements, package = read_dump(dump, limits)
        return RecordedStep(
            place=place,
            goal=line.goal,
            screenshot=read_file(linked_file(log, line.screenshot)),
            action=Action.from_json(line.action),
            elements=elements,
            target=_box(line.target) if line.target else None,
            target_guessed=line.target_guessed,
            app=line.app or package,
            instruction=line.instruction,
            thought=line.thought,
            can_open=line.can_open,
        )


def _box(edges: _Edges) -> Box:
    return Box(*map(round, edges))
