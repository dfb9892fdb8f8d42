"""A screen's view hierarchy as XML: a `uiautomator dump`, or Appium's page source for Android or iOS."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Element
from faithful_agent.core.store.screenshots import checked_size
from faithful_agent.core.tree import PasswordField, is_password_caption, names_a_password, on_screen
from faithful_agent.data.frames import Scale, scale_to_screenshot, scaled

_START = re.compile(r"<(\?xml|!DOCTYPE|hierarchy|displays|node|AppiumAUT|XCUIElementType)")
_NUMBERED_CHARACTERS = re.compile(r"(?:&#(?:\d{1,7}|x[0-9a-fA-F]{1,6});)+")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_BOUNDS = re.compile(r"\[(-?\d{1,10}),(-?\d{1,10})\]\[(-?\d{1,10}),(-?\d{1,10})\]")
_SYSTEM = re.compile(r"systemui|inputmethod|keyboard|honeyboard|swiftkey|^android$")

_FIELD = re.compile("EditText|AutoComplete")
_SWITCH = re.compile(r"(Switch(Compat)?|CheckBox|RadioButton|ToggleButton)$")
_IOS = "XCUIElementType"
_IOS_CLICKABLE = {"Button", "Cell", "Icon", "Key", "Link", "MenuItem", "Switch", "Tab", "Toggle"}
_IOS_FIELDS = {"SearchField", "SecureTextField", "TextField", "TextView"}
_IOS_SCROLLABLE = {"CollectionView", "ScrollView", "Table", "WebView"}


@dataclass(frozen=True)
class Hierarchy:
    elements: tuple[Element, ...] = ()  # the visible ones, parents first
    app: str | None = None
    window: Box | None = None  # the outermost box, in the hierarchy's own units
    scale: Scale = (1, 1)  # by which the elements differ from those units
    secret: bool | None = None  # whether the field with the focus is a password's; None if no field has it

    def fitted(self, size: Size, known: Scale | None = None) -> "Hierarchy":
        """In pixels of a screenshot of that size. It is refused if the two do not fit each other."""
        scale = scale_to_screenshot(self.window, size, known) if self.window else (1, 1)
        if scale == self.scale:
            return self
        return replace(self, elements=tuple(replace(e, box=scaled(e.box, scale)) for e in self.elements), scale=scale)


@dataclass(frozen=True)
class _Node:
    element: Element
    app: str | None
    is_visible: bool

    @property
    def is_system(self) -> bool:
        return bool(_SYSTEM.search(self.app or ""))


def read_elements(hierarchy: str | bytes, screenshot: bytes) -> list[dict[str, Any]]:
    """The `elements` of a `uiautomator dump` or of Appium's page source, in pixels of the screenshot."""
    if not isinstance(hierarchy, str | bytes) or not isinstance(screenshot, bytes | bytearray | memoryview):
        raise InputError("give the hierarchy's XML itself, as str or bytes, and the bytes of the screenshot's file")
    content, limits = hierarchy.encode(errors="replace") if isinstance(hierarchy, str) else hierarchy, Limits()
    size = checked_size(bytes(screenshot), limits.image_megapixels)
    return [element.to_json() for element in on_screen(read_hierarchy(content, size, limits).elements, size)]


def read_hierarchy(content: bytes, size: Size, limits: Limits) -> Hierarchy:
    """What a hierarchy file says of a screenshot of that size."""
    return parse_hierarchy(content, limits).fitted(size)


def parse_hierarchy(content: bytes, limits: Limits) -> Hierarchy:
    nodes: list[_Node] = []
    windows: list[_Node] = []  # the outermost nodes
    window_depth, tags, has_boxes = None, 0, False
    for depth, tag, attributes in xml_tags(content, limits):
        tags, has_boxes = tags + 1, has_boxes or "bounds" in attributes or tag.startswith(_IOS)
        if window_depth is not None and depth <= window_depth:
            window_depth = None
        if node := _ios_node(tag, attributes) if tag.startswith(_IOS) else _android_node(attributes):
            nodes.append(node)
            if window_depth is None and node.element.box.area:
                windows.append(node)
                window_depth = depth
    if tags > 1 and not has_boxes:
        raise InputError("no node has `bounds`; give a `uiautomator dump` or Appium's page source")
    elements = tuple(node.element for node in nodes if node.is_visible)
    secret = max((isinstance(node.element, PasswordField) for node in nodes if node.element.focused), default=None)
    return Hierarchy(elements, _app(nodes), _extent(windows) if windows else None, secret=secret)


def _extent(windows: list[_Node]) -> Box:
    """The largest window, with the system's bars, which lie at the edges of the display."""
    largest = max((window.element.box for window in windows), key=lambda box: box.area)
    return reduce(Box.union, (window.element.box for window in windows if window.is_system), largest)


def _app(nodes: list[_Node]) -> str | None:
    """The owner of the largest node. The system's bars and the keyboard count only where nothing else shows."""
    named = [node for node in nodes if node.app]
    return max(named, key=lambda node: (not node.is_system, node.element.box.area)).app if named else None


