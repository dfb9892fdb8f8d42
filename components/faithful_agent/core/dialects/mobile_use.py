"""Qwen's `mobile_use` dialect: a thought, the action in words, then a tool call with points on a 0-1000 grid."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.captions import caption
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.geometry import Size
from faithful_agent.core.plugins import register
from faithful_agent.core.steps import Element
from faithful_agent.core.syntax import (
    GRID_1000,
    answer_start,
    frame_in_words,
    on_grid,
    on_screen,
    plain_thought,
    regridded,
)
from faithful_agent.core.text import one_line

_GRID = 1000
_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_TAG = re.compile(r"<(?=/?tool_call>)")
_POINT = {"type": "array", "items": {"type": "integer"}}
_TOOL = {
    "name": "mobile_use",
    "description": f"Act on the phone. Points are x then y, each from 0 to {_GRID} across the screenshot.",
    "parameters": {
        "type": "object",
        "properties": {
            "action": {
                "type": "string",
                "enum": "click long_press swipe type open answer system_button wait terminate".split(),  # noqa: SIM905
            },
            "coordinate": {**_POINT, "description": "For click and long_press; for swipe, where the finger starts."},
            "coordinate2": {**_POINT, "description": "For swipe: where the finger ends."},
            "text": {"type": "string", "description": "For type and answer; for open, the app's name."},
            "time": {"type": "number", "description": "Seconds, for long_press and wait."},
            "button": {
                "type": "string",
                "enum": ["Back", "Home", "Menu", "Enter"],
                "description": "For system_button.",
            },
            "status": {"type": "string", "enum": ["success", "failure"], "description": "For terminate."},
        },
        "required": ["action"],
    },
}
_SYSTEM = f"""You operate a phone for a user, one action at a time.

# Tools

<tools>
{json.dumps({"type": "function", "function": _TOOL})}
</tools>

Answer in this form and no other:
Thought: what the screen shows, and what follows from it
Action: the action in a few words
{_OPEN}
{{"name": "mobile_use", "arguments": {{"action": ...}}}}
{_CLOSE}"""
_DESCRIPTION = {
    "prompt": "The system message; then the image, and lines as in the example.",
    "history": "After 'Earlier actions: ', the arguments of the latest tool calls, oldest first, joined by '; '.",
    "answer": "A 'Thought:' line, an 'Action:' line, then one mobile_use tool call, which alone counts.",
    "unlisted": "The tool does not offer these, but data may teach them: double_tap, drag, key, ask_user, Recents.",
    "coordinates": f"x then y, each from 0 to {_GRID} across the screenshot.",
}

# A `mobile_use` tool call as Qwen3-VL, Qwen3.5, GUI-Owl and MAI-UI write it, and as their own runners forgive it.
_UNTAGGED = re.compile(r'\{\s*"name":\s*"mobile_use"')  # all that GUI-Owl 1.0's runner looks for
_FUNCTION = re.compile(r"<function=(\w+)>")
_PARAMETER = re.compile(r"(\w+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*"?)|,(?=\s*[}\]])', re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_KINDS = {
    "tap": "click",
    "open_app": "open",
    "double_click": "double_tap",
    "scroll": "swipe",
    **dict.fromkeys(("interact", "call_user", "calluser"), "ask_user"),
}
_NAMES = {"start_coordinate": "coordinate", "end_coordinate": "coordinate2"}


def render_prompt(
    goal: str, history: Sequence[Action], size: Size, instruction: str | None, can_open: bool, grid: Size = GRID_1000
) -> str:
    earlier = "; ".join(_json(regridded(action, size, grid).to_json()) for action in history)
    lines = [f"The user query: {_words(goal)}", f"Earlier actions: {earlier or 'none'}"]
    if instruction:
        lines.append(f"This step: {_words(instruction)}")
    if not can_open:
        lines.append("The action open is not available.")
    return "\n".join(lines)


def _render_screen_text(lines: Sequence[Element], size: Size, grid: Size) -> str:
    placed = (f"{_json(line.text)} {_json(on_grid(line.box.centre, size, grid))}" for line in lines)
    return "\n".join(["Text on the screen:", *placed])


def _render_elements(entries: Sequence[Element], size: Size, grid: Size) -> str:
    placed = (f"{_words(caption(entry))} {_json(on_grid(entry.box.centre, size, grid))}" for entry in entries)
    return "\n".join(["Elements on the screen:", *(f"- {line}" for line in placed)])


def render_answer(thought: str, action: Action, size: Size, grid: Size = GRID_1000) -> str:
    call = _json({"name": "mobile_use", "arguments": regridded(action, size, grid).to_json()})
    return f"Thought: {_words(thought)}\nAction: {_words(_in_words(action))}\n{_OPEN}\n{call}\n{_CLOSE}"


def parse_answer(text: str, size: Size, grid: Size = GRID_1000) -> ParsedAnswer:
    """An answer with several calls has no action: one action is asked for, and hedging must not pay."""
    before, _, call = text.strip().partition(_OPEN)
    action = _parse_call(call.removesuffix(_CLOSE), size, grid) if call.endswith(_CLOSE) else None
    thought = re.split(r"^Action:", before, maxsplit=1, flags=re.MULTILINE)[0].removeprefix("Thought:")
    return ParsedAnswer(text, (thought if action else text).strip(), action)


def _parse_call(text: str, size: Size, grid: Size) -> Action | None:
    try:
        call = json.loads(text)
        action = Action.from_json(call["arguments"])
        action.check_fits(Size(grid.width + 1, grid.height + 1))
        (action.text or "").encode()  # a JSON escape can spell half a surrogate pair, which no file can hold
        if call["name"] != "mobile_use":
            return None
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        return None
    return regridded(action, grid, size)


def _in_words(action: Action) -> str:
    verb = {"click": "tap", "system_button": "press", "terminate": "end with"}.get(action.kind, action.kind)
    detail = action.button or action.status or action.direction or (action.text and f'"{action.text}"')
    return " ".join(filter(None, [verb.replace("_", " ").capitalize(), detail])) + "."


def _words(text: str) -> str:
    """A user's text on one line, where it cannot pass for a tool call."""
    return _TAG.sub("&lt;", one_line(text))


