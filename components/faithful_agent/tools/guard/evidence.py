"""What is at a tap, and whether anything that the agent said refers to it.

The picture decides. Elements only tell where controls are, since a hierarchy still lists what is covered.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from faithful_agent.core.aims import Aim, tapped_phrases
from faithful_agent.core.drawing import is_row_empty
from faithful_agent.core.elements import ICON_WORDS
from faithful_agent.core.geometry import Box
from faithful_agent.core.ocr import can_read
from faithful_agent.core.steps import Element
from faithful_agent.core.text import mentions, words
from faithful_agent.tools.guard import labels
from faithful_agent.tools.guard.spot import Spot, are_level, is_lettering

Finding = tuple[Literal["confirmed", "unchecked", "absent", "elsewhere", "blank"], str]  # with the reason

_TITLE_BAR = 0.15  # of the height
_SEARCH_BAR = re.compile(r"(?:\w+ )?search(?: \w+)?", re.IGNORECASE)  # it may show only its magnifier
_RESULT = re.compile(r"\b(?:result|suggestion)|结果")


@dataclass(frozen=True)
class Said:
    text: str  # all that may refer to what is tapped
    aim: Aim
    is_goal: bool = False  # the aim is the task's, and may lie several steps ahead


def _may_be_a_logo(line: Element) -> bool:
    return line.text.isupper() and line.text.isalpha() and labels.command(line.text) is None


def look_at(spot: Spot, said: Said) -> Finding:
    aim = said.aim
    under = spot.under(aim.names)
    if opposed := _opposed(spot, under, aim):
        return _missed(spot, aim, f', which is on "{opposed.text}"')
    lines = under or spot.row + spot.caption
    if any(map(_may_be_a_logo, under)):
        lines = under + [line for line in spot.caption if not line.text.isupper()]
    if found := _named(spot, said, under, lines):
        return found
    if aim.kind == "field" and spot.is_in_an_empty_field and not any(map(spot.find, aim.names)):
        return "unchecked", "an empty field is at the tap, and its name need not be written"
    if not under and spot.drawing == "nothing" and not lines and is_row_empty(spot.tap, spot.image):
        return _on_nothing(spot, said)
    if spot.is_illegible or not all(map(can_read, aim.names)):
        return "unchecked", "OCR cannot read the words in question"
    if aim.names and lines and _is_translated(aim.names[0], lines):
        return "unchecked", f'"{aim.names[0]}" is in another script than the screen'
    if under:
        return _on_words(spot, said, under)
    return _beside_words(spot, said, lines) if spot.drawing == "nothing" else _on_a_drawing(spot, said)


def _opposed(spot: Spot, under: Sequence[Element], aim: Aim) -> Element | None:
    """A tapped line that is a name's opposite, or another command than the one that is named."""
    if any(labels.says(line.text, name) for line in under for name in aim.names):
        return None
    for line, name in product(under, (name for name in aim.names if name in aim.phrase)):
        differs = aim.certainty == "sure" and labels.are_other_commands(line.text, name)
        if (differs or labels.opposes(line.text, name)) and not mentions(aim.phrase.replace(name, " "), line.text):
            wrapped = " ".join(each.text for each in spot.block(line))  # "Do not" over "disturb"
            return None if labels.is_just(wrapped, name) else line
    return None


def _named(spot: Spot, said: Said, under: Sequence[Element], lines: Sequence[Element]) -> Finding | None:
    """What follows if a name, or a part of one, is at the tap."""
    aim = said.aim
    for name in aim.names:
        if any(labels.is_just(line.text, name) for line in lines):
            return "confirmed", f'"{name}" is at the tap'
    if not aim.names:
        return None
    blocks = [*map(spot.block, lines), spot.control(under), *map(spot.title_of, under)]
    own = [line for block in blocks for line in block]
    texts = [*(line.text for line in own), *(" ".join(line.text for line in block) for block in blocks)]
    for name in aim.names:
        is_whole = any(labels.says(text, name) for text in texts)
        if is_whole or any(labels.is_part(line.text, name, aim.is_quoted) for line in own):
            is_exact = any(labels.is_just(text, name) for text in texts)
            if not is_exact and (other := _better_match(spot, aim, name)):
                return _elsewhere(name, other)
            if is_whole:
                return "confirmed", f'"{name}" is at the tap'
            return "unchecked", f'a part of "{name}" is at the tap'
    return None


