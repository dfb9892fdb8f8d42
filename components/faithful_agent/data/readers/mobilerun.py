"""mobilerun's trajectories: a folder for each task, with `macro.json`, `trajectory.json`, `screenshots/`, `ui_states/`.

No action names its screenshot. One screenshot and one UI state are saved at the start of each of the model's turns,
and a turn may give no action or several. So the events tell which of the macro's actions belong to which turn.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt
from pydantic.alias_generators import to_camel

from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element
from faithful_agent.data.frames import scaled
from faithful_agent.data.passwords import PasswordField, names_a_password
from faithful_agent.data.recording import (
    Found,
    Origin,
    Reader,
    RecordedStep,
    Recording,
    check_source_holds,
    read_json,
    register_format,
    screenshot_size,
    stroke,
    validate,
    validate_each,
)

_TURN_STARTS = ("FastAgentInputEvent", "ManagerContextEvent")
_VERDICTS = ("FastAgentEndEvent", "ManagerPlanDetailsEvent")
_RECORDED_AS = {
    **dict.fromkeys(("click", "click_at", "click_area"), "tap"),
    **dict.fromkeys(("long_press", "long_press_at", "swipe"), "swipe"),
    **dict.fromkeys(("type", "type_text"), "input_text"),
    **{"type_secret": "type_secret", "system_button": "button_press", "open_app": "start_app", "wait": "wait"},
}
_SECRET = "(a secret)"
_GRID = 1000
# A UI state has no flags for what can be tapped or scrolled, so the end of a class's name tells.
_CLICKABLE = ("Button", "EditText", "Switch", "CheckBox", "Spinner", "Cell", "TextField")
_SCROLLABLE = ("RecyclerView", "ListView", "GridView", "ScrollView", "ViewPager", "WebView")


class _Model(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Display(_Model):
    width: PositiveInt | None = None
    height: PositiveInt | None = None


class _Done(_Model):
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
    package: str | None = None
    duration: float | None = None


class _Macro(_Model):
    description: str
    actions: list[_Done]


class _Event(_Model):
    type: str
    tool_name: str = ""
    tool_args: dict[str, Any] = {}
    success: bool = False
    summary: str = ""
    thought: str = ""
    description: str = ""


class _Node(_Model):
    model_config = ConfigDict(alias_generator=to_camel)

    index: int | None = None
    bounds: str = ""
    text: str = ""
    class_name: str = ""
    resource_id: str = ""
    checked_state: str = ""


@dataclass
class _Turn:
    done: list[tuple[_Done, _Event]] = field(default_factory=list)  # each action with its tool call
    thought: str = ""
    instruction: str = ""


def is_part(path: Path) -> bool:
    """All of a trajectory's JSON is claimed, since the labels in it can pass for a step log's keys."""
    if path.name == "trajectory.json":
        return path.with_name("macro.json").exists() or path.with_name("ui_states").exists()
    if path.match("ui_states/*.json"):
        return path.parent.with_name("trajectory.json").exists()
    return path.name == "macro.json" and path.with_name("trajectory.json").exists()


def read(path: Path, origin: Origin) -> Iterator[Found]:
    check_source_holds(path.parent.parent if path.parent.name == "ui_states" else path.parent, origin)
    if path.name == "trajectory.json":
        yield partial(_recording, path, origin.limits)


def _recording(path: Path, limits: Limits) -> Recording:
    name, macro = path.absolute().parent.name, _macro(path.with_name("macro.json"))
    if macro is None:
        return Recording("mobilerun", name, [], failed=True)
    with located(path):
        events = validate_each(_Event, read_json(path))
        if [event.success for event in events if event.type in _VERDICTS][-1:] != [True]:
            return Recording("mobilerun", name, [], failed=True)
        turns = _turns(events, deque(macro.actions))
        if not (path.parent / f"screenshots/{len(turns) - 1:04}.png").exists():
            raise InputError(f"it has {len(turns)} turns and fewer screenshots, so it is unclear which is whose")
    files = [path.parent / f"ui_states/{at:04}.json" for at in range(len(turns))]
    # After a state that could not be fetched, the later ones are numbered too low.
    states = [_nodes(file, limits) if files[-1].exists() else {} for file in files]
    # Without a hierarchy, `screen` is the size of the picture that the model was sent, and no unit of the taps.
    display = _display(macro) if any(states) else None
    is_on_grid = _is_on_grid(states, display)
    steps: list[RecordedStep] = []
    for at, (turn, nodes) in enumerate(zip(turns, states, strict=True)):
        place, picture = f"{path}, turn {at + 1}", path.parent / f"screenshots/{at:04}.png"
        with located(place):
            size = screenshot_size(picture, limits)
            zoom = min(size) / min(display) if display else 1  # iOS counts in points
            scale = (size.width / _GRID, size.height / _GRID) if is_on_grid else (zoom, zoom)
            elements = {index: _element(node, scaled(box, scale)) for index, (node, box) in nodes.items()}
            ending = RecordedStep(
                place,
                macro.description,
                picture,
                Action("terminate", status="success"),
                tuple(elements.values()),
                app=_app(nodes),
                instruction=turn.instruction,
                thought=turn.thought,
                size=size,
            )
            steps += _steps(turn, ending, elements, zoom, size)
    return Recording("mobilerun", name, steps if turns[-1].done else [*steps, ending])


def _macro(path: Path) -> _Macro | None:
    """It is written when the run ends, and only if something was done."""
    if not path.exists():
        return None
    with located(path):
        content = read_json(path)
        if isinstance(content, dict) and content.get("macro_schema_version") != "2.0":
            raise InputError("only macro_schema_version 2.0 is read; record with a mobilerun that writes it")
        return validate(_Macro, content)


def _steps(
    turn: _Turn, seen: RecordedStep, elements: dict[str, Element], zoom: float, size: Size
) -> Iterator[RecordedStep]:
    """Only a turn's first action was taken on its screenshot."""
    for at, (done, call) in enumerate(turn.done):
        if action := _action(done, call, zoom, size):
            aimed = elements.get(str(call.tool_args.get("index")))
            target = aimed.box if aimed and action.tap and aimed.box.holds(action.tap) else None
            yield replace(seen, action=action, target=target, history_only=at > 0 or done.action_type == "type_secret")


