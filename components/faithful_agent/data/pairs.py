"""Action pairs from a file, for `faithful-agent score`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from faithful_agent.core import spellings
from faithful_agent.core.actions import Action
from faithful_agent.core.elements import element_at
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element, Step
from faithful_agent.data.logs import entries
from faithful_agent.data.recording import Record, validate


class _Pair(Record):
    screen: tuple[PositiveInt, PositiveInt]
    boxes: list[tuple[float, float, float, float]] = Field(default=[])
    truth: Any
    predicted: Any = None


def read_pairs(path: Path) -> Iterator[tuple[Step, Action | None]]:
    """Each true action as a step, and the prediction, which is None where it is no action."""
    for place, entry in entries(path, Limits()):
        with located(place):
            if isinstance(entry, InputError):
                raise entry
            pair = validate(_Pair, entry)
            size, elements = Size(*pair.screen), tuple(Element(spellings.box(edges)) for edges in pair.boxes)
            with located("truth"):
                truth = spellings.action(pair.truth, None, size)
                truth.check_fits(size)
        target = element_at(truth.tap, elements, size) if truth.tap else None
        yield (
            Step("pairs", place, 0, "test", "", "", size, truth, elements=elements, target=target),
            _lenient(pair.predicted, size),
        )


def _lenient(given: Any, size: Size) -> Action | None:
    """Two of the protocols pass an empty text, which is no action anywhere else."""
    text = given.get("text") if isinstance(given, dict) else None
    try:
        if isinstance(text, str) and not text.strip():
            action = spellings.action(given | {"text": "?"}, None, size)
            return replace(action, text=text) if action.text else action
        return spellings.action(given, None, size)
    except InputError:
        return None
