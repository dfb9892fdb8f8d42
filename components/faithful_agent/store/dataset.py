"""A stored dataset: `dataset.json`, a Parquet table of steps, and their screenshots."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from faithful_agent.domain.actions import Action
from faithful_agent.domain.errors import InputError
from faithful_agent.domain.geometry import Box, Size
from faithful_agent.domain.steps import Element, Split, Step
from faithful_agent.store import screenshots
from faithful_agent.store.manifest import Format

DATASET = Format("dataset", version=1)
TABLE = "steps.parquet"
SET_ASIDE = "set_aside.jsonl"

_ROWS_PER_GROUP = 512
_INTEGERS = pa.list_(pa.int32())
_ELEMENT = pa.struct({"box": _INTEGERS, "text": pa.string(), "clickable": pa.bool_(), "scrollable": pa.bool_()})
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("source", "episode", "split", "kind", "family", "goal", "screenshot", "action"), pa.string()),
        **dict.fromkeys(("app", "goal_app", "instruction", "thought"), pa.string()),
        **dict.fromkeys(("size", "target", "edited"), _INTEGERS),
        **dict.fromkeys(("history", "subsplits"), pa.list_(pa.string())),
        **dict.fromkeys(("target_guessed", "can_open"), pa.bool_()),
        "index": pa.int32(),
        "elements": pa.list_(_ELEMENT),
    }
)


def check_replaceable(folder: Path) -> None:
    """A new dataset takes its folder's place, so that folder may hold nothing but an older dataset."""
    ours = {DATASET.path(folder).name, TABLE, SET_ASIDE, screenshots.FOLDER} if DATASET.path(folder).exists() else set()
    if folder.exists() and (not folder.is_dir() or {entry.name for entry in folder.iterdir()} - ours):
        raise InputError(f"{folder} holds files that are no part of a stored dataset; name a new or empty folder")


def write_steps(folder: Path, steps: Iterable[Step]) -> None:
    """Stream the steps into the table. The caller writes the manifest, once it knows the counts."""
    rows = map(_to_row, steps)
    with pq.ParquetWriter(folder / TABLE, _SCHEMA, compression="zstd") as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, _SCHEMA))


def read_steps(*folders: Path, split: Split | None = None) -> Iterator[Step]:
    for folder in folders:
        DATASET.read(folder)
        try:
            with pq.ParquetFile(folder / TABLE) as table:
                for group in table.iter_batches(_ROWS_PER_GROUP):
                    yield from (_from_row(row) for row in group.to_pylist() if split in (None, row["split"]))
        except (pa.ArrowInvalid, FileNotFoundError):
            raise InputError(f"{folder / TABLE} is missing or damaged; restore it with `dvc checkout`") from None


def trained_families(*folders: Path) -> list[str]:
    """The trap families that were asked for, whether or not any step gave one."""
    return [family for folder in folders for family in DATASET.read(folder).get("families", [])]


def _to_row(step: Step) -> dict[str, Any]:
    return vars(step) | {
        "action": json.dumps(step.action.to_json()),
        "history": [json.dumps(action.to_json()) for action in step.history],
        "elements": [vars(element) for element in step.elements],
    }


def _from_row(row: dict[str, Any]) -> Step:
    typed: dict[str, Any] = {
        "action": Action.from_json(json.loads(row["action"])),
        "history": tuple(Action.from_json(json.loads(action)) for action in row["history"]),
        "elements": tuple(Element(**element | {"box": Box(*element["box"])}) for element in row["elements"]),
        "size": Size(*row["size"]),
        "target": row["target"] and Box(*row["target"]),
        "edited": row["edited"] and Box(*row["edited"]),
        "subsplits": tuple(row["subsplits"]),
    }
    return Step(**row | typed)