def xml_tags(content: bytes, limits: Limits) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Each tag with its depth and attributes."""
    depth = count = 0
    try:
        for event, node in iterparse(io.StringIO(_document(content)), events=("start", "end")):
            if event == "end":
                depth -= 1
                if depth == 0:
                    return  # adb adds a line of its own after the document
                continue
            if depth > limits.hierarchy_depth or count > limits.hierarchy_nodes:
                raise InputError(
                    f"the hierarchy is over the limit of {limits.hierarchy_nodes} nodes or {limits.hierarchy_depth} "
                    "levels (ingest.limits)"
                )
            depth, count = depth + 1, count + 1
            yield depth, node.tag, node.attrib
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError("the hierarchy declares XML entities, which are never expanded; remove them") from None
    except UnicodeError:
        raise InputError("the hierarchy is not valid UTF-8; save it with that encoding") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"the hierarchy is not valid XML ({error}); dump it again") from None


def _document(content: bytes) -> str:
    """Without the stack trace that some phones print first, or the characters that Android writes and XML forbids."""
    text = content.decode(json.detect_encoding(content))
    start = _START.search(text)
    return _NOT_XML.sub(" ", _NUMBERED_CHARACTERS.sub(_joined_surrogates, text[start.start() if start else 0 :]))


def _joined_surrogates(references: re.Match[str]) -> str:
    numbers = (int(each[1:], 16) if each[0] == "x" else int(each) for each in references[0][2:-1].split(";&#"))
    text = "".join(map(chr, numbers)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "".join(f"&#{ord(character)};" for character in _NOT_XML.sub(" ", text))


def _android_node(attributes: dict[str, str]) -> _Node | None:
    if not attributes.get("bounds"):
        return None
    bounds = _BOUNDS.fullmatch(attributes["bounds"].replace(" ", ""))
    if not bounds:
        raise InputError(f"the bounds {attributes['bounds']!r:.60} are not of the form [left,top][right,bottom]")
    is_visible = "false" not in (attributes.get("visible-to-user"), attributes.get("displayed"))
    return _Node(android_element(Box(*map(int, bounds.groups())), attributes), attributes.get("package"), is_visible)


def android_element(box: Box, attributes: Mapping[str, Any]) -> Element:
    """`attributes` go by a dump's names. A flag is set by True or "true"."""
    flags = {name for name, value in attributes.items() if value in ("true", True)}
    is_secret, kind = is_password_field(attributes), attributes.get("class", "")
    is_field = is_secret or "editable" in flags or bool(_FIELD.search(kind))
    text = _label(is_secret, *map(attributes.get, ("text", "content-desc", "hint")))
    return (PasswordField if is_secret else Element)(
        box,
        text,
        clickable="clickable" in flags,
        scrollable="scrollable" in flags,
        editable=is_field,
        focused=is_field and "focused" in flags,
        checked="checked" in flags if flags & {"checkable", "checked"} or _SWITCH.search(kind) else None,
        selected="selected" in flags,
        name=attributes.get("resource-id", "").rpartition("/")[2],
        described=bool(text) and text not in (attributes.get("text"), attributes.get("hint")),
    )


def is_password_field(attributes: Mapping[str, Any]) -> bool:
    """Android marks a field only while it is masked, so its names count too."""
    names = (attributes.get("resource-id", "").rpartition("/")[2], *map(attributes.get, ("hint", "content-desc")))
    is_named = "EditText" in attributes.get("class", "") and any(map(names_a_password, filter(None, names)))
    return attributes.get("password") in ("true", True) or is_named


def _label(is_secret: bool, *texts: str | None) -> str:
    return next((text for text in texts if text and (not is_secret or is_password_caption(text))), "")


def _ios_node(tag: str, attributes: dict[str, str]) -> _Node:
    """iOS has no flags for what can be tapped or scrolled, so the type tells. A `name` may be only an identifier."""
    try:
        x, y, width, height = (round(float(attributes[name])) for name in ("x", "y", "width", "height"))
    except (KeyError, ValueError, OverflowError):
        raise InputError(f"an {tag:.60} lacks a number for x, y, width or height; save the page source again") from None
    kind, box = tag.removeprefix(_IOS), Box(x, y, x + width, y + height)
    if kind == "Application":
        return _Node(Element(box), attributes.get("name", "").strip() or attributes.get("bundleId"), is_visible=True)
    shows_value = kind in _IOS_FIELDS or kind == "StaticText"  # a switch's value is "0" or "1"
    value, label, name = map(attributes.get, ("value", "label", "name"))
    clickable, is_secret = kind in _IOS_CLICKABLE or kind in _IOS_FIELDS, kind == "SecureTextField"
    text = _label(is_secret, value if shows_value else None, label, attributes.get("placeholderValue"))
    element = (PasswordField if is_secret else Element)(
        box,
        text,
        clickable,
        scrollable=kind in _IOS_SCROLLABLE,
        editable=kind in _IOS_FIELDS,
        focused=kind in _IOS_FIELDS and attributes.get("focused") == "true",
        checked=value == "1" if kind in ("Switch", "Toggle") else None,
        selected=attributes.get("selected") == "true",
        name=name if name and name not in (value, label) else "",
        described=bool(text) and not shows_value,
    )
    return _Node(element, None, attributes.get("visible") != "false")
