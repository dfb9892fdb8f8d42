"""The guard, as the review of an agent's answers in whole tasks."""

from pathlib import Path

from faithful_agent.evaluate.whole_tasks import Review
from faithful_agent.tools.guard.verdict import judge


def guarding(cache: Path | None) -> Review:
    """`cache` keeps what OCR reads."""
    return lambda question, given: judge(question, given, cache=cache).answer
