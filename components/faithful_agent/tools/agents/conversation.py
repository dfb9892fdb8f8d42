"""An agent's own prompt: a Jinja template, run in a sandbox, with the history in words or as earlier turns."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Earlier, Question
from faithful_agent.core.chat.messages import image_part, inert
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.store.text import READ_ERRORS, open_text
from faithful_agent.core.text import one_line

IMAGE = "\x1f"  # where the screenshot goes. It is white space, so `one_line` takes it out of users' text

_VARIABLES = ("goal", "instruction", "history", "app", "image", "width", "height", "can_open")
_SETTABLE = ("system", "turn")
_LONGEST = 200_000  # characters
_SECONDS = 5  # of the processor, to fill a template in


@dataclass(frozen=True)
class Wording:
    system: str | None
    task: str
    turn: str  # of each user turn after the first


class _Sentences(list[str]):
    def __str__(self) -> str:
        return "; ".join(self)


class _Sandbox(ImmutableSandboxedEnvironment):
    """One product or power can take all memory, or hours in which nothing can interrupt it."""

    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        first, second = (len(each) if isinstance(each, Sized) else abs(float(each)) for each in (left, right))
        is_repeat = isinstance(left, Sized) or isinstance(right, Sized)
        if (first * second if operator == "*" else first**second) > (_LONGEST if is_repeat else 1e100):
            raise OverflowError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


@contextmanager
def _in_time() -> Iterator[None]:
    """Templates are filled in on threads, which no signal reaches."""
    deadline, earlier = time.thread_time() + _SECONDS, sys.gettrace()

    def watch(*_: object) -> Any:
        if time.thread_time() > deadline:
            raise TimeoutError(f"it takes over {_SECONDS} s")
        return watch

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(earlier)


@dataclass(frozen=True)
class PromptTemplate:
    name: str
    template: Template

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with open_text(path) as file:
                source = file.read(_LONGEST + 1)
            source.encode()
        except UnicodeError:
            raise InputError(f"the prompt {path} is not UTF-8; save it with that encoding") from None
        except READ_ERRORS as error:
            raise InputError(f"the prompt {path} cannot be read: {error}") from None
        if len(source) > _LONGEST:
            raise InputError(f"the prompt {path} is over {_LONGEST} characters long")
        return cls.of(source, str(path))

    @classmethod
    def of(cls, source: str, name: str) -> Self:
        sandbox = _Sandbox(undefined=StrictUndefined)
        sandbox.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
        try:
            tree, template = sandbox.parse(source), sandbox.from_string(source)
        except TemplateSyntaxError as error:
            raise InputError(
                f"the prompt {name}, line {error.lineno}: {error.message}. "
                "Put text with braces of its own between {% raw %} and {% endraw %}"
            ) from None
        except (RecursionError, SyntaxError, MemoryError):
            raise InputError(f"the prompt {name} is nested too deeply; flatten it") from None
        read = {each.name for each in tree.find_all(nodes.Name) if each.ctx == "load"}
        used = meta.find_undeclared_variables(tree) & read  # Jinja counts a name that only one branch sets, too
        targets = [each.target for each in tree.find_all(nodes.Assign)]
        targets += [each.target for each in tree.find_all(nodes.AssignBlock)]
        if idle := sorted({each.name for each in targets if isinstance(each, nodes.Name)} - read - {*_SETTABLE}):
            raise InputError(f"the prompt {name} sets {idle[0]!r}, which is never sent; set `system` or `turn`")
        if unknown := sorted(used.difference(_VARIABLES)):
            raise InputError(f"the prompt {name} uses {unknown[0]!r}; it can use {', '.join(_VARIABLES)}")
        if "goal" not in used:
            raise InputError(f"the prompt {name} never gives the goal; write {{{{ goal }}}} where it belongs")
        return cls(name, template)

    def wording(self, question: Question, history: Iterable[str], app: str | None, sent: Size) -> Wording:
        """The template's text is the user's turn, and it may set `system` and `turn`."""
        given = {"goal": question.goal, "instruction": question.instruction, "app": app}
        texts = {name: _as_text(text or "") for name, text in given.items()} | {"image": IMAGE}
        facts = {"history": _Sentences(map(_as_text, history)), "can_open": question.can_open, **sent._asdict()}
        try:
            with _in_time():
                made = self.template.make_module(texts | facts)
            system, turn = (str(getattr(made, name, "")).strip("\n ") for name in _SETTABLE)
        except Exception as error:  # a template can raise anything
            raise InputError(f"the prompt {self.name} fails: {type(error).__name__}: {error}") from None
        task = str(made).strip("\n ")
        if max(map(len, (system, task, turn))) > _LONGEST:
            raise InputError(f"the prompt {self.name} comes out over {_LONGEST} characters long")
        if IMAGE in system or max(task.count(IMAGE), turn.count(IMAGE)) > 1:
            raise InputError(f"the prompt {self.name} may give {{{{ image }}}} once in a turn, and not in `system`")
        return Wording(system or None, task, turn)


def _as_text(text: str) -> str:
    return inert(one_line(text))


# For `--history` without `--prompt`, under the dialect's system message.
PLAIN = PromptTemplate.of(
    "Task: {{ goal }}{% for step in history %}\nStep {{ loop.index }}: {{ step }}{% endfor %}"
    "{% if not can_open %}\nApps cannot be opened by name.{% endif %}",
    "that is built in",
)

_NO_PICTURE = "(The screenshot is left out.)"  # many chat templates refuse an empty turn, or two answers in a row


@dataclass(frozen=True)
class Picture:
    name: str
    image: Callable[[], Image.Image]
    sent: Size


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    picture: Picture | None = None

    @property
    def key(self) -> list[object]:
        return [self.role, self.text, self.picture and [self.picture.name, self.picture.sent]]

    def message(self) -> dict[str, object]:
        """The picture goes first, unless the text has a place for it."""
        if not self.picture:
            return {"role": self.role, "content": self.text.replace(IMAGE, "").strip() or _NO_PICTURE}
        before, _, after = self.text.rpartition(IMAGE)
        image = image_part(self.picture.image(), self.picture.sent)
        return {"role": self.role, "content": [*_text_part(before), image, *_text_part(after)]}


@dataclass(frozen=True)
class Conversation:
    template: PromptTemplate
    turns: int  # how many of the latest steps are earlier turns; the steps before them are told in words
    images: int  # how many of those turns keep their screenshot

    def about(self, question: Question, dialect: Dialect, sent: Callable[[Size], Size]) -> list[Turn]:
        """`sent` gives the size at which a screenshot is sent."""
        steps = list(zip(question.history, question.each_earlier(), strict=True))
        first = max(len(steps) - self.turns, 0)
        told = [in_words(action, earlier.label, question.size) for action, earlier in steps[:first]]
        apps = [*(earlier.app for _, earlier in steps[first:]), question.app]
        opening, *later = (self.template.wording(question, told, app, sent(question.size)) for app in apps)
        texts = [opening.task, *(wording.turn for wording in later)]
        now = Picture(question.screenshot, question.image, sent(question.size))
        pictures = [*self._pictures([earlier for _, earlier in steps[first:]], sent), now]
        system = opening.system or (dialect.system if self.template is PLAIN else None)
        turns = [Turn("system", system)] if system else []
        for text, picture, (action, earlier) in zip(texts, pictures, steps[first:], strict=False):
            turns += [Turn("user", text, picture), Turn("assistant", _said(action, earlier, dialect, question.size))]
        return [*turns, Turn("user", texts[-1], now)]

    def _pictures(self, steps: Sequence[Earlier], sent: Callable[[Size], Size]) -> list[Picture | None]:
        return [
            Picture(shot.name, shot.image, sent(shot.size)) if shot and len(steps) - at <= self.images else None
            for at, shot in enumerate(earlier.screen for earlier in steps)
        ]


def in_words(action: Action, label: str | None, size: Size) -> str:
    """Such as 'Tap "Wi-Fi"', 'Swipe up' or 'Press Back'."""
    verb = {
        "click": "tap",
        "system_button": "press",
        "key": "press",
        "terminate": "end with",
        "ask_user": "ask the user",
    }
    detail = action.button or action.status or action.direction or (action.text and f'"{action.text}"')
    if action.tap:
        across, down = (100 * at // side for at, side in zip(action.tap, size, strict=True))
        detail = f'"{label:.80}"' if label else f"the point {across}% across and {down}% down"
    return " ".join(filter(None, [verb.get(action.kind, action.kind).replace("_", " ").capitalize(), detail]))


def _said(action: Action, earlier: Earlier, dialect: Dialect, size: Size) -> str:
    """The agent's own answer where it is known. Otherwise the action as the dialect writes it."""
    thought = inert(in_words(action, earlier.label, size))
    return earlier.text or dialect.render_answer(
        thought, replace(action, text=action.text and inert(action.text)), size
    )


def _text_part(text: str) -> list[dict[str, object]]:
    return [{"type": "text", "text": text.strip()}] if text.strip() else []
