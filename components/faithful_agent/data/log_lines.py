"""A step log's entries as typed lines, and what the bad ones cost."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from faithful_agent.core import spellings
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.steps import Alternative, Split
from faithful_agent.core.tree import WrittenElement
from faithful_agent.data.recording import Record, check_holds, read_at, validate

Entries = Iterable[tuple[str, dict[str, Any] | InputError]]  # each with its place

_Edges = tuple[float, float, float, float]
_SOURCE = "log"
_FAMILY = re.compile(r"\w[\w-]{0,39}")
_FLOOD = 1000  # bad entries, past which a file with fewer good ones is given up


class _Aimed(Record):
    target: _Edges | None = None


class Line(Record):
    model_config = ConfigDict(str_strip_whitespace=True)

    source: str = Field(_SOURCE, pattern=r"^[\w.-]+$")
    episode: str = Field(min_length=1)
    step: int = Field(ge=0)
    goal: str
    screenshot: str
    action: Any
    done_before: tuple[Any, ...] = ()
    app: str | None = None
    instruction: str | None = None
    thought: str | None = None
    split: Split | None = None
    subsplits: tuple[str, ...] = ()
    outcome: Literal["success", "failure"] | None = None
    target: _Edges | None = None
    target_guessed: bool = False
    trap: str | None = None
    also_right: tuple[Any, ...] = ()
    can_open: bool = True
    generated: bool = False
    left_out: Any = None
    secret: Any = None
    episode_secrets: tuple[str, ...] = ()
    time: Any = None
    elements: list[WrittenElement] | None = None
    tree_elements: tuple[WrittenElement, ...] = ()  # not `tree`, which logs may have in a sense of their own
    hierarchy: str | None = None


class PlacedLine(NamedTuple):
    log: Path
    place: str
    line: Line


@dataclass
class Losses:
    """The bad entries of some logs, and the episodes that they touch."""

    errors: list[InputError] = field(default_factory=list)
    spoilt: dict[tuple[str, str], set[Path]] = field(default_factory=dict)  # by source and episode: where it is bad
    failed: dict[tuple[str, str], None] = field(default_factory=dict)  # by a bad entry's word: source and episode
    # An entry too bad to name its episode may have been a neighbour's first step, or its last with the outcome.
    # Neither would leave a hole.
    beside_unreadable: set[str] = field(default_factory=set)
    may_lack_step_0: set[Path] = field(default_factory=set)  # logs that count from 0 and have such an entry
    last_in_a_log: set[str] = field(default_factory=set)
    logs_that_start_unreadable: set[Path] = field(default_factory=set)  # any other log may have come before one

    def may_have_cut(self, episode: list[PlacedLine]) -> bool:
        log, _, first = episode[0]
        may_go_on = first.episode in self.last_in_a_log and not episode[-1].line.outcome
        return (
            first.episode in self.beside_unreadable
            or (first.step == 1 and log in self.may_lack_step_0)
            or (may_go_on and bool(self.logs_that_start_unreadable - {episode[-1].log}))
        )


def good_lines(log: Path, entries: Entries, losses: Losses) -> Iterator[PlacedLine]:
    """`losses` is filled in once the last line is out."""
    errors: list[InputError] = []
    names: list[str | None] = []  # each entry's episode, if it tells
    distinct: set[tuple[str, str, int]] = set()
    is_flood = False
    for place, entry in entries:
        name = str(entry["episode"]).strip() if isinstance(entry, dict) and "episode" in entry else None
        names.append(name)
        try:
            line = typed_line(entry)
        except InputError as error:
            errors.append(InputError(f"{place}: {error}"))
            if name and isinstance(entry, dict):
                source = str(entry.get("source", _SOURCE)).strip()
                losses.spoilt.setdefault((source, name), set()).add(log)
                if spellings.word(entry.get("outcome")) == "failure":
                    losses.failed[source, name] = None
        else:
            distinct.add((line.source, line.episode, line.step))
            yield PlacedLine(log, place, line)
        if is_flood := len(names) - len(distinct) > max(_FLOOD, len(distinct)):
            break
    if is_flood or (len(names) > 1 and not any(names)):
        losses.errors.append(_not_a_log(log, names, errors))
        for source, episode, _ in distinct:
            losses.spoilt.setdefault((source, episode), set()).add(log)
        return
    losses.errors += errors
    if names[:1] == [None]:
        losses.logs_that_start_unreadable.add(log)
    if names and names[-1]:
        losses.last_in_a_log.add(names[-1])
    for at in (at for at, name in enumerate(names) if name is None):
        losses.beside_unreadable.update(filter(None, names[max(at - 1, 0) : at + 2]))
    if None in names and any(step == 0 for _, _, step in distinct):
        losses.may_lack_step_0.add(log)


def _not_a_log(log: Path, names: list[str | None], errors: list[InputError]) -> InputError:
    cause = "are bad or repeat a step" if any(names) else "name no episode"
    example = f" ({errors[0]})" if errors else ""
    return InputError(
        f"{log}: it is not read as a step log, since most of its first {len(names)} entries {cause}; "
        f"mend it, or move it out of the source{example}"
    )


def typed_line(entry: dict[str, Any] | InputError) -> Line:
    if isinstance(entry, InputError):
        raise entry
    entry = entry | {key: spellings.word(entry.get(key)) for key in ("split", "outcome")}
    if isinstance(elements := entry.get("elements"), list):
        entry["elements"] = [spellings.folded_keys(each) if isinstance(each, dict) else each for each in elements]
    if isinstance(entry.get("also_right"), dict):
        entry["also_right"] = [entry["also_right"]]
    return validate(Line, entry | {"trap": _family(entry.get("trap"))})


def _family(given: object) -> str | None:
    """It becomes a part of the names of metrics."""
    name = "_".join(str(given).lower().split())
    if name in ("", "none", "null", "false", "no", "0"):
        return None
    if not isinstance(given, str) or spellings.is_true(given) or not _FAMILY.fullmatch(name):
        raise InputError(
            f'trap: {given!r:.60} names no family; give a name such as "absent", of up to 40 letters, digits, - and _'
        )
    return name


def also_right(line: Line, frame: str | None, size: Size) -> tuple[Alternative, ...]:
    """Each entry is an action, or holds one as a line does. Either may have a tap's `target`."""
    found = []
    for number, given in enumerate(line.also_right, 1):
        with read_at(f"also_right {number}"):
            keys = spellings.folded_keys(given) if isinstance(given, dict) else {}
            action = spellings.action(keys["action"] if isinstance(keys.get("action"), dict) else given, frame, size)
            action.check_fits(size)
            edges = validate(_Aimed, keys).target
            target = spellings.box(edges) if edges and action.tap else None
            if target and action.tap:
                check_holds(target, action.tap, size)
            found.append(Alternative(action, target))
    return tuple(found)
