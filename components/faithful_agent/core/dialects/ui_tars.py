"""UI-TARS's syntax: a `Thought:` line, then an `Action:` line with a call such as `click(start_box='(500,160)')`.

Its phone agent has no word for some of our actions. They are written as its desktop agent writes them, or else as
`answer(content=...)` and `finished(status='failure')`, which are ours.
"""

import re
from typing import Any

from faithful_agent.core.actions import OPPOSITE, Action
from faithful_agent.core.calls import CallSyntax, write_call
from faithful_agent.core.geometry import Point
from faithful_agent.core.plugins import register
from faithful_agent.core.syntax import answer_start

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


def _find(text: str) -> re.Match[str] | None:
    start = 0 if text.startswith("Thought:") else answer_start(text)
    return _ON_ITS_LINE.search(text, start) or _ANYWHERE.search(text, start) or _ALONE.match(text, start)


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


UI_TARS = CallSyntax(
    form="Thought: {thought}\nAction: {call}",
    form_in_words=(
        "A 'Thought:' line, then an 'Action:' line with one call. A scroll names the way that the view moves."
    ),
    offer=_OFFER,
    write=_call,
    find=_find,
    read=_ours,
    closes_calls=True,
).dialect()
register("dialect", "ui_tars", _call, lambda: UI_TARS)
