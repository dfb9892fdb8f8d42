"""The one way from a question to a prompt's text, for the policy, an export's client and endpoints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Self

from faithful_agent.core.agent import Question
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import InputError
from faithful_agent.core.listing import listing, scroller
from faithful_agent.core.ocr import read_text
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Element

# Checkpoints learn what these leave of a screen's text.
MAX_LINES, MAX_LINE_CHARACTERS, MAX_CHARACTERS = 64, 40, 1200


@dataclass(frozen=True)
class Prompter:
    dialect: Dialect
    max_history: int
    show_instruction: bool
    screen_text: bool = False
    elements: bool = False  # in place of `screen_text`, if both are on
    cache: Path | None = None  # keeps what OCR reads

    @classmethod
    def of(cls, settings: Model, cache: Path | None = None) -> Self:
        dialect: Dialect = configured("dialect", settings.dialect)
        for name, render in (("screen_text", dialect.render_screen_text), ("elements", dialect.render_elements)):
            if getattr(settings, name) and not render:
                raise InputError(
                    f"the dialect {settings.dialect!r} cannot write a screen's text; turn model.{name} off"
                )
        shown = settings.show_instruction, settings.screen_text, settings.elements
        return cls(dialect, settings.max_history, *shown, cache)

    def text(self, question: Question) -> str:
        """What follows the image."""
        return next(self.ever_shorter(question, self.opening(question)))

    def opening(self, question: Question) -> str:
        """What all prompts about this screenshot and these elements start with: its list, its text, or nothing."""
        if self.elements and self.dialect.render_elements:
            entries = listing(question.elements, question.image(), self.cache)
            entries += scroller(question.elements, question.size)
            return self.dialect.render_elements(entries, question.size) + "\n"
        if not self.screen_text or not self.dialect.render_screen_text:
            return ""
        return self.dialect.render_screen_text(_bounded(read_text(question.image(), self.cache)), question.size) + "\n"

    def ever_shorter(self, question: Question, opening: str) -> Iterator[str]:
        """The text, then the same without its oldest action, and so on, for a context that is too small."""
        instruction, actions = question.instruction if self.show_instruction else None, question.history
        for start in range(max(len(actions) - self.max_history, 0), len(actions) + 1):
            yield opening + self.dialect.render_prompt(
                question.goal, actions[start:], question.size, instruction, question.can_open
            )


def _bounded(lines: Sequence[Element]) -> list[Element]:
    """On a crowded screen the longest lines go, which are prose, so that the bar at the bottom keeps its labels."""
    worded = [line for line in lines if any(map(str.isalnum, line.text))]
    cut = {line: replace(line, text=line.text[:MAX_LINE_CHARACTERS]) for line in worded}
    shortest = sorted(worded, key=lambda line: len(line.text))[:MAX_LINES]
    totals = accumulate(len(cut[line].text) for line in shortest)
    kept = {line for line, total in zip(shortest, totals, strict=True) if total <= MAX_CHARACTERS}
    return [cut[line] for line in worded if line in kept]
