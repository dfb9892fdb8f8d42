"""Which actions of a mobilerun macro belong to which of the model's turns.

No action names its screenshot. One is saved at the start of each turn, and a turn may give no action or several. So the
tool calls in the run's events are lined up with the macro's actions.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, PositiveInt

from faithful_agent.core.errors import InputError
from faithful_agent.data.recording import Record

_TURN_STARTS = ("FastAgentInputEvent", "ManagerContextEvent", "CodeActInputEvent")
_VERDICTS = ("FastAgentEndEvent", "ManagerPlanDetailsEvent", "CodeActEndEvent")
_RECORDED_AS = {
    **dict.fromkeys(("click", "click_at", "click_area"), "tap"),
    **dict.fromkeys(("long_press", "long_press_at", "swipe"), "swipe"),
    **dict.fromkeys(("type", "type_text"), "input_text"),
    **{"type_secret": "type_secret", "system_button": "button_press", "open_app": "start_app", "wait": "wait"},
}
_IN_VERSION_1 = {"type_secret": ("input_text",), "button_press": ("key_press", "button_press")}
_PARAMETERS = {  # in the order in which code gives them
    **dict.fromkeys(("click", "long_press"), ("index",)),
    **dict.fromkeys(("type", "type_secret"), ("text", "index")),
    "open_app": ("text",),
}


class _Display(Record):
    width: PositiveInt | None = None
    height: PositiveInt | None = None


class Done(Record):
    """An action of the macro."""

    action_type: str
    screen: _Display = _Display()
    x: float | None = None
    y: float | None = None
    start_x: float | None = None
    start_y: float | None = None
    end_x: float | None = None
    end_y: float | None = None
    text: str | None = None
    button: str | None = None
    keycode: int | None = None
    package: str | None = None
    duration: float | None = None
    element_index: int | None = None


class Event(Record):
    type: str
    tool_name: str = ""
    tool_args: dict[str, Any] = Field(default={})
    success: bool = False
    summary: str = ""
    thought: str = ""
    description: str = ""
    action: Any = None  # this and the rest tell the calls of droidrun 0.4, which has no event for a tool
    code: str = ""
    output: str = ""


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    succeeded: bool = True
    summary: str = ""


@dataclass(frozen=True)
class Deed:
    done: Done
    call: Call
    is_certain: bool  # otherwise it may be another turn's


@dataclass
class Turn:
    calls: list[Call] = field(default_factory=list)
    deeds: list[Deed] = field(default_factory=list)
    thought: str = ""
    instruction: str = ""


def reports_success(events: Sequence[Event]) -> bool:
    if events and not any(event.type in _TURN_STARTS for event in events):
        raise InputError("it holds no turn of droidrun 0.4 or later; record this agent with Recorder")
    return [event.success for event in events if event.type in _VERDICTS][-1:] == [True]


def turns_of(events: Sequence[Event], macro: Sequence[Done], is_version_1: bool) -> list[Turn]:
    """In version 1.0 a call can fail in silence, so the macro may lack any of the actions that the calls promise."""
    turns = _turns(events)
    promised = [(at, call, kind) for at, turn in enumerate(turns) for call in turn.calls for kind in _kinds(call)]

    def fits(promise: int, done: Done) -> bool:
        _, call, kind = promised[promise]
        index = call.arguments.get("index")
        if done.element_index is not None and isinstance(index, int) and index != done.element_index:
            return False
        return done.action_type in (_IN_VERSION_1.get(kind, (kind,)) if is_version_1 else (kind,))

    def lined_up(promises: Iterator[int], actions: Sequence[Done]) -> list[int]:
        found = [next((each for each in promises if fits(each, done)), -1) for done in actions]
        if -1 in found or not turns:
            raise InputError(
                "macro.json has actions that no known tool call accounts for; record this agent with Recorder"
            )
        return found

    for promise, (at, call, kind) in enumerate(() if is_version_1 else promised):
        if promise >= len(macro) or not fits(promise, macro[promise]):
            raise InputError(f"turn {at + 1} calls {call.tool!r}, and macro.json has no {kind} there")
    earliest = lined_up(iter(range(len(promised))), macro)
    latest = lined_up(reversed(range(len(promised))), macro[::-1])[::-1]
    for done, first, last in zip(macro, earliest, latest, strict=True):
        at, call, _ = promised[last]
        turns[at].deeds.append(Deed(done, call, is_certain=promised[first][0] == at))
    return turns


def _turns(events: Sequence[Event]) -> list[Turn]:
    has_tool_events = any(event.type == "ToolExecutionEvent" for event in events)
    turns: list[Turn] = []
    for event in events:
        if event.type in _TURN_STARTS:
            turns.append(Turn())
        if not turns:
            continue
        turn = turns[-1]
        turn.thought, turn.instruction = event.thought or turn.thought, event.description or turn.instruction
        if event.type == "ToolExecutionEvent":
            turn.calls.append(Call(event.tool_name, event.tool_args, event.success, event.summary))
        elif has_tool_events:
            continue
        elif event.type == "ExecutorActionResultEvent" and isinstance(event.action, dict):
            turn.calls.append(Call(str(event.action.get("action")), event.action, event.success))
        elif event.type == "CodeActCodeEvent":
            turn.calls += _calls_in(event.code)
        elif event.type == "CodeActOutputEvent" and len(turn.calls) == 1 and "\nTraceback (" in event.output:
            turn.calls = [] if event.output.startswith("Error") else turn.calls
    return turns


def _calls_in(code: str) -> list[Call]:
    """The code is read and never run. Code that does not parse was not run by droidrun either."""
    try:
        nodes = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    calls = []
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        if isinstance(node.func, ast.Name) and (tool := node.func.id) in _RECORDED_AS:
            given = dict(zip(_PARAMETERS.get(tool, ()), node.args, strict=False))
            given |= {each.arg: each.value for each in node.keywords if each.arg}
            calls.append(Call(tool, {name: _literal(value) for name, value in given.items()}))
    return calls


def _literal(node: ast.expr) -> object:
    """`...` stands for a value that is computed."""
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return ...


def _kinds(call: Call) -> list[str]:
    """What a call adds to the macro. Typing into an element starts with a tap, even if the typing then fails."""
    kind = _RECORDED_AS.get(call.tool)
    taps_first = call.tool in ("type", "type_secret") and call.arguments.get("index") not in (None, -1)
    taps = ["tap"] if taps_first and (call.succeeded or call.summary.endswith("input failed")) else []
    return [*taps, kind] if kind and call.succeeded else taps
