"""The trajectories of mobilerun, which was once named droidrun.

A task's folder has `macro.json`, `trajectory.json`, and a file for each turn in `screenshots/` and `ui_states/`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from faithful_agent.core import spellings
from faithful_agent.core.actions import Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Point, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element
from faithful_agent.core.tree import PasswordField, names_a_password
from faithful_agent.data.frames import scaled
from faithful_agent.data.mobilerun_turns import Deed, Done, Event, Turn, reports_success, turns_of
from faithful_agent.data.recording import (
    Found,
    Origin,
    Record,
    RecordedStep,
    Recording,
    check_node_count,
    check_source_holds,
    failed_recording,
    file_by_file,
    read_at,
    read_json,
    register_format,
    screenshot_size,
    stroke,
    validate,
    validate_each,
)

_SECRET = "(a secret)"
_GRID = 1000
# A UI state has no flags for what can be tapped or scrolled, so the end of a class's name tells.
_CLICKABLE = ("Button", "EditText", "Switch", "CheckBox", "Spinner", "Cell", "TextField")
_FIELDS = ("EditText", "AutoCompleteTextView", "TextField", "SearchField")
_CHECKED = {"isChecked=True": True, "isChecked=False": False}
_SCROLLABLE = ("RecyclerView", "ListView", "GridView", "ScrollView", "ViewPager", "WebView")


class _Macro(Record):
    description: str
    actions: list[Done]
    macro_schema_version: str | None = None
    version: str | None = None
    timestamp: str | None = None


class _Node(Record):
    model_config = ConfigDict(alias_generator=to_camel)

    index: int | None = None
    bounds: str = ""
    text: str = ""
    class_name: str = ""
    resource_id: str = ""
    checked_state: str = ""
    children: tuple["_Node", ...] = ()


_Nodes = dict[str, tuple[_Node, Box]]  # by index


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
        yield partial(_recording, path, origin)


def _recording(path: Path, origin: Origin) -> Recording:
    name, macro = path.absolute().parent.name, _macro(path.with_name("macro.json"))
    if macro is None:
        return Recording("mobilerun", name, [], failed=True)
    with read_at(path):
        events = validate_each(Event, read_json(path))
        succeeded = reports_success(events)
    read_steps = partial(_with_steps, path, name, macro, events, succeeded, origin.limits)
    return read_steps() if succeeded else failed_recording("mobilerun", name, origin, read_steps)


def _with_steps(
    path: Path, name: str, macro: _Macro, events: list[Event], succeeded: bool, limits: Limits
) -> Recording:
    with read_at(path):
        turns = turns_of(events, macro.actions, is_version_1=macro.macro_schema_version is None)
        while not succeeded and len(turns) > 1 and not turns[-1].deeds:  # it may have ended before it took a look
            turns.pop()
        if not (path.parent / f"screenshots/{len(turns) - 1:04}.png").exists():
            raise InputError(f"it has {len(turns)} turns and fewer screenshots, so it is unclear which is whose")
    files = [path.parent / f"ui_states/{at:04}.json" for at in range(len(turns))]
    # After a state that could not be fetched, the later ones are numbered too low.
    states = [_nodes(file, limits) if files[-1].exists() else {} for file in files]
    # Without a hierarchy, `screen` is the size of the picture that the model was sent, and no unit of the taps.
    display = _display(macro) if any(states) else None
    steps: list[RecordedStep] = []
    for at, (turn, nodes) in enumerate(zip(turns, states, strict=True)):
        place, picture = f"{path}, turn {at + 1}", path.parent / f"screenshots/{at:04}.png"
        with read_at(place):
            size = screenshot_size(picture, limits)
            zoom = min(size) / min(display) if display else 1  # iOS counts in points
            scale = (size.width / _GRID, size.height / _GRID) if _is_on_grid(states, display or size) else (zoom, zoom)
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
                day=spellings.day(macro.timestamp) or spellings.day(name),
                app_is_inferred=True,
            )
            steps += _steps(turn, ending, elements, zoom, size)
    return Recording("mobilerun", name, steps if turns[-1].deeds or not succeeded else [*steps, ending])


def _macro(path: Path) -> _Macro | None:
    """It is written when the run ends, and only if something was done."""
    if not path.exists():
        return None
    with read_at(path):
        macro = validate(_Macro, read_json(path))
        if (macro.macro_schema_version, macro.version) != (None, "1.0") and macro.macro_schema_version != "2.0":
            raise InputError("only macros of version 1.0 and 2.0 are read; record this agent with Recorder")
        return macro


def _steps(
    turn: Turn, seen: RecordedStep, elements: dict[str, Element], zoom: float, size: Size
) -> Iterator[RecordedStep]:
    """Only a turn's first action was taken on its screenshot."""
    for at, deed in enumerate(turn.deeds):
        if action := _action(deed, zoom, size):
            aimed = elements.get(str(deed.call.arguments.get("index", deed.done.element_index)))
            target = aimed.box if aimed and action.tap and aimed.box.holds(action.tap) else None
            is_label = at == 0 and deed.is_certain and action.text != _SECRET
            yield replace(seen, action=action, target=target, history_only=not is_label, aimed_by_elements=bool(target))


