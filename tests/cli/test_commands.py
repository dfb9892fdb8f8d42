from pathlib import Path

import pytest

from faithful_agent.core.store import screenshots
from faithful_agent.core.store.dataset import read_steps
from tests.builders import log_line, write_log


def assert_round_trip(command, tmp_path, dataset):
    code, printed, _ = command("steps", dataset)
    (tmp_path / "printed.jsonl").write_text(printed)
    assert (code, command("ingest", "printed.jsonl", "--out", "again")[0]) == (0, 0)
    assert list(read_steps(tmp_path / "again")) == list(read_steps(dataset))


def test_printed_steps_ingest_to_the_same_steps(command, tmp_path, demo):
    assert_round_trip(command, tmp_path, demo[0])


def test_so_does_the_stored_dataset_itself(command, tmp_path, demo):
    assert command("ingest", demo[0], "--out", "again")[0] == 0
    assert list(read_steps(tmp_path / "again")) == list(read_steps(demo[0]))


def test_so_do_the_real_samples(command, tmp_path, shared):
    assert command("ingest", shared / "samples", "--out", "first")[0] == 0
    assert_round_trip(command, tmp_path, tmp_path / "first")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ingest nowhere --out out", "nowhere does not exist"),
        ("ingest log/s.png --out out", "holds no AndroidControl shard"),
        ("ingest log --out log", "no part of a stored dataset"),
        ("steps log", "is no stored dataset"),
        ("score log/steps.jsonl", "line 1: screen: Field required"),
        ("score log/steps.jsonl --protocol loose", "unknown protocol 'loose'"),
        ("audit log --guard", "--guard needs an agent"),
        ("audit demo --model tiny-random --out log", "no part of an audit"),
        ("audit log --model tiny-random --out log/audit", "a part of the source log"),
        ("audit log --model tiny-random --fail-under 80", "a rate such as 0.8 or 80%"),
        ("audit log --model tiny-random --coordinates pixels", "for an --endpoint or an --agent alone"),
        ("audit log --model tiny-random --dialect terse", "choose from autoglm, compact, mobile_use, ui_tars"),
        ("audit log --model m --endpoint localhost:1", "give one such as http"),
        ("stage train", "unknown stage 'train'"),
        ("stage ingest", "params.yaml is missing"),
        ("init log", "not an empty folder"),
        ("init new --profile nope", "no profile 'nope'"),
        ("act --model tiny-random --screenshot log/steps.jsonl --goal Go", "not a PNG"),
        ("act --model tiny-random --screenshot log/s.png --goal Go --history back", "history: not valid JSON"),
        ("act --model models:/faithful-agent@candidate --screenshot log/s.png --goal Go", "no mlflow.db here"),
        ("act --model log --screenshot log/s.png --goal Go", "has no config.json"),
        ("act --model ./no/such/folder --screenshot log/s.png --goal Go", "neither a folder nor"),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2(command, tmp_path, arguments, message):
    write_log(tmp_path / "log", log_line())
    code, _, error = command(*arguments.split())
    assert (code, error.count("\n")) == (2, 1)
    assert message in error
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["log", "s.png", "steps.jsonl"]


def test_a_full_disk_gets_one_message_and_leaves_the_old_dataset(command, tmp_path, monkeypatch):
    write_log(tmp_path / "log", log_line())
    command("ingest", "log", "--out", "out")
    before = list(read_steps(tmp_path / "out"))
    monkeypatch.setattr(screenshots, "write_bytes", lambda path, content: Path("/dev/full").write_bytes(content))
    code, _, error = command("ingest", "log", "--out", "out")
    assert (code, error.count("\n"), "a disk is full" in error) == (1, 1, True)
    assert (list(read_steps(tmp_path / "out")), sorted(path.name for path in tmp_path.iterdir())) == (
        before,
        ["log", "out"],
    )
