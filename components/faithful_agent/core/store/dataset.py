"""A stored dataset: `dataset.json`, a Parquet table of steps, and their screenshots.

`left_out.jsonl` names steps that no stage may use. They stay in the table, so that their episodes stay whole.
"""

import json
import pickle
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.steps import Alternative, Element, Split, Step
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.files import GITIGNORE, new_file, read_records, write_records
from faithful_agent.core.store.formats import Format, remedy

DATASET = Format("dataset", version=6)
TABLE = "steps.parquet"
SET_ASIDE = "set_aside.jsonl"
LEFT_OUT = "left_out.jsonl"

T = TypeVar("T")

_ROWS_PER_GROUP = 128
_INTEGERS = pa.list_(pa.int32())
_FLAGS = ("clickable", "scrollable", "editable", "focused", "checked", "selected", "described")
_ELEMENT = pa.struct({"box": _INTEGERS, "text": pa.string(), "name": pa.string(), **dict.fromkeys(_FLAGS, pa.bool_())})
_ELEMENT_COLUMNS = ("elements", "tree")
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("source", "episode", "split", "kind", "family", "goal", "screenshot", "action"), pa.string()),
        **dict.fromkeys(
            ("app", "goal_app", "instruction", "thought", "mark", "situation", "sought", "day"), pa.string()
        ),
        **dict.fromkeys(("size", "target", "edited"), _INTEGERS),
        **dict.fromkeys(("history", "subsplits", "secrets"), pa.list_(pa.string())),
        **dict.fromkeys(("target_guessed", "can_open", "target_gone", "always_strict", "generated"), pa.bool_()),
        "index": pa.int32(),
        **dict.fromkeys(_ELEMENT_COLUMNS, pa.list_(_ELEMENT)),
        "also_right": pa.list_(pa.struct({"action": pa.string(), "target": _INTEGERS})),
    }
)


def check_replaceable(folder: Path) -> None:
    """A new dataset takes its folder's place, so that folder may hold nothing but an older dataset."""
    if file := next(filter(Path.is_file, folder.parents), None):
        raise InputError(f"{folder} cannot be made, since {file} is a file; name another folder")
    parts = {DATASET.path(folder).name, TABLE, SET_ASIDE, LEFT_OUT, GITIGNORE, screenshots.FOLDER}
    ours = parts if DATASET.path(folder).exists() else set()
    if folder.exists() and (not folder.is_dir() or {entry.name for entry in folder.iterdir()} - ours):
        raise InputError(f"{folder} holds files that are no part of a stored dataset; name a new or empty folder")


def write_steps(folder: Path, steps: Iterable[Step]) -> None:
    """Stream the steps into the table. The caller writes the manifest, once it knows the counts."""
    rows = map(_to_row, steps)
    with new_file(folder / TABLE) as file, pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, _SCHEMA))


def read_steps(*folders: Path, split: Split | None = None, outline: bool = False) -> Iterator[Step]:
    """The steps in use. What one of the datasets leaves out is left out of all."""
    for folder in folders:
        DATASET.read(folder)
    unused = left_out(*folders)
    return (step for folder in folders for step in read_table(folder, split, outline) if step.id not in unused)


def read_table(folder: Path, split: Split | None = None, outline: bool = False) -> Iterator[Step]:
    """All rows. An outline lacks the elements, which are most of a step's size."""
    try:
        with pq.ParquetFile(folder / TABLE, pre_buffer=False) as table:
            columns = [name for name in table.schema_arrow.names if not outline or name not in _ELEMENT_COLUMNS]
            for group in table.iter_batches(_ROWS_PER_GROUP, columns=columns, use_threads=False):
                wanted = group.filter([each == split for each in group["split"].to_pylist()]) if split else group
                yield from map(_from_row, wanted.to_pylist())
    except PermissionError:
        raise
    except (pa.ArrowInvalid, OSError):
        raise InputError(f"{folder / TABLE} is missing or damaged; {remedy(folder)}") from None


def leave_out(folder: Path, reasons: Mapping[str, str]) -> None:
    if reasons:
        write_records(folder / LEFT_OUT, ({"id": step, "reason": reasons[step]} for step in sorted(reasons)))


