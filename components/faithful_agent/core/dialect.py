"""How prompts and answers are written. Checkpoints learn a dialect's exact wording, so a change is a new dialect."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.plugins import register
from faithful_agent.core.steps import Element


@dataclass(frozen=True)
class Dialect:
    # (goal, history, screen size, the step's instruction, whether `open` is on offer) -> the text after the image
    render_prompt: Callable[[str, Sequence[Action], Size, str | None, bool], str]
    # (thought, action, screen size) -> text
    render_answer: Callable[[str, Action, Size], str]
    parse_answer: Callable[[str, Size], ParsedAnswer]
    # For people who write a client in another language.
    description: Mapping[str, str]
    system: str | None = None
    # Tags in an answer for which a model may have tokens of their own.
    markers: tuple[str, ...] = ()
    # (lines that OCR read, screen size) -> what goes before the prompt under `model.screen_text`
    render_screen_text: Callable[[Sequence[Element], Size], str] | None = None
    # (entries of a listing, screen size) -> the same under `model.elements`
    render_elements: Callable[[Sequence[Element], Size], str] | None = None
    # (size of the image as sent) -> the same dialect with its points in that image's pixels
    in_pixels: Callable[[Size], "Dialect"] | None = None
    # In place of `parse_answer` for a model that we have not trained. The reward never forgives.
    parse_leniently: Callable[[str, Size], ParsedAnswer] | None = None

    def lenient(self) -> "Dialect":
        return replace(self, parse_answer=self.parse_leniently or self.parse_answer)

    def messages(self, image: Mapping[str, object], text: str) -> list[dict[str, object]]:
        """The image goes before the text, so that all tasks on a screen share its computation."""
        system: list[dict[str, object]] = [{"role": "system", "content": [{"type": "text", "text": self.system}]}]
        return [*(system if self.system else []), {"role": "user", "content": [image, {"type": "text", "text": text}]}]


# What someone else's dialect is written against. Its actions are a step log's, in pixels.

Class = TypeVar("Class", bound=type)

_SIZE = Size(1080, 2400)


def register_dialect(written: Class) -> Class:
    """Make a class a `model.dialect`, under its name in small letters.

    Its methods are `prompt(goal, history, size, instruction, can_open)`, `write(thought, action, size)`, and
    `read(text, size)`, which gives the thought and the action, and raises where the text does not parse. It may have a
    `system` message. Its docstring describes it in an export's contract.
    """
    own: Any = written()

    def prompt(goal: str, history: Sequence[Action], size: Size, instruction: str | None, can_open: bool) -> str:
        return str(own.prompt(goal, [action.to_json() for action in history], size, instruction, can_open))

    def write(thought: str, action: Action, size: Size) -> str:
        return str(own.write(thought, action.to_json(), size))

    def read(text: str, size: Size) -> tuple[str, Action]:
        thought, given = own.read(text, size)
        action = Action.from_json(given)
        action.check_fits(size)
        (action.text or "").encode()  # an escape can spell half a surrogate pair, which no file can hold
        return str(thought), action

    def parse(text: str, size: Size) -> ParsedAnswer:
        try:
            return ParsedAnswer(text, *read(text, size))
        except Exception:  # a model can write anything, and that must not end a training
            return ParsedAnswer(text, text, None)

    # Since `parse` forgives all, a fault in the dialect itself has to show here.
    prompt("Open Timer", [BACK], _SIZE, None, True)
    for action in (BACK, Action("click", Point(540, 390))):
        if read(write("It is so.", action, _SIZE), _SIZE)[1].name != action.name:
            raise InputError(f"the dialect {written.__name__} does not read {action} as it writes it")
    dialect = Dialect(prompt, write, parse, {"dialect": inspect.getdoc(written) or ""}, getattr(own, "system", None))
    register("dialect", written.__name__.lower(), written, lambda **_: dialect)
    return written