def _better_match(spot: Spot, aim: Aim, name: str) -> Element | None:
    """As "Save" is for a tap on "Save as". An unquoted name may run on, and a query stands over all its results."""
    is_command = labels.command(name) is not None and aim.phrase.removesuffix(" button") == name
    if aim.certainty != "sure" or not (aim.is_quoted or is_command) or _RESULT.search(aim.phrase):
        return None
    return _exactly(spot, name) if labels.command(name) is not None or len(spot.find(name)) <= 2 else None


def _on_words(spot: Spot, said: Said, under: Sequence[Element]) -> Finding:
    """The tap is on words that are not the name."""
    aim, shown = said.aim, under[0].text
    block = [line.text for line in spot.block(under[0]) if is_lettering(line)] or [shown]
    is_mentioned = any(labels.is_mentioned(text, said.text) for text in block)
    passed: Finding = ("confirmed", f'"{shown}" is at the tap') if is_mentioned else _unchecked(aim)
    phrases = [aim.phrase] if aim.certainty == "sure" else [aim.phrase, *tapped_phrases(said.text)]
    if any(labels.is_mentioned(text, phrase) for text in block for phrase in phrases):
        return passed
    if aim.kind == "field" and any(labels.says(line.text, name) for line in spot.heading for name in aim.names):
        return "confirmed", f'"{aim.names[0]}" heads the field at the tap'
    is_strange = any(map(labels.is_sentence, block)) and not is_mentioned
    is_strange = is_strange and not any(labels.shares_a_word(text, aim.phrase) for text in block)
    is_amid = under[0].box.left + under[0].box.height < spot.tap.x < under[0].box.right - under[0].box.height
    if aim.kind == "place" or (not aim.names and not (aim.kind == "icon" and is_strange and is_amid)):
        return passed
    if not aim.names:
        return "absent", f'the tap is on "{shown}", and not on an icon'

    name, on = aim.names[0], f', which is on "{shown}"'
    if said.is_goal:
        return _short_of_the_goal(spot, said, block)
    if aim.certainty == "guess":
        is_called_so = name.islower() and not aim.is_quoted and name in aim.phrase  # "the delete button"
        if is_called_so and not is_mentioned and (other := _exactly(spot, name)):
            return _elsewhere(name, other, on)
        return _missed(spot, aim, on) if is_strange and not any(map(spot.find, aim.names)) else passed
    is_command = labels.command(shown) is not None or labels.command(name) is not None
    if not is_command and any(labels.is_just(line.text, name) for line in spot.titles_over(under[0])):
        return "unchecked", f'"{name}" may be the title of a card at the tap'
    if aim.kind != "field" and (other := _exactly(spot, name)):
        return _elsewhere(name, other, on)
    if labels.command(shown) is not None and labels.command(shown) == labels.command(name):
        return "unchecked", f'"{shown}" may be what "{name}" means'
    if aim.kind != "label":  # a field shows its content, and an icon may bear letters
        return _missed(spot, aim, on) if is_strange else passed
    may_be_a_step = aim.certainty == "likely" and (is_mentioned or labels.command(shown) is not None)
    return passed if may_be_a_step else _missed(spot, aim, on)


def _on_nothing(spot: Spot, said: Said) -> Finding:
    """Nothing is drawn at the tap's height."""
    aim = said.aim
    if aim.kind == "place" or spot.is_in_a_field or _has_heading(spot, aim):
        return "unchecked", "an empty field may be at the tap"
    return _missed(spot, aim) if aim.names and aim.certainty != "guess" else ("blank", "nothing is drawn at the tap")