def _turns(events: list[_Event], left: deque[_Done]) -> list[_Turn]:
    turns: list[_Turn] = []
    for event in events:
        if event.type in _TURN_STARTS:
            turns.append(_Turn())
        elif turns and event.type == "ToolExecutionEvent":
            for kind in _recorded_kinds(event):
                if not left or left[0].action_type != kind:
                    raise InputError(f"turn {len(turns)} calls {event.tool_name!r}, and macro.json has no {kind} there")
                turns[-1].done.append((left.popleft(), event))
        elif turns:
            turns[-1].thought = event.thought or turns[-1].thought
            turns[-1].instruction = event.description or turns[-1].instruction
    if left or not turns:
        raise InputError("macro.json has actions that no known tool call accounts for; record this agent with Recorder")
    return turns


def _recorded_kinds(call: _Event) -> list[str]:
    """What a tool call adds to the macro. Typing into an element starts with a tap, even if the typing then fails."""
    kind = _RECORDED_AS.get(call.tool_name)
    taps_first = call.tool_name in ("type", "type_secret") and call.tool_args.get("index") not in (None, -1)
    taps = ["tap"] if taps_first and (call.success or call.summary.endswith("input failed")) else []
    return [*taps, kind] if kind and call.success else taps


def _action(done: _Done, call: _Event, zoom: float, size: Size) -> Action | None:
    def point(x: float | None, y: float | None) -> Point:
        if x is None or y is None:
            raise InputError(f"the {done.action_type} in macro.json lacks a coordinate")
        return Point(round(x * zoom), round(y * zoom))

    match done.action_type:
        case "tap":
            return Action("click", point(done.x, done.y))
        case "swipe":
            return stroke(point(done.start_x, done.start_y), point(done.end_x, done.end_y), size)
        case "input_text":
            if done.text is None:
                raise InputError("the input_text in macro.json lacks its text")
            return Action("type", text=done.text) if done.text.strip() else None
        case "type_secret":
            return Action("type", text=_SECRET)
        case "button_press":
            return Action.from_json({"action": "key", "text": done.button})
        case "start_app":
            return Action.from_json({"action": "open", "text": call.tool_args.get("text") or done.package})
    return Action("wait", time=done.duration)


_Nodes = dict[str, tuple[_Node, Box]]  # by index


def _nodes(path: Path, limits: Limits) -> _Nodes:
    if not path.exists():
        return {}
    with located(path):
        nodes = validate_each(_Node, read_json(path))
        if len(nodes) > limits.hierarchy_nodes:
            raise InputError(f"the hierarchy is over the limit of {limits.hierarchy_nodes} nodes (ingest.limits)")
        return {str(node.index or at): (node, _box(node.bounds)) for at, node in enumerate(nodes, 1) if node.bounds}


def _box(bounds: str) -> Box:
    try:
        return Box(*(round(float(edge)) for edge in bounds.split(",")))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the bounds {bounds!r:.60} are not of the form left,top,right,bottom") from None


def _display(macro: _Macro) -> Size | None:
    screens = (done.screen for done in macro.actions)
    return next((Size(each.width, each.height) for each in screens if each.width and each.height), None)


def _is_on_grid(states: list[_Nodes], display: Size | None) -> bool:
    """With normalised coordinates, some releases save boxes on the grid. A whole screen then shows it."""
    roots = (box for nodes in states for _, box in list(nodes.values())[:1])
    return bool(display and _GRID not in display) and any((box.left, box.right) == (0, _GRID) for box in roots)


def _element(node: _Node, box: Box) -> Element:
    """For want of a label, `text` holds the resource id or the class's full name."""
    is_label = node.text != node.resource_id and not node.text.endswith(f".{node.class_name}")
    clickable = bool(node.checked_state) or node.class_name.endswith(_CLICKABLE)
    is_password = node.class_name.endswith("SecureTextField") or (
        node.class_name.endswith("EditText") and names_a_password(node.resource_id.rpartition("/")[2])
    )
    return (PasswordField if is_password else Element)(
        box, node.text if is_label else "", clickable, node.class_name.endswith(_SCROLLABLE)
    )


def _app(nodes: _Nodes) -> str | None:
    """`pre_state` has a place for the package, which mobilerun leaves null. But resource ids start with it."""
    packages = Counter(
        node.resource_id.partition(":id/")[0] for node, _ in nodes.values() if ":id/" in node.resource_id
    )
    return next((package for package, _ in packages.most_common() if package != "android"), None)


register_format("mobilerun", Reader(is_part, read))