def _json(value: object) -> str:
    return _TAG.sub(r"\\u003c", json.dumps(value, ensure_ascii=False))


def _parse_leniently(text: str, size: Size, grid: Size) -> ParsedAnswer:
    """An answer in the very form that we ask for is read as it always is."""
    strict = parse_answer(text, size, grid)
    return strict if strict.action and text.startswith("Thought:") else _read_tool_call(text, size, grid)


def _read_tool_call(text: str, size: Size, grid: Size) -> ParsedAnswer:
    """The first call counts, whatever follows it, since that is the one which a phone would get."""
    start = text.find(_OPEN, answer_start(text))
    if start < 0 and (untagged := _UNTAGGED.search(text, answer_start(text))):
        start = untagged.start()
    if start >= 0:
        try:
            name, arguments = _call(text[start:].removeprefix(_OPEN).lstrip().removeprefix('"'))
            if name == "mobile_use":
                return ParsedAnswer(text, plain_thought(text[:start]), on_screen(_ours(arguments), grid, size))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
    return ParsedAnswer(text, text.strip(), None)


def _call(body: str) -> tuple[str, dict[str, Any]]:
    if function := _FUNCTION.match(body):  # Qwen3.5's form
        parameters = map(_PARAMETER.match, body.partition("</function>")[0].split("<parameter=")[1:])
        given = {found[1]: found[2] for found in parameters if found}
        return function[1], given | ({"time": float(given["time"])} if "time" in given else {})
    call, _ = json.JSONDecoder(strict=False).raw_decode(_STRING_OR_LAST_COMMA.sub(_mended, body))
    arguments = call["arguments"]
    return call["name"], json.loads(arguments) if isinstance(arguments, str) else arguments


def _mended(found: re.Match[str]) -> str:
    """JSON allows no comma before a bracket, and no `\\'`, which MAI-UI is told to write."""
    return _ESCAPE.sub(lambda escape: "'" if escape[0] == "\\'" else escape[0], found[1] or "")


def _ours(arguments: dict[str, Any]) -> dict[str, Any]:
    ours = {_NAMES.get(name, name): value for name, value in arguments.items()}
    kind = ours["action"].strip().lower()
    if kind == "swipe":  # MAI-UI's. Whose direction a `scroll` would name is not known
        ours["finger"] = ours.get("direction")
    status = ours.get("status", "success")
    ours["status"] = "failure" if status == "fail" else status
    return ours | {"action": _KINDS.get(kind, kind)}


def in_pixels(sent: Size) -> Dialect:
    """The dialect with its points on that grid. Qwen2.5-VL writes them in pixels of the image as it was sent."""
    return Dialect(
        render_prompt=partial(render_prompt, grid=sent),
        render_answer=partial(render_answer, grid=sent),
        parse_answer=partial(parse_answer, grid=sent),
        description=_DESCRIPTION,
        system=_SYSTEM.replace(frame_in_words(GRID_1000), frame_in_words(sent)),
        markers=(_OPEN, _CLOSE),
        render_screen_text=partial(_render_screen_text, grid=sent),
        render_elements=partial(_render_elements, grid=sent),
        in_pixels=in_pixels,
        parse_leniently=partial(_parse_leniently, grid=sent),
    )


MOBILE_USE = in_pixels(GRID_1000)
register("dialect", "mobile_use", render_prompt, lambda: MOBILE_USE)
