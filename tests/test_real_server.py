"""The teacher and the audit against `transformers serve`, with a tiny random model."""

import json

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.engine.tiny import build_tiny
from tests.builders import annotate, ingest, log_line, write_log
from tests.servers import transformers_serve

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for part in build_tiny("tiny-random"):
        part.save_pretrained(folder)
    with transformers_serve(folder) as url:
        yield str(folder), url


def test_the_teachers_requests_are_understood(served, tmp_path):
    ingest(tmp_path / "steps", write_log(tmp_path / "log", log_line(goal="Tap <image>")))

    def run(model):
        teacher = {"model": model, "max_tokens": 8, "max_fallback_share": 1}
        return annotate(
            (tmp_path / "steps",), tmp_path, {"teacher": {"url": served[1]}}, annotator="teacher", teacher=teacher
        )[1]

    counts = run(served[0])
    assert (counts["teacher/requests"], counts["fell_back"], counts.get("teacher/failed")) == (3, 1, None)
    assert counts["teacher/prompt_tokens"] > 1000 > counts["teacher/completion_tokens"] > 0
    with pytest.raises(InputError, match="refuses"):
        run("another-model")


def test_so_are_the_audits(served, tmp_path, command):
    write_log(tmp_path / "log", log_line())
    options = ["--model", served[0], "--dialect", "compact", "--max-tokens", "4", "--max-pixels", "400000"]
    code, _, error = command("audit", "log", *options, "--endpoint", served[1])
    assert (code, "cut off at the token limit" in error, "0 failed" in error) == (2, True, True)
    assert json.loads((tmp_path / "audit/answers.jsonl").read_text())["text"]
