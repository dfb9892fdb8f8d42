"""AndroidControl: TFRecord shards of one episode a record, beside splits.json and test_subsplits.json."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

from google.protobuf.message import DecodeError

from faithful_agent.core.actions import BACK, HOME, OPPOSITE, WAIT, Action, swipe
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element, Split
from faithful_agent.core.store.text import parse_json
from faithful_agent.data import tfrecord
from faithful_agent.data.hierarchy import Hierarchy, android_element
from faithful_agent.data.listing import is_named_as_shard
from faithful_agent.data.recording import (
    Found,
    Origin,
    RecordedStep,
    Recording,
    check_node_count,
    file_by_file,
    read_at,
    read_json,
    register_format,
)
from faithful_agent.data.tfrecord import Example, Forest

_APP_WINDOW, _KEYBOARD_WINDOW, _SYSTEM_WINDOW = 1, 2, 3
_TEXTS = {
    "content-desc": "description",
    "class": "class_name",
    "resource-id": "resource_id",
    "text": "text",
    "hint": "hint",
}
_FLAGS = ("checkable", "checked", "clickable", "editable", "focused", "password", "scrollable", "selected")


def is_shard(path: Path) -> bool:
    """By name too, so that a shard with a damaged start is reported and not passed over."""
    return is_named_as_shard(path) or tfrecord.is_tfrecord(path)


def read(path: Path, origin: Origin) -> Iterator[Found]:
    splits, subsplits = _id_lists(path.with_name("splits.json")), _id_lists(path.with_name("test_subsplits.json"))
    if unknown := splits.keys() - set(get_args(Split)):
        raise InputError(
            f"{path.with_name('splits.json')}: unknown split {min(unknown)!r}; use train, validation, test"
        )
    for place, payload in tfrecord.records(path, origin.limits.record_mib):
        try:
            with _understood(place):
                episode = str(_features(payload)["episode_id"][0])
        except InputError as error:
            yield error
        else:
            split = next((cast(Split, name) for name, ids in splits.items() if episode in ids), None)
            tags = tuple(sorted(name for name, ids in subsplits.items() if episode in ids))
            empty = Recording("android_control", episode, [], split, tags)
            yield partial(_filled, empty, payload, place, origin.limits)


@contextmanager
def _understood(place: str) -> Iterator[None]:
    with read_at(place):
        try:
            yield
        except (DecodeError, KeyError, IndexError, TypeError, UnicodeDecodeError) as error:
            raise InputError(f"not an AndroidControl episode ({type(error).__name__}: {error})") from None


def _id_lists(path: Path) -> dict[str, set[str]]:
    if not path.exists():
        return {}
    with read_at(path):
        lists = read_json(path)
        if not isinstance(lists, dict) or not all(isinstance(ids, list) for ids in lists.values()):
            raise InputError("expected an object of lists of episode ids")
    return {name: set(map(str, ids)) for name, ids in lists.items()}


def _features(payload: bytes) -> dict[str, Any]:
    return {
        entry.key.decode(): entry.value.bytes_list.value or entry.value.int64_list.value
        for entry in Example.FromString(payload).features.feature
    }


def _filled(recording: Recording, payload: bytes, place: str, limits: Limits) -> Recording:
    with _understood(place):
        return replace(recording, steps=_steps(_features(payload), place, limits))


def _steps(features: dict[str, Any], place: str, limits: Limits) -> list[RecordedStep]:
    steps = []
    for index, action in enumerate(features["actions"]):
        size = Size(features["screenshot_widths"][index], features["screenshot_heights"][index])
        with read_at(f"step {index}"):
            screen = _screen(features["accessibility_trees"][index], limits)
            steps.append(
                RecordedStep(
                    place=f"{place}, step {index}",
                    goal=_text(features["goal"][0]),
                    screenshot=features["screenshots"][index],
                    action=_action(parse_json(action), size),
                    elements=screen.elements,
                    app=screen.app,
                    app_is_inferred=True,
                    secret=screen.secret,
                    size=size,
                    instruction=_text(features["step_instructions"][index]),
                )
            )
    return steps


def _action(given: dict[str, Any], size: Size) -> Action:
    match given["action_type"]:
        case "click" | "long_press" as kind:
            return Action.from_json({"action": kind, "coordinate": [given["x"], given["y"]]})
        case "scroll":  # it names the way that the view moves
            return swipe(OPPOSITE[given["direction"]], size)
        case "input_text":
            return Action.from_json({"action": "type", "text": given["text"]})
        case "open_app":
            return Action.from_json({"action": "open", "text": given["app_name"]})
        case "wait":
            return WAIT
        case "navigate_back":
            return BACK
        case "navigate_home":
            return HOME
    raise InputError(f"unknown action_type {given['action_type']!r}")


def _screen(forest: bytes, limits: Limits) -> Hierarchy:
    """The visible elements of the app and keyboard windows, and the package of the top app."""
    windows = sorted(Forest.FromString(forest).windows, key=lambda window: window.layer)
    check_node_count(sum(len(window.tree.nodes) for window in windows), limits)
    elements: list[Element] = []
    package = None
    for window in windows:
        if window.type == _SYSTEM_WINDOW:
            continue
        if window.type in (_APP_WINDOW, _KEYBOARD_WINDOW):
            elements = [element for element in elements if not element.box.mostly_in(_box(window.bounds))]
        if window.type == _APP_WINDOW and window.tree.nodes:
            package = _text(window.tree.nodes[0].package)
        elements += [_element(node) for node in window.tree.nodes if node.visible]
    secret = any(node.password and node.focused for window in windows for node in window.tree.nodes)
    return Hierarchy(tuple(elements), package, secret=secret or None)


def _element(node: Any) -> Element:
    texts = {name: _text(getattr(node, field)) for name, field in _TEXTS.items()}
    return android_element(_box(node.bounds), texts | {flag: getattr(node, flag) for flag in _FLAGS})


def _box(bounds: Any) -> Box:
    return Box(bounds.left, bounds.top, bounds.right, bounds.bottom)


def _text(content: bytes) -> str:
    return str(content, "utf-8", errors="replace")


register_format("android_control", is_shard, file_by_file(read))
