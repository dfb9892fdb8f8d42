"""Tables and predictions on disk."""

import csv

import pytest

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.store.files import write_records, write_table
from faithful_agent.core.store.predictions import Predictions, read_predictions, write_predictions


def stored(tmp_path, row):
    write_table(tmp_path / "table.csv", [row])
    with (tmp_path / "table.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", "＝1+1"])
def test_a_text_is_never_a_formula(tmp_path, text):
    assert stored(tmp_path, {text: text}) == [[f"'{text}"]] * 2


def test_numbers_and_other_texts_stay_in_their_cells_as_they_are(tmp_path):
    row = {"a": -0.25, "b": -1e-9, "c": "-3", "d": "rft - sft", "e": None, "f": "x\r=1+1"}
    assert stored(tmp_path, row)[1:] == [["-0.25", "-1e-09", "-3", "rft - sft", "", "x\n=1+1"]]


def test_a_failed_request_is_told_from_an_agent_that_speaks_of_one(tmp_path):
    words, path = "The request failed: 400", tmp_path / "answers.jsonl"
    answers = {"said": ParsedAnswer(words, words, None), "failed": ParsedAnswer("", "", None, failure="400")}
    write_predictions(path, made := Predictions(None, answers, answers, []))
    assert read_predictions(path) == made

    write_records(path, [{"id": "as released", "thought": words, "action": None, "text": words, "weights": None}])
    assert read_predictions(path).answers["as released"] == answers["failed"]
