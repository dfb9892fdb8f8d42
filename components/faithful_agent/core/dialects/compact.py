"""The compact dialect: few tokens, for small models. An answer is a thought, then one action on a line of its own.

Taps are written on a 100 by 100 grid over the screen.
"""

import json
import re
from collections.abc import Sequence

from faithful_agent.core.actions import ASK_USER, DIRECTIONS, RECENTS, WAIT, Action, ParsedAnswer, swipe
from faithful_agent.core.captions import GRID, centre_of, cite, place_of
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.plugins import register
from faithful_agent.core.steps import Element
from faithful_agent.core.text import one_line

# Checkpoints have learnt this list. The other actions are written and read all the same.
_OFFER = ("tap X Y", "hold X Y", "swipe", "type", "open", "answer", "back home menu enter wait done fail")
_POINTED = {"tap": "click", "hold": "long_press", "double": "double_tap", "drag": "drag"}
_TEXTS = {"type": "type", "open": "open", "answer": "answer", "key": "key", "ask": "ask_user"}
_VERBS = {kind: verb for verb, kind in (_POINTED | _TEXTS).items()}
_BARE = {
    **{button.lower(): Action("system_button", button=button) for button in ("Back", "Home", "Menu", "Enter")},
    "wait": WAIT,
    "done": Action("terminate", status="success"),
    "fail": Action("terminate", status="failure"),
    "recents": RECENTS,
    "ask": ASK_USER,
}
_WITH_CELLS = re.compile(r"(?:tap|hold|double)(?: [0-9]{1,2}){2}|drag(?: [0-9]{1,2}){4}")

_DESCRIPTION = {
    "prompt": "The image, then lines: 'Actions:' with those on offer, 'Goal:', and if given 'Did:' and 'Now:'.",
    "history": "After 'Did: ', the latest actions, oldest first, written as in an answer and joined by '; '.",
    "answer": "A thought on one line, then one action. Texts are JSON strings; a swipe names the finger's way.",
    "unlisted": "Not on offer, but data may teach them: double X Y, drag X Y X Y, key, ask, recents.",
    "coordinates": f"x then y, two digits each: a cell of a {GRID} by {GRID} grid over the screen. Tap its centre.",
}


def render_prompt(goal: str, history: Sequence[Action], size: Size, instruction: str | None, can_open: bool) -> str:
    offer = [verb for verb in _OFFER if can_open or verb != "open"]
    lines = [f"Actions: {' '.join(offer)}", f"Goal: {one_line(goal)}"]
    if history:
        lines.append("Did: " + "; ".join(render_action(action, size) for action in history))
    if instruction:
        lines.append(f"Now: {one_line(instruction)}")
    return "\n".join(lines)


def render_screen_text(lines: Sequence[Element], size: Size) -> str:
    """A label comes before its place, as it does in an answer, so that a model can learn to copy what follows it."""
    placed = (f"{json.dumps(line.text, ensure_ascii=False)} {place_of(line.box.centre, size)}" for line in lines)
    return "\n".join(["Screen:", *placed])


def render_elements(entries: Sequence[Element], size: Size) -> str:
    """A line starts with a space, so that a label has the same tokens as in a goal and in a thought."""
    return "\n".join(["Screen:", *(f" {cite(entry, size)}" for entry in entries)])


def render_answer(thought: str, action: Action, size: Size) -> str:
    return f"{one_line(thought)}\n{render_action(action, size)}"


def render_action(action: Action, size: Size) -> str:
    if action.kind == "swipe":
        return f"swipe {action.direction}"
    if points := [point for point in (action.coordinate, action.coordinate2) if point]:
        return " ".join([_VERBS[action.kind], *(place_of(point, size) for point in points)])
    if action.text is not None:
        return f"{_VERBS[action.kind]} {json.dumps(action.text, ensure_ascii=False)}"
    return next(word for word, bare in _BARE.items() if bare.name == action.name)


def parse_answer(text: str, size: Size) -> ParsedAnswer:
    thought, _, last_line = text.strip().rpartition("\n")
    action = _parse_action(last_line.strip(), size)
    return ParsedAnswer(text, (thought if action else text).strip(), action)


def _parse_action(line: str, size: Size) -> Action | None:
    verb, _, argument = line.partition(" ")
    if _WITH_CELLS.fullmatch(line):
        at = list(map(int, argument.split()))
        end = centre_of(Point(*at[2:]), size) if at[2:] else None
        return Action(_POINTED[verb], centre_of(Point(*at[:2]), size), end)
    if verb == "swipe" and argument in DIRECTIONS:
        return swipe(argument, size)
    if verb in _TEXTS and argument.startswith('"'):
        try:
            text = json.loads(argument)
            text.encode()  # a JSON escape can spell half a surrogate pair, which no file can hold
            return Action.from_json({"action": _TEXTS[verb], "text": text})
        except ValueError:
            return None
    return _BARE.get(line)


COMPACT = Dialect(
    render_prompt,
    render_answer,
    parse_answer,
    _DESCRIPTION,
    render_screen_text=render_screen_text,
    render_elements=render_elements,
)
register("dialect", "compact", render_prompt, lambda: COMPACT)