def left_out(*folders: Path) -> dict[str, str]:
    """The reason, by step id."""
    files = filter(Path.exists, (folder / LEFT_OUT for folder in folders))
    return {step: reason for file in files for step, reason in _by_id(file, "reason").items()}


def annotated_steps(datasets: tuple[Path, ...], thoughts_file: Path) -> tuple[list[Step], dict[str, str]]:
    """The training steps that have a thought, and the thoughts by step id."""
    thoughts = read_thoughts(thoughts_file)
    steps = [step for step in read_steps(*datasets, split="train") if step.id in thoughts]
    if not steps:
        raise InputError("there is no training step; add episodes to the train split")
    return steps, thoughts


def read_thoughts(file: Path) -> dict[str, str]:
    """What `annotate` wrote, by step id."""
    return _by_id(file, "thought")


def _by_id(file: Path, key: str) -> dict[str, str]:
    try:
        return {record["id"]: record[key] for record in read_records(file)}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged; {remedy(file)}") from None


def drop_unused_screenshots(folder: Path) -> None:
    used = {step.screenshot for step in read_table(folder, outline=True)}
    for file in (folder / screenshots.FOLDER).glob("*"):
        if file.name not in used:
            file.unlink()


def trained_families(*folders: Path) -> list[str]:
    """The trap families that were asked for, whether or not any step gave one, and those that the logs label."""
    return [family for folder in folders for family in DATASET.read(folder).get("families", [])]


def held_out_families(*folders: Path) -> list[str]:
    return [family for folder in folders for family in DATASET.read(folder).get("held_out", [])]


def _to_row(step: Step) -> dict[str, Any]:
    return vars(step) | {
        "action": json.dumps(step.action.to_json()),
        "history": [json.dumps(action.to_json()) for action in step.history],
        "elements": [vars(element) for element in step.elements],
        "tree": step.tree and [vars(element) for element in step.tree],
        "also_right": [
            {"action": json.dumps(each.action.to_json()), "target": each.target} for each in step.also_right
        ],
    }


@lru_cache(maxsize=4096)  # each stands in the history of many steps
def _action(text: str) -> Action:
    return Action.from_json(json.loads(text))


def _elements(rows: Iterable[dict[str, Any]]) -> tuple[Element, ...]:
    return tuple(Element(Box(*each.pop("box")), **each) for each in rows)


def _from_row(row: dict[str, Any]) -> Step:
    typed: dict[str, Any] = {
        "action": _action(row["action"]),
        "history": tuple(map(_action, row["history"])),
        "elements": _elements(row.get("elements", ())),
        "tree": None if row.get("tree") is None else _elements(row["tree"]),
        "size": Size(*row["size"]),
        "target": row["target"] and Box(*row["target"]),
        "edited": row["edited"] and Box(*row["edited"]),
        "subsplits": tuple(row["subsplits"]),
        "secrets": tuple(row.get("secrets", ())),
        "also_right": tuple(
            Alternative(_action(each["action"]), each["target"] and Box(*each["target"]))
            for each in row.get("also_right", ())
        ),
    }
    return Step(**(row if "always_strict" in row else _from_version_2(row)) | typed)


def _from_version_2(row: dict[str, Any]) -> dict[str, Any]:
    """Up to that version, a family's name was all that told how its steps are described and judged."""
    family, is_trap = row["family"], row["kind"] == "trap"
    marks = {"occlusion": "patch", "removal": "gap", "dead_end": "gap", "dialog": "dialog", "loading": "spinner"}
    return row | {
        "mark": marks.get(family),
        "target_gone": is_trap and family not in ("goal_shift", "moved"),
        "always_strict": is_trap and family == "moved",
    }


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[list[T]]:
    """Gathered on disk, so that memory holds one group. They come in the order of their first items, after the last."""
    with TemporaryFile() as file:
        offsets: dict[Hashable, list[int]] = defaultdict(list)
        for item in items:
            offsets[key(item)].append(file.tell())
            pickle.dump(item, file)

        def load(offset: int) -> T:
            file.seek(offset)
            item: T = pickle.load(file)
            return item

        for group in offsets.values():
            yield list(map(load, group))
