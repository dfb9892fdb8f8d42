"""UI-TARS's syntax: a `Thought:` line, then an `Action:` line with a call such as `click(start_box='(500,160)')`.

Its phone agent has no word for some of our actions. They are written as its desktop agent writes them, or else as
`answer(content=...)` and `finished(status='failure')`, which are ours.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from faithful_agent.core.actions import OPPOSITE, Action, ParsedAnswer
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.plugins import register
from faithful_agent.core.syntax import (
    GRID_1000,
    answer_start,
    frame_in_words,
    on_screen,
    plain_thought,
    read_arguments,
    regridded,
    system_message,
    task_message,
    without_tags,
    write_call,
)
from faithful_agent.core.text import one_line

_ON_ITS_LINE, _ANYWHERE = (re.compile(rf"{lead}(\w+)\(", re.MULTILINE) for lead in (r"^Action:\s*", r"Action:\s*"))
_ALONE = re.compile(r"\s*(\w+)\(")
_VERBS = {
    **{kind: kind for kind in ("click", "long_press", "drag", "type", "answer", "wait")},
    **{"double_tap": "left_double", "swipe": "scroll", "open": "open_app", "ask_user": "call_user"},
    **{"key": "hotkey", "terminate": "finished"},
}
_KINDS = {verb: kind for kind, verb in _VERBS.items()} | {"left_single": "click"}
_TEXT_NAMES = {"open": "app_name", "key": "key"}
_OFFER = (
    "click(start_box='(x,y)')",
    "long_press(start_box='(x,y)')",
    "scroll(start_box='(x,y)', direction='down'), where up, down, left or right is the side to see more of",
    "drag(start_box='(x,y)', end_box='(x,y)')",
    "type(content='text')",
    "open_app(app_name='name')",
    "press_back(), press_home(), press_enter(), wait(), call_user(), finished()",
)
_DESCRIPTION = {
    "prompt": "The system message; then the image, and lines as in the example.",
    "history": "After 'Earlier actions: ', the latest calls, oldest first, joined by '; '.",
    "answer": "A 'Thought:' line, then an 'Action:' line with one call. A scroll names the way that the view moves.",
    "coordinates": f"x then y, {frame_in_words(GRID_1000)}.",
}


def render_prompt(
    goal: str, history: Sequence[Action], size: Size, instruction: str | None, can_open: bool, grid: Size
) -> str:
    return task_message(goal, (_call(regridded(action, size, grid)) for action in history), instruction, can_open)


def render_answer(thought: str, action: Action, size: Size, grid: Size) -> str:
    return f"Thought: {without_tags(one_line(thought))}\nAction: {_call(regridded(action, size, grid))}"


def parse_answer(text: str, size: Size, grid: Size) -> ParsedAnswer:
    start = 0 if text.startswith("Thought:") else answer_start(text)
    if call := _ON_ITS_LINE.search(text, start) or _ANYWHERE.search(text, start) or _ALONE.match(text, start):
        try:
            action = on_screen(_ours(call[1], read_arguments(text, call.end())), grid, size)
            return ParsedAnswer(text, plain_thought(text[: call.start()]), action)
        except (ValueError, KeyError):
            pass
    return ParsedAnswer(text, text.strip(), None)


def _parse_leniently(text: str, size: Size, grid: Size) -> ParsedAnswer:
    """Its own parser closes a call that was left open."""
    closed = parse_answer(f"{text})", size, grid)
    return replace(closed, text=text) if closed.action else parse_answer(text, size, grid)


def _call(action: Action) -> str:
    def box(point: Point | None) -> str | None:
        return point and f"({point.x},{point.y})"

    if action.button:
        return f"press_{action.button.lower()}()"
    is_scroll = action.kind == "swipe" and action.direction
    arguments = {
        "start_box": box(action.coordinate),
        "end_box": None if is_scroll else box(action.coordinate2),
        "direction": OPPOSITE.get(action.direction or "") if is_scroll else None,
        _TEXT_NAMES.get(action.kind, "content"): action.text,
        "status": "failure" if action.status == "failure" else None,
    }
    return write_call(_VERBS[action.kind], arguments, "'")


def _ours(verb: str, given: dict[str, str]) -> dict[str, Any]:
    if verb.startswith("press_"):
        return {"action": "system_button", "button": verb.removeprefix("press_")}
    kind = _KINDS[verb]
    text = given.get(_TEXT_NAMES.get(kind, "content"))
    if kind == "type" and text == "\n":  # a final newline submits what was typed
        return {"action": "system_button", "button": "Enter"}
    return {
        "action": kind,
        "coordinate": given.get("start_box") or given.get("start_point") or given.get("point"),
        "coordinate2": given.get("end_box") or given.get("end_point"),
        "view": given.get("direction"),
        "text": text and text.removesuffix("\n"),
        "status": given.get("status", "success"),
    }


def _in_frame(grid: Size) -> Dialect:
    return Dialect(
        partial(render_prompt, grid=grid),
        partial(render_answer, grid=grid),
        partial(parse_answer, grid=grid),
        _DESCRIPTION,
        system_message(
            "Thought: what the screen shows, and what follows\nAction: a call", _OFFER, frame_in_words(grid)
        ),
        in_pixels=_in_frame,
        parse_leniently=partial(_parse_leniently, grid=grid),
    )


UI_TARS = _in_frame(GRID_1000)
register("dialect", "ui_tars", render_prompt, lambda: UI_TARS)
