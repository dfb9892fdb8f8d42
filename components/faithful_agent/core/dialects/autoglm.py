"""AutoGLM-Phone's syntax: a thought, then a call such as `do(action="Tap", element=[500, 160])`.

It has no word for some of our actions. `Drag`, `Answer`, `Key`, the buttons but Back and Home, and
`finish(status="failure")` are ours.
"""

import re
from typing import Any

from faithful_agent.core.actions import Action
from faithful_agent.core.calls import CallSyntax, write_call
from faithful_agent.core.plugins import register
from faithful_agent.core.syntax import answer_start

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


def _find(text: str) -> re.Match[str] | None:
    return _CALL.search(text, answer_start(text))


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


AUTOGLM = CallSyntax(
    form="<think>{thought}</think><answer>{call}</answer>",
    form_in_words="A thought in <think> tags, then one call in <answer> tags.",
    offer=_OFFER,
    write=_call,
    find=_find,
    read=_ours,
    markers=("<think>", "</think>", "<answer>", "</answer>"),
).dialect()
register("dialect", "autoglm", _call, lambda: AUTOGLM)
