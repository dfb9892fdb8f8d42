"""Whole tasks without and with the guard, from one set of answers as far as the two runs agree."""

import json
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Answerer, Question
from faithful_agent.evaluate.whole_tasks import Task, drive
from faithful_agent.tools.guard.verdict import judge


def drive_both_ways(answer: Answerer, tasks: Sequence[Task], cache: Path | None) -> list[dict[str, Any]]:
    """Each task's record, with that of its run behind the guard under `guarded`. `cache` keeps what OCR reads."""
    asked_once, untouched = partial(_recall_or_ask, answer, {}), [deepcopy(task) for task in tasks]
    alone, guarded = drive(asked_once, tasks), drive(asked_once, untouched, partial(_review, cache))
    return [{**first, "guarded": second} for first, second in zip(alone, guarded, strict=True)]


def _recall_or_ask(
    answer: Answerer, known: dict[str, ParsedAnswer], questions: Sequence[Question], title: str
) -> list[ParsedAnswer]:
    keys = [json.dumps(question.whole_key) for question in questions]
    if new := {key: question for key, question in zip(keys, questions, strict=True) if key not in known}:
        known.update(zip(new, answer(list(new.values()), title), strict=True))
    return [known[key] for key in keys]


def _review(cache: Path | None, question: Question, given: ParsedAnswer) -> ParsedAnswer:
    return judge(question, given, cache=cache).answer
