"""Training steps as ShareGPT rows, which LLaMA-Factory and ms-swift read."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from faithful_agent.core.agent import Question
from faithful_agent.core.chat.messages import inert
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots

# What those trainers replace wherever it stands, and chat models' own tokens, such as <|im_end|>.
_PLACEHOLDER = re.compile(r"<(?=(?:image|video|audio|img|bbox|ref-object|cot-process|start-image)>|\|\w+\|>)")


def sharegpt_rows(
    datasets: tuple[Path, ...], thoughts: Mapping[str, str], prompter: Prompter
) -> Iterator[dict[str, object]]:
    """The steps that SFT trains on, which are those that have a thought. `thoughts` goes by step id."""
    screenshots, dialect = Screenshots(tuple(map(Path.resolve, datasets))), prompter.dialect
    for step in read_steps(*datasets, split="train", outline=True):
        if step.id not in thoughts:
            continue
        said = {
            "system": dialect.system,
            "user": "<image>" + inert(prompter.text(Question.of(step, screenshots))),
            "assistant": _escaped(dialect.render_answer(thoughts[step.id], step.action, step.size)),
        }
        yield {
            "id": step.id,
            "messages": [{"role": role, "content": text} for role, text in said.items() if text],
            "images": [str(screenshots.path(step.screenshot))],
        }


def _escaped(text: str) -> str:
    """An escape of both JSON and Python, so that the text of an action reads back as it was."""
    return _PLACEHOLDER.sub(r"\\u003c", text)
