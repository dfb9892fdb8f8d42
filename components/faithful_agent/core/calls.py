"""Dialects whose actions are written like Python calls, such as `type(content='Ada')`. Nothing is evaluated.

Their makers' prompts are not ours to ship, so the wording here is our own. Checkpoints learn it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.geometry import Size
from faithful_agent.core.syntax import GRID_1000, frame_in_words, on_screen, plain_thought, regridded, without_tags
from faithful_agent.core.text import one_line

# Models seldom escape a quotation mark, so a string ends only at one before the next argument or the closing bracket.
_ARGUMENT = re.compile(
    r"""\s*(?P<name>\w+)\s*=\s*(?:(?P<quote>['"])(?P<text>(?:\\.|[^\\])*?)(?P=quote)|(?P<bare>\[[^\]]*\]|[\w.-]+))"""
    r"\s*(?:,(?=\s*\w+\s*=)|(?P<last>,?\s*\)))",
    re.DOTALL,
)
_NO_ARGUMENTS = re.compile(r"\s*\)")
_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "n": "\n", "r": "\r", "t": "\t"}
_BACKSLASHED = re.compile(r"\\(u00[0-9a-f]{2}|.)")  # ShareGPT rows write the bracket of a placeholder by its number


@dataclass(frozen=True)
class CallSyntax:
    """What tells one such dialect from another."""

    form: str  # of an answer, with the fields `thought` and `call`
    form_in_words: str
    offer: Sequence[str]  # the calls, as the system message lists them
    write: Callable[[Action], str]
    find: Callable[[str], re.Match[str] | None]  # up to the call's opening bracket; its name is the first group
    read: Callable[[str, dict[str, str]], dict[str, Any]]  # from that name and the arguments to a step log's action
    markers: tuple[str, ...] = ()
    closes_calls: bool = False  # whether its makers' parser forgives a missing last bracket

    def dialect(self, grid: Size = GRID_1000) -> Dialect:
        system = [
            "You operate a phone for a user, one action at a time. Answer in this form and no other:",
            self.form.format(thought="what the screen shows, and what follows", call="a call"),
            *("", "The call is one of these:", *self.offer),
            *("", f"Points are x then y, {frame_in_words(grid)}."),
        ]
        description = {
            "prompt": "The system message; then the image, and lines as in the example.",
            "history": "After 'Earlier actions: ', the latest calls, oldest first, joined by '; '.",
            "answer": self.form_in_words,
            "coordinates": f"x then y, {frame_in_words(GRID_1000)}.",
        }
        return Dialect(
            partial(self._prompt, grid),
            partial(self._answer, grid),
            partial(self._parse, grid),
            description,
            "\n".join(system),
            markers=self.markers,
            in_pixels=self.dialect,
            parse_leniently=partial(self._parse_closed, grid) if self.closes_calls else None,
        )

    def _prompt(
        self, grid: Size, goal: str, history: Sequence[Action], size: Size, instruction: str | None, can_open: bool
    ) -> str:
        calls = (self.write(regridded(action, size, grid)) for action in history)
        lines = [f"Task: {one_line(goal)}", f"Earlier actions: {'; '.join(calls) or 'none'}"]
        if instruction:
            lines.append(f"This step: {one_line(instruction)}")
        if not can_open:
            lines.append("Apps cannot be opened by name.")
        return "\n".join(lines)

    def _answer(self, grid: Size, thought: str, action: Action, size: Size) -> str:
        return self.form.format(thought=without_tags(one_line(thought)), call=self.write(regridded(action, size, grid)))

    def _parse(self, grid: Size, text: str, size: Size) -> ParsedAnswer:
        if call := self.find(text):
            try:
                action = on_screen(self.read(call[1], _read_arguments(text, call.end())), grid, size)
                return ParsedAnswer(text, plain_thought(text[: call.start()]), action)
            except (ValueError, KeyError):
                pass
        return ParsedAnswer(text, text.strip(), None)

    def _parse_closed(self, grid: Size, text: str, size: Size) -> ParsedAnswer:
        closed = self._parse(grid, f"{text})", size)
        return replace(closed, text=text) if closed.action else self._parse(grid, text, size)


def _read_arguments(text: str, start: int) -> dict[str, str]:
    """The keyword arguments that begin at `start`, after a call's opening bracket. Raises ValueError."""
    arguments: dict[str, str] = {}
    if _NO_ARGUMENTS.match(text, start):
        return arguments
    while found := _ARGUMENT.match(text, start):
        unescaped = _BACKSLASHED.sub(_unescaped, found["text"] or "")
        arguments[found["name"]], start = found["bare"] or unescaped, found.end()
        if found["last"]:
            return arguments
    raise ValueError("the call does not end")


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if escape[1][1:] else _ESCAPES.get(escape[1], escape[0])


def write_call(name: str, arguments: Mapping[str, object], quote: str) -> str:
    escaped = str.maketrans({_ESCAPES[sign]: f"\\{sign}" for sign in ("\\", quote, "n", "r", "t")})
    written = (
        f"{key}={quote}{value.translate(escaped)}{quote}" if isinstance(value, str) else f"{key}={value}"
        for key, value in arguments.items()
        if value is not None
    )
    return f"{name}({', '.join(written)})"
