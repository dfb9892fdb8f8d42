"""AutoGLM-Phone's syntax: a thought, then a call such as `do(action="Tap", element=[500, 160])`.

It has no word for some of our actions. `Drag`, `Answer`, `Key`, the buttons but Back and Home, and
`finish(status="failure")` are ours.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.geometry import Size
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

_CALL = re.compile(r"(?<![A-Za-z_])(do|finish)\((?=\s*(?:\w+\s*=|\)))")
_VERBS = {
    **{"click": "Tap", "long_press": "Long Press", "double_tap": "Double Tap", "swipe": "Swipe", "drag": "Drag"},
    **{"type": "Type", "open": "Launch", "answer": "Answer", "ask_user": "Take_over", "key": "Key", "wait": "Wait"},
}
# Note and Call_API leave the phone as it is.
_KINDS = {verb: kind for kind, verb in _VERBS.items()} | {
    **{"Type_Name": "type", "Interact": "ask_user"},
    **{"Note": "wait", "Call_API": "wait"},
}
_TEXT_NAMES = {"open": "app", "ask_user": "message"}
_OFFER = (
    'do(action="Tap", element=[x, y]), and the same with "Long Press" or "Double Tap"',
    'do(action="Swipe", start=[x, y], end=[x, y])',
    'do(action="Type", text="text")',
    'do(action="Launch", app="name")',
    'do(action="Back"), do(action="Home"), do(action="Wait")',
    'do(action="Take_over", message="what you need of the user")',
    'finish(message="text")',
)
_DESCRIPTION = {
    "prompt": "The system message; then the image, and lines as in the example.",
    "history": "After 'Earlier actions: ', the latest calls, oldest first, joined by '; '.",
    "answer": "A thought in <think> tags, then one call in <answer> tags.",
    "coordinates": f"x then y, {frame_in_words(GRID_1000)}.",
}


def render_prompt(
    goal: str, history: Sequence[Action], size: Size, instruction: str | None, can_open: bool, grid: Size
) -> str:
    return task_message(goal, (_call(regridded(action, size, grid)) for action in history), instruction, can_open)


def render_answer(thought: str, action: Action, size: Size, grid: Size) -> str:
    return f"<think>{without_tags(one_line(thought))}</think><answer>{_call(regridded(action, size, grid))}</answer>"


def parse_answer(text: str, size: Size, grid: Size) -> ParsedAnswer:
    if call := _CALL.search(text, answer_start(text)):
        try:
            action = on_screen(_ours(call[1], read_arguments(text, call.end())), grid, size)
            return ParsedAnswer(text, plain_thought(text[: call.start()]), action)
        except (ValueError, KeyError):
            pass
    return ParsedAnswer(text, text.strip(), None)


def _call(action: Action) -> str:
    if action.status:
        return write_call("finish", {"message": "", "status": "failure" if action.abstains else None}, '"')
    arguments = {
        "action": action.button or _VERBS[action.kind],
        "element" if action.tap else "start": action.coordinate and list(action.coordinate),
        "end": action.coordinate2 and list(action.coordinate2),
        _TEXT_NAMES.get(action.kind, "text"): action.text,
    }
    return write_call("do", arguments, '"')


def _ours(function: str, given: dict[str, str]) -> dict[str, Any]:
    if function == "finish":
        return {"action": "terminate", "status": given.get("status", "success")}
    kind = _KINDS.get(given["action"], "system_button")
    return {
        "action": kind,
        "button": given["action"],
        "coordinate": given.get("element") or given.get("start"),
        "coordinate2": given.get("end"),
        "text": given.get(_TEXT_NAMES.get(kind, "text")),
    }


def _in_frame(grid: Size) -> Dialect:
    form = "<think>what the screen shows, and what follows</think><answer>a call</answer>"
    return Dialect(
        partial(render_prompt, grid=grid),
        partial(render_answer, grid=grid),
        partial(parse_answer, grid=grid),
        _DESCRIPTION,
        system_message(form, _OFFER, frame_in_words(grid)),
        markers=("<think>", "</think>", "<answer>", "</answer>"),
        in_pixels=_in_frame,
    )


AUTOGLM = _in_frame(GRID_1000)
register("dialect", "autoglm", render_prompt, lambda: AUTOGLM)
