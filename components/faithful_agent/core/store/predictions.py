"""A model's answers as JSON Lines. Each line names the weights that gave it, so that the gate can check them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.store.files import read_records, write_json, write_records

NOT_ASKED = "not asked, since no answer to a sample of the steps parsed"  # an answer's `failure`
NO_TRAP = "none"  # a whole task's `trap`
_FAILED = "The request failed: "  # how files from before the key `failure` tell one


@dataclass(frozen=True)
class Predictions:
    weights: str | None
    answers: Mapping[str, ParsedAnswer]  # by step id
    blank: Mapping[str, ParsedAnswer]  # the same with a blank screenshot, if that was asked
    tasks: Sequence[Mapping[str, Any]]  # how each whole task went

    @classmethod
    def from_json(cls, scored: Mapping[str, Any]) -> Self:
        """As `rescore` gives them."""
        answers = {step: ParsedAnswer.from_json(answer) for step, answer in scored["answers"].items()}
        return cls(None, answers, {}, scored["tasks"])


def write_predictions(path: Path, made: Predictions) -> None:
    def record(step: str) -> dict[str, object]:
        blank = {"blank": _to_record(made.blank[step])} if made.blank else {}
        return {"id": step, **_to_record(made.answers[step]), "weights": made.weights, **blank}

    write_records(path, map(record, made.answers))
    write_json(_tasks_file(path), made.tasks)  # as lines, no tasks would be an empty file, of which DVC warns


def read_predictions(path: Path) -> Predictions:
    records = read_records(path)
    return Predictions(
        records[0]["weights"] if records else None,
        {record["id"]: _from_record(record) for record in records},
        {record["id"]: _from_record(record["blank"]) for record in records if "blank" in record},
        list(map(_task, json.loads(_tasks_file(path).read_bytes()))) if _tasks_file(path).exists() else [],
    )


def _to_record(answer: ParsedAnswer) -> dict[str, object]:
    return {**answer.to_json(), "failure": answer.failure}


def _from_record(record: Mapping[str, Any]) -> ParsedAnswer:
    if "failure" not in record and not record["action"] and record["text"].startswith(_FAILED):
        return ParsedAnswer("", "", None, failure=record["text"].removeprefix(_FAILED))
    return ParsedAnswer.from_json(record)


def _task(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Files from before environments name a demo phone, whose task was set once for each trap, and no seed."""
    if "phone" not in record:
        return record
    guarded = {"guarded": _task(record["guarded"])} if "guarded" in record else {}
    seed = "{phone} {trap}".format_map(record)
    return {"task": record["goal"], "seed": seed, "held_out": False, **record, **guarded}


def _tasks_file(path: Path) -> Path:
    return path.with_suffix(".tasks.json")
