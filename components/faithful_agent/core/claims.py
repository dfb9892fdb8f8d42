"""What a thought says of the screen: which labels are on it, and which are not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from faithful_agent.core.actions import Action
from faithful_agent.core.captions import centre_of
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.intents import QUOTED
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.text import fold

_PLACE = r"(?: \d\d){1,2}"  # as a template thought gives it
_START = r"(?:^|(?<=[.!?] ))"
_NO_LABEL = r"(?!(?:The|A|An|It|This|That|What|No|Nothing|None|Neither|Everything|Something|My|Its|If|But|Now|Here)\b)"
_WIDGET = r"(?: (?:button|tab|row|option|label|item))?"
# Unquoted, "Keyboard is visible" may describe the screen, and name no label.
_IS_THERE = re.compile(
    rf"{_START}(?:The )?({QUOTED.pattern}){_WIDGET}(?:{_PLACE})? is (?:there|visible|shown|on the screen)\b"
    rf"|{_START}{_NO_LABEL}([A-Z][\w'&-]*(?: [A-Z][\w'&-]*){{0,5}}|[\w '&-]{{1,40}}?(?={_PLACE} is))"
    rf"(?:{_PLACE})? is there\b"
)
_ITEM = re.compile(rf" ({QUOTED.pattern}|[^.\"]{{1,40}}?){_PLACE}(?=[ .])")
_READ_OUT = re.compile(rf"{_START}I see(?= )")
_CITATION = re.compile(r"(?:^|(?<=, but ))(?:(?!, but ).){1,60}? @(\d\d) (\d\d)\b")

# Whatever stands in the name's place is looked up on the screen, so a phrase that is no label does no harm.
_IS_MISSING = re.compile(
    rf"(?:{_START}|(?<=but )|(?<=and ))(?:[Tt]he )?([^.!?]{{1,60}}?){_WIDGET} is"
    r"(?: missing| gone| absent|(?: not|n['’]t) (?:here|there|visible|shown|on th(?:e|is) screen))\b"
    rf"|\b(?:[Tt]here is no|I see no|(?:\w*not|\w+n['’]t) (?:see|find)(?: the| an?| any)?)"
    rf" ([^.,!?]{{1,60}}?){_WIDGET}(?: here| on th(?:e|is) screen)?(?:[.,!]|$)"
    r"|(?:没有(?:看到|找到)?|[找看]不到)([^，。]{1,30}?)(?:按钮|选项)?[，。]"
)


class Citation(NamedTuple):
    """An entry of the prompt's list, as in "Wi-Fi (on) @88 31"."""

    caption: str
    cell: Point  # in hundredths of the screen

    @property
    def label(self) -> str:
        return re.sub(r" \((?:typing|field|on|off|selected)\)$", "", self.caption)

    @property
    def is_field(self) -> bool:
        return self.caption.endswith((" (typing)", " (field)"))

    def point(self, size: Size) -> Point:
        return centre_of(self.cell, size)


def citation(thought: str) -> Citation | None:
    found = _CITATION.search(thought)
    return found and Citation(found[0].rpartition(" @")[0], Point(int(found[1]), int(found[2])))


def taught_action(step: Step, thought: str) -> Action:
    """A tap goes to the place that its thought cites, if that is right too. A model can copy it, and need not guess."""
    point = (cited := citation(thought)) and cited.point(step.size)
    is_right = point and step.action.tap and step.target and not step.target_guessed and step.target.holds(point)
    return replace(step.action, coordinate=point) if is_right else step.action


def claimed_labels(thought: str) -> Iterator[str]:
    """By "Save is there", and in a read-out such as "I see Save 18 Open 31"."""
    yield from (found[1] or found[2] for found in _IS_THERE.finditer(thought))
    for read_out in _READ_OUT.finditer(thought):
        items, end = [], read_out.end()
        while item := _ITEM.match(thought, end):
            items.append(item[1])
            end = item.end()
        if thought.startswith(".", end):
            yield from (item for item in items if not item.islower())  # "gap" and "patch" are no labels


def missed_labels(thought: str) -> list[str]:
    """By "Save is missing", "I cannot see Save" and the like."""
    return [found[1] or found[2] or found[3] for found in _IS_MISSING.finditer(thought)]


def any_absent(labels: Sequence[str], elements: Sequence[Element]) -> bool:
    """A label may be a part of an element's text, or hold one. Where no text is known, none is absent."""
    shown = {f" {fold(element.text)} " for element in elements if element.text} if labels else set()
    named = {f" {fold(label)} " for label in labels}
    return bool(shown) and not all(
        any(label in text or (len(text) > 4 and text in label) for text in shown) for label in named
    )
