"""Our own step log: an entry for each step. See docs/data.md."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice, pairwise
from pathlib import Path

from faithful_agent.core import spellings
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.store.dataset import grouped
from faithful_agent.data.frames import Scale, plain_scale
from faithful_agent.data.hierarchy import Hierarchy, parse_hierarchy
from faithful_agent.data.listing import OTHER_LOGS
from faithful_agent.data.log_lines import Entries, Line, Losses, PlacedLine, also_right, good_lines
from faithful_agent.data.logs import entries, is_step_log, linked_file
from faithful_agent.data.recording import (
    HISTORY_ONLY,
    Found,
    Note,
    Origin,
    RecordedStep,
    Recording,
    failed_recording,
    read_at,
    read_file,
    register_format,
    screenshot_size,
)


def read(paths: list[Path], origin: Origin) -> Iterator[Found]:
    """A log that is rotated by day or by size cuts episodes in two."""
    return episodes_of(((path, entries(path, origin.limits)) for path in paths), origin)


def episodes_of(logs: Iterable[tuple[Path, Entries]], origin: Origin) -> Iterator[Found]:
    """`logs` holds each file with its entries."""
    losses = Losses()
    all_lines = chain.from_iterable(good_lines(path, found, losses) for path, found in logs)
    namesakes = grouped(all_lines, key=lambda placed: (placed.line.source, placed.line.episode))
    first = list(islice(namesakes, 1))  # by now all files are read
    if losses.errors and not first:  # most agents' own logs are .jsonl files too
        losses.errors[0] = InputError(f"{losses.errors[0]}; no entry of the source is a step. {OTHER_LOGS}")
    yield from losses.errors
    yield from (partial(Recording, source, episode, [], failed=True) for source, episode in losses.failed)
    for lines in chain.from_iterable(map(_told_apart, chain(first, namesakes))):
        lines.sort(key=lambda placed: placed.line.step)
        _, place, line = lines[0]
        if any(each.line.outcome == "failure" for each in lines) or (line.source, line.episode) in losses.failed:
            yield partial(failed_recording, line.source, line.episode, origin, partial(_recording, lines, origin))
        elif spoilers := losses.spoilt.get((line.source, line.episode)):
            if spoilers.isdisjoint(each.log for each in lines):  # or that file's own error stands for it
                yield InputError(f"{place}: episode {line.episode!r} has a bad entry in {min(spoilers)}")
        elif losses.may_have_cut(lines):
            yield InputError(f"{place}: episode {line.episode!r} may have lost a step in an unreadable entry")
        else:
            yield partial(_recording, lines, origin)


def _told_apart(lines: list[PlacedLine]) -> list[list[PlacedLine]]:
    """Lines of one name make one episode, unless two files hold the same step of it, or give it different goals."""
    neighbours = pairwise(sorted(lines, key=lambda placed: placed.line.step))
    across_files = ((first.line, second.line) for first, second in neighbours if first.log != second.log)
    if all(first.step != second.step and first.goal == second.goal for first, second in across_files):
        return [lines]
    return [list(part) for _, part in groupby(lines, key=lambda placed: placed.log)]


def _recording(lines: list[PlacedLine], origin: Origin) -> Recording:
    _check_whole(lines)
    first, split = lines[0].line, next((each.line.split for each in lines if each.line.split), None)
    steps = _steps(lines, origin)
    with read_at(f"{lines[0].place}: done_before"):
        history = tuple(spellings.action(each, origin.source.coordinates, steps[0].size) for each in first.done_before)
    return Recording(
        first.source,
        first.episode,
        [replace(step, subsplits=step.subsplits or first.subsplits) for step in steps],
        split,
        succeeded=any(each.line.outcome == "success" for each in lines),
        frame_is_assumed=origin.source.coordinates is None,
        notes=tuple(islice(_empty_boxes(lines), 1)),
        history=history,
        secrets=first.episode_secrets,
    )


def _empty_boxes(lines: list[PlacedLine]) -> Iterator[Note]:
    """Lists made from real trees hold a few, so they are no reason to refuse a log."""
    for _, place, line in lines:
        for box in (spellings.box(element.box) for element in line.elements or ()):
            if not box.area:
                yield Note(
                    "episodes_with_empty_boxes",
                    f"{place}: the element at {list(box)} is left out, as its right or bottom is not past its left or "
                    "top. A box is left, top, right, bottom; if yours hold a width and a height, all are misread",
                )


def _check_whole(lines: list[PlacedLine]) -> None:
    """A hole would give every later step a false history. Steps may count from 0 or from 1."""
    _, place, first = lines[0]
    if first.step > 1:
        raise InputError(f"{place}: episode {first.episode!r} starts at step {first.step}; add its earlier steps")
    for (_, _, earlier), (_, place, later) in pairwise(lines):
        if later.step == earlier.step:
            raise InputError(f"{place}: episode {later.episode!r} has step {later.step} twice; remove one")
        if later.step != earlier.step + 1:
            raise InputError(f"{place}: episode {later.episode!r} lacks step {earlier.step + 1}; add it")
    if len({each.line.split for each in lines} - {None}) > 1:
        raise InputError(f"{place}: episode {first.episode!r} is in two splits; give it one")


def _steps(lines: list[PlacedLine], origin: Origin) -> list[RecordedStep]:
    seen = [_seen(line, place, log, origin) for log, place, line in lines]
    known = {size: scale for _, size, screen in seen if screen.window and (scale := plain_scale(screen.window, size))}
    declared = (1, 1) if origin.source.coordinates == "pixels" else None
    return [
        _step(line, place, screenshot, size, screen, known.get(size, declared), origin)
        for (_, place, line), (screenshot, size, screen) in zip(lines, seen, strict=True)
    ]


def _seen(line: Line, place: str, log: Path, origin: Origin) -> tuple[Path, Size, Hierarchy]:
    """A step's screenshot, its size, and the elements in their own units."""
    with read_at(place):
        if line.hierarchy and line.elements:
            raise InputError("give either 'elements' or 'hierarchy', not both")
        screenshot = linked_file(log, line.screenshot, origin.root, origin.source)
        size = screenshot_size(screenshot, origin.limits)
        if line.hierarchy:
            dump = read_file(linked_file(log, line.hierarchy, origin.root, origin.source))
            with read_at(line.hierarchy):
                return screenshot, size, parse_hierarchy(dump, origin.limits)
        return screenshot, size, Hierarchy(tuple(each.element() for each in line.elements or ()))


def _step(
    line: Line, place: str, screenshot: Path, size: Size, screen: Hierarchy, known: Scale | None, origin: Origin
) -> RecordedStep:
    with read_at(place):
        with read_at(line.hierarchy):
            screen = screen.fitted(size, known)
        return RecordedStep(
            place=place,
            goal=line.goal,
            screenshot=screenshot,
            action=spellings.action(line.action, origin.source.coordinates, size),
            elements=screen.elements,
            tree=tuple(each.element() for each in line.tree_elements),
            target=spellings.box(line.target) if line.target else None,
            target_guessed=line.target_guessed,
            app=line.app or screen.app,
            app_is_inferred=not line.app,
            instruction=line.instruction,
            thought=line.thought,
            can_open=line.can_open,
            size=size,
            hierarchy_scale=screen.scale,
            generated=line.generated,
            history_only=spellings.word(line.left_out) == HISTORY_ONLY or spellings.is_true(line.left_out),
            secret=spellings.is_true(line.secret) or screen.secret,
            day=spellings.day(line.time) or spellings.day(line.episode),
            subsplits=line.subsplits,
            trap=line.trap,
            also_right=also_right(line, origin.source.coordinates, size),
        )


register_format("step_log", is_step_log, read)