def _action(deed: Deed, zoom: float, size: Size) -> Action | None:
    done, call = deed.done, deed.call

    def point(x: float | None, y: float | None) -> Point:
        if x is None or y is None:
            raise InputError(f"the {done.action_type} in macro.json lacks a coordinate")
        return Point(round(x * zoom), round(y * zoom))

    match done.action_type:
        case "tap":
            return Action("click", point(done.x, done.y))
        case "swipe":
            return stroke(point(done.start_x, done.start_y), point(done.end_x, done.end_y), size)
        case "input_text" | "type_secret" if call.tool == "type_secret":  # version 1.0 holds the secret itself
            return Action("type", text=_SECRET)
        case "input_text":
            if done.text is None:
                raise InputError("the input_text in macro.json lacks its text")
            return Action("type", text=done.text) if done.text.strip() else None
        case "button_press" | "key_press":
            return spellings.action({"action": "key", "text": done.button, "keycode": done.keycode}, None, size)
        case "start_app":
            name = call.arguments.get("text") if deed.is_certain else None
            return Action.from_json(
                {"action": "open", "text": name if name and isinstance(name, str) else done.package}
            )
    return Action("wait", time=done.duration)


def _nodes(path: Path, limits: Limits) -> _Nodes:
    if not path.exists():
        return {}
    with read_at(path):
        nodes = list(_with_children(validate_each(_Node, read_json(path))))
        check_node_count(len(nodes), limits)
        return {str(node.index or at): (node, _box(node.bounds)) for at, node in enumerate(nodes, 1) if node.bounds}


def _with_children(nodes: Iterable[_Node]) -> Iterator[_Node]:
    for node in nodes:
        yield node
        yield from _with_children(node.children)


def _box(bounds: str) -> Box:
    try:
        return Box(*(round(float(edge)) for edge in bounds.split(",")))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the bounds {bounds!r:.60} are not of the form left,top,right,bottom") from None


def _display(macro: _Macro) -> Size | None:
    screens = (done.screen for done in macro.actions)
    return next((Size(each.width, each.height) for each in screens if each.width and each.height), None)


def _is_on_grid(states: list[_Nodes], display: Size) -> bool:
    """With normalised coordinates, some releases save boxes on the grid. A whole screen then shows it."""
    roots = (box for nodes in states for _, box in list(nodes.values())[:1])
    return _GRID not in display and any((box.left, box.right) == (0, _GRID) for box in roots)


def _element(node: _Node, box: Box) -> Element:
    """For want of a label, `text` holds the resource id or the class's full name."""
    is_label = node.text != node.resource_id and not node.text.endswith(f".{node.class_name}")
    clickable = bool(node.checked_state) or node.class_name.endswith(_CLICKABLE)
    name = node.resource_id.rpartition("/")[2]
    is_password = node.class_name.endswith("SecureTextField") or (
        node.class_name.endswith("EditText") and names_a_password(name)
    )
    return (PasswordField if is_password else Element)(
        box,
        node.text if is_label else "",
        clickable,
        scrollable=node.class_name.endswith(_SCROLLABLE),
        editable=node.class_name.endswith(_FIELDS),
        checked=_CHECKED.get(node.checked_state),
        name=name,
    )


def _app(nodes: _Nodes) -> str | None:
    """`pre_state` has a place for the package, which mobilerun leaves null. But resource ids start with it."""
    packages = Counter(
        node.resource_id.partition(":id/")[0] for node, _ in nodes.values() if ":id/" in node.resource_id
    )
    return next((package for package, _ in packages.most_common() if package != "android"), None)


register_format("mobilerun", is_part, file_by_file(read))