def _beside_words(spot: Spot, said: Said, lines: Sequence[Element]) -> Finding:
    """Nothing is at the tap itself, but it may be in the plain part of a row or a field."""
    aim = said.aim
    block = [each.text for line in lines for each in spot.block(line) if is_lettering(each)]
    is_field = (aim.kind == "field" and not aim.is_quoted) or any(map(_SEARCH_BAR.fullmatch, aim.names))
    if aim.kind == "place" or _has_heading(spot, aim) or (is_field and not block):
        return "unchecked", "an empty field may be at the tap"
    is_mentioned = any(labels.is_mentioned(text, said.text) for text in block)
    if any(labels.is_mentioned(text, aim.phrase) for text in block) and aim.kind != "icon" and aim.certainty != "sure":
        return "confirmed", "words that the agent names are beside the tap"
    if said.is_goal:
        return _short_of_the_goal(spot, said, block) if block or aim.kind == "icon" else _missed(spot, aim)
    if aim.kind == "icon" and not aim.names:
        return "blank", "no icon is drawn at the tap"
    if not aim.names or (aim.certainty == "likely" and is_mentioned and aim.kind != "icon"):
        return _unchecked(aim)
    if aim.certainty == "guess":
        is_meant = is_mentioned or any(labels.shares_a_word(text, aim.phrase) for text in block)
        return _unchecked(aim) if is_meant or any(map(spot.find, aim.names)) else _missed(spot, aim)
    return _missed(spot, aim)


def _on_a_drawing(spot: Spot, said: Said) -> Finding:
    """An icon may go by any name, unless its caption gives another."""
    aim = said.aim
    for line in spot.caption:
        if labels.is_mentioned(line.text, aim.phrase or said.text):
            return "confirmed", f'"{line.text}" is at the tap'
    if not aim.names or (aim.certainty == "guess" and not said.is_goal):
        return _unchecked(aim)
    name = aim.names[0]
    is_icons_name = not ICON_WORDS.isdisjoint([name, *words(name)])
    for line in spot.caption:
        if spot.is_caption(line.box) and not said.is_goal and (other := _exactly(spot, name)):
            return _elsewhere(name, other, f', which is on "{line.text}"')
    is_described = any(
        each.box.holds(spot.tap) and labels.says(each.text, name) and each.box.width <= 2 * each.box.height
        for each in spot.elements
    )
    may_be_drawn = aim.kind != "label" or aim.certainty == "likely" or mentions(aim.phrase, "app")
    if spot.drawing == "icon" or may_be_drawn or is_icons_name or is_described or (said.is_goal and spot.row):
        return "unchecked", f'"{name}" may be the name of an icon or a picture'
    if any(map(spot.may_be_the_pictures_title, spot.find(name))):
        return "unchecked", f'"{name}" may be the title of the picture at the tap'
    return _missed(spot, aim)


def _short_of_the_goal(spot: Spot, said: Said, block: Sequence[str]) -> Finding:
    """Other words may lead there, or close a dialog. They are wrong only while the goal's own label is in view."""
    if any(labels.is_mentioned(text, said.text) or labels.command(text) is not None for text in block):
        return _unchecked(said.aim)
    name = said.aim.names[0]
    return _elsewhere(name, other) if (other := _exactly(spot, name)) else _unchecked(said.aim)


def _has_heading(spot: Spot, aim: Aim) -> bool:
    if any(are_level(line.box, Box(*spot.tap, *spot.tap)) for line in spot.row):
        return False
    lines = [each for line in spot.heading for each in spot.block(line)]
    if aim.kind == "field" and not aim.is_quoted:
        return any(labels.shares_a_word(line.text, aim.phrase) for line in lines)
    return any(labels.says(line.text, name) for line in lines for name in aim.names)


def _is_translated(name: str, lines: Sequence[Element]) -> bool:
    """An agent that thinks in English may call 设置 "Settings"."""

    def is_cjk(text: str) -> bool:
        return any(char.isalpha() and char >= "\u3040" for char in text)

    return 2 * sum(is_cjk(line.text) != is_cjk(name) for line in lines) > len(lines)


def _exactly(spot: Spot, name: str) -> Element | None:
    """A line that is just the name. A page's title and a typed query are no controls."""
    for line in spot.find(name):
        is_title = line.box.bottom < _TITLE_BAR * spot.size.height and line.box.left < spot.size.width / 2
        if labels.is_just(line.text, name) and not is_title:
            return line
    return None


def _elsewhere(name: str, line: Element, on: str = "") -> Finding:
    return "elsewhere", f'"{name}" is at {line.box.centre.x}, {line.box.centre.y} and not at the tap{on}'


def _missed(spot: Spot, aim: Aim, on: str = "") -> Finding:
    name = aim.names[0]
    if found := spot.find(name):
        return _elsewhere(name, found[0], on)
    return "absent", f'"{name}" is not on the screen' + on.replace(", which is", ", and the tap is")


def _unchecked(aim: Aim) -> Finding:
    return "unchecked", "the screen cannot tell" if aim.names else "no label is named for this tap"
