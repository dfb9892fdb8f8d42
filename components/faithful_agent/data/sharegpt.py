"""Training steps as ShareGPT rows, which LLaMA-Factory and ms-swift read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from faithful_agent.core.agent import Question
from faithful_agent.core.chat.messages import inert
from faithful_agent.core.claims import taught_action
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots

_BREAK = "\u200b"  # what `inert` puts after the first character of a token
_STAND_INS = {"<": "LESSTHAN7f3a9c", "[": "BRACKET7f3a9c"}


def sharegpt_rows(
    datasets: tuple[Path, ...], thoughts: Mapping[str, str], prompter: Prompter
) -> Iterator[dict[str, object]]:
    """The steps that SFT trains on, which are those that have a thought. `thoughts` goes by step id."""
    screenshots, dialect = Screenshots(tuple(map(Path.resolve, datasets))), prompter.dialect
    for step in read_steps(*datasets, split="train"):
        if step.id not in thoughts:
            continue
        said = {
            "system": dialect.system,
            "user": "<image>" + inert(prompter.text(Question.of(step, screenshots))),
            "assistant": _answer(thoughts[step.id], step, dialect),
        }
        yield {
            "id": step.id,
            "messages": [{"role": role, "content": text} for role, text in said.items() if text],
            "images": [str(screenshots.path(step.screenshot))],
        }


def _answer(thought: str, step: Step, dialect: Dialect) -> str:
    """The dialect's own tags stay. Those in an action's text get an escape that JSON and Python read back."""
    text = step.action.text and _BREAK.join(map(_with_stand_ins, step.action.text.split(_BREAK)))
    answer = dialect.render_answer(inert(thought), replace(taught_action(step, thought), text=text), step.size)
    for character, stand_in in _STAND_INS.items():
        answer = answer.replace(stand_in, f"\\u{ord(character):04x}")
    return answer


def _with_stand_ins(text: str) -> str:
    return re.sub(f"(.){_BREAK}", lambda token: _STAND_INS[token[1]], inert(text))
