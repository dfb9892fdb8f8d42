"""The same screen in each source's own form gives the same elements."""

import json

import pytest

from faithful_agent.core.geometry import Box
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element
from faithful_agent.core.tree import on_screen
from faithful_agent.data.hierarchy import parse_hierarchy
from faithful_agent.data.readers import android_control, droidbot
from tests.builders import SIZE
from tests.data.android_control import message, window

FIELD = "android.widget.EditText"
# Class, text, description, resource id and flags.
NODES = [
    (FIELD, "tea", "", "com.acme:id/query", ["focused"]),
    (FIELD, "hunter2", "Password", "", ["password"]),
    ("android.view.View", "Sound", "", "", ["checkable"]),
    ("android.widget.Switch", "", "", "", ["checkable", "checked"]),
    ("android.widget.ImageView", "", "Home", "", ["selected", "focused"]),
]
BOXES = [Box(0, 100 * at, 400, 100 * at + 80) for at in range(len(NODES))]


def from_a_dump(_):
    nodes = (
        f'<node class="{kind}" text="{text}" content-desc="{described}" resource-id="{name}" '
        + "".join(f'{flag}="true" ' for flag in flags)
        + 'bounds="[{},{}][{},{}]"/>'.format(*box)
        for (kind, text, described, name, flags), box in zip(NODES, BOXES, strict=True)
    )
    return parse_hierarchy(f"<hierarchy>{''.join(nodes)}</hierarchy>".encode(), Limits())


def from_a_forest(_):
    numbers = {"checkable": 12, "checked": 13, "focused": 18, "password": 20, "selected": 22}
    nodes = (
        message(
            (2, message(*enumerate(box, 1))),
            *zip((3, 7, 4, 10), map(str.encode, texts), strict=True),
            *((numbers[flag], 1) for flag in flags),
            (23, 1),
        )
        for (*texts, flags), box in zip(NODES, BOXES, strict=True)
    )
    return android_control._screen(message((1, window(1, 0, SIZE.box, *nodes))), Limits())


def from_droidbot(folder):
    views = [
        dict(zip(("class", "text", "content_description", "resource_id"), (t or None for t in texts), strict=True))
        | {flag.replace("password", "is_password"): True for flag in flags}
        | {"bounds": [box[:2], box[2:]]}
        for (*texts, flags), box in zip(NODES, BOXES, strict=True)
    ]
    (folder / "state_1.json").write_text(json.dumps({"views": views}))
    return droidbot._hierarchy(folder / "state_1.json", Limits(), SIZE)


@pytest.mark.parametrize("read", [from_a_dump, from_a_forest, from_droidbot])
def test_fields_switches_tabs_and_names(tmp_path, read):
    assert on_screen(read(tmp_path).elements, SIZE) == (
        Element(BOXES[0], "tea", editable=True, focused=True, name="query"),
        Element(BOXES[1], "Password", editable=True, described=True),
        Element(BOXES[2], "Sound", checked=False),
        Element(BOXES[3], checked=True),
        Element(BOXES[4], "Home", selected=True, described=True),
    )
