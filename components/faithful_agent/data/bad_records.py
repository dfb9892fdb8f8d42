"""Telling of the records that ingest could not use."""

import re
from collections import Counter
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.store.dataset import SET_ASIDE
from faithful_agent.core.store.files import write_records

_PLACE = re.compile(r"^.*?: ((step|entry) \d+: )?")
_PARTICULARS = re.compile(r"'[^']*'|\S*[/\\]\S*[^\s:]|\d+")
_MOST_LISTED, _MOST_CAUSES = 50, 10


def refusal(bad: list[str]) -> InputError:
    lines = bad[:_MOST_LISTED]
    if unlisted := bad[_MOST_LISTED:]:
        lines += [f"and {len(unlisted)} more, chiefly:", _tally(unlisted)]
    if len(bad) > 1:
        lines.append(f"{len(bad)} bad records. Mend them, or set them aside with ingest.max_bad_records")
    return InputError("\n".join(lines))


def set_aside(bad: list[str], dataset: Path, listed_in: Path) -> None:
    write_records(dataset / SET_ASIDE, ({"reason": reason, "cause": _cause(reason)} for reason in bad))
    say(f"warning: {len(bad)} bad records were set aside with their episodes; see {listed_in}\n{_tally(bad)}")


def causes(bad: list[str]) -> dict[str, int]:
    """The most common first."""
    return dict(Counter(map(_cause, bad)).most_common())


def _tally(bad: list[str]) -> str:
    return "\n".join(f"  {count} {cause}" for cause, count in list(causes(bad).items())[:_MOST_CAUSES])


def _cause(message: str) -> str:
    """A bad record's message without its place, its remedy and its particulars, so that like ones add up."""
    return _PARTICULARS.sub("_", _PLACE.sub("", message).partition(";")[0])[:100]
