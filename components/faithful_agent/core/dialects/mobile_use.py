"""Qwen's `mobile_use` dialect: a thought, the action in words, then a tool call with points on a 0-1000 grid."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.captions import caption
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.geometry import Size
from faithful_agent.core.plugins import register
from faithful_agent.core.steps import Element
from faithful_agent.core.syntax import GRID_1000, frame_in_words, on_grid, read_tool_call, regridded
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


def render_screen_text(lines: Sequence[Element], size: Size, grid: Size = GRID_1000) -> str:
    placed = (f"{_json(line.text)} {_json(on_grid(line.box.centre, size, grid))}" for line in lines)
    return "\n".join(["Text on the screen:", *placed])


def render_elements(entries: Sequence[Element], size: Size, grid: Size = GRID_1000) -> str:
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


def _parse_leniently(text: str, size: Size, grid: Size = GRID_1000) -> ParsedAnswer:
    """An answer in the very form that we ask for is read as it always is."""
    strict = parse_answer(text, size, grid)
    return strict if strict.action and text.startswith("Thought:") else read_tool_call(text, size, grid)


def in_pixels(sent: Size) -> Dialect:
    """The same with points in pixels of the image as it was sent, which is how Qwen2.5-VL writes them."""
    return replace(
        MOBILE_USE,
        render_prompt=partial(render_prompt, grid=sent),
        render_answer=partial(render_answer, grid=sent),
        parse_answer=partial(parse_answer, grid=sent),
        parse_leniently=partial(_parse_leniently, grid=sent),
        render_screen_text=partial(render_screen_text, grid=sent),
        render_elements=partial(render_elements, grid=sent),
        system=_SYSTEM.replace(frame_in_words(GRID_1000), frame_in_words(sent)),
    )


MOBILE_USE = Dialect(
    render_prompt,
    render_answer,
    parse_answer,
    _DESCRIPTION,
    _SYSTEM,
    (_OPEN, _CLOSE),
    render_screen_text,
    render_elements,
    in_pixels,
    _parse_leniently,
)
register("dialect", "mobile_use", render_prompt, lambda: MOBILE_USE)
