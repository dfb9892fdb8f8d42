"""A model's answers as JSON Lines. Each line names the weights that gave it, so that the gate can check them."""

from collections.abc import Mapping
from pathlib import Path

from faithful_agent.domain.actions import Action
from faithful_agent.domain.answers import Answer
from faithful_agent.store.records import read_records, write_records


def write_predictions(path: Path, weights: str | None, answers: Mapping[str, Answer]) -> None:
    write_records(path, ({"id": step, **answer.to_json(), "weights": weights} for step, answer in answers.items()))


def read_predictions(path: Path) -> tuple[str | None, dict[str, Answer]]:
    records = read_records(path)
    answers = {
        record["id"]: Answer(record["text"], record["thought"], record["action"] and Action.from_json(record["action"]))
        for record in records
    }
    return records[0]["weights"] if records else None, answers
