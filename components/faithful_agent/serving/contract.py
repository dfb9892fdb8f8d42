"""What a client of an exported model must know, and the two halves of such a client. None of it needs torch."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from faithful_agent.core import listing, plugins
from faithful_agent.core.actions import Action, ParsedAnswer, swipe
from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import STATUS_BAR, Box, Point, Size
from faithful_agent.core.prompt import MAX_CHARACTERS, MAX_LINE_CHARACTERS, MAX_LINES, Prompter
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Element
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.formats import Format

CONTRACT = Format("contract", version=3)

_ZERO_WIDTH_SPACE = "\u200b"
_EXAMPLE_TREE = (
    Element(Box(0, 480, 1080, 2400), scrollable=True),
    Element(Box(90, 150, 330, 230), "Clock"),
    Element(Box(930, 140, 1030, 240), clickable=True, name="btn_settings"),
    Element(Box(440, 350, 640, 430), "Timer", clickable=True),
    Element(Box(60, 520, 1020, 640), "Label", clickable=True, editable=True, focused=True),
    Element(Box(60, 700, 1020, 820), "Vibrate", clickable=True, checked=False),
)


class Contract:
    """Builds requests for an exported model and reads its answers. `export` is its folder or its contract.json."""

    def __init__(self, export: str | PathLike[str]) -> None:
        path = Path(export)
        self._terms = CONTRACT.read(path.parent if path == CONTRACT.path(path.parent) else path)
        dialect, prompt = self._terms["dialect"], self._terms["prompt"]
        if dialect not in plugins.names("dialect"):
            raise InputError(f"{path} speaks the dialect {dialect!r}; import its plug-in, or upgrade faithful-agent")
        self._prompter = Prompter.of(Model(dialect=dialect, **prompt))
        self._dialect = self._prompter.dialect
        self._reserved = re.compile("|".join(map(re.escape, self._terms["reserved_text"])))

    def request(
        self,
        screenshot: bytes,
        goal: str,
        history: Sequence[Mapping[str, Any]] = (),
        instruction: str | None = None,
        can_open: bool = True,
        *,
        elements: Sequence[Mapping[str, Any]] = (),
    ) -> dict[str, Any]:
        """The body of an OpenAI chat completion, less `model`. Points and boxes are in pixels of this screenshot."""
        listed = elements if self._terms["prompt"].get("elements") else ()
        question = Question.from_user(screenshot, goal, history, instruction, can_open, listed)
        text = self._prompter.text(question)
        # A server would read a user's "<image>" as the token of that name.
        text = self._reserved.sub(lambda found: found[0][0] + _ZERO_WIDTH_SPACE + found[0][1:], text)
        # Sent upright and in RGB, as the model saw its screens in training.
        url = f"data:image/png;base64,{base64.b64encode(screenshots.encode(self._sized(question.image()))).decode()}"
        return {
            "messages": self._dialect.messages({"type": "image_url", "image_url": {"url": url}}, text),
            "max_tokens": self._terms["generation"]["max_tokens"],
            "temperature": 0,
        }

    def parse(self, text: str, screenshot: bytes, cut_off: bool = False) -> dict[str, Any]:
        """`thought`, `text`, and `action` in the screenshot's pixels: None if it does not parse or was cut off."""
        text, size = text.strip(), screenshots.checked_size(screenshot, Limits().image_megapixels)
        return (ParsedAnswer(text, text, None) if cut_off else self._dialect.parse_answer(text, size)).to_json()

    def _sized(self, image: Image.Image) -> Image.Image:
        """As Qwen's processor shrinks it. An adapter's server may run the base model's, whose budget is far larger."""
        unit, budget = (self._terms["image"].get(key) for key in ("client_shrinks_to_multiples_of", "max_pixels"))
        if not unit or math.prod(round(side / unit) * unit for side in image.size) <= budget:
            return image
        scale = math.sqrt(image.width * image.height / budget)
        width, height = (max(unit, math.floor(side / scale / unit) * unit) for side in image.size)
        return image.resize((width, height), Image.Resampling.BICUBIC)


def prompt_terms(settings: Model) -> dict[str, Any]:
    """The contract's part on prompts and answers: what `Contract` reads, and the same in words for other clients."""
    dialect, size = configured("dialect", settings.dialect), Size(1080, 2400)
    history = [Action("open", text="Clock"), swipe("up", size)][: settings.max_history]
    instruction, tap = "Tap Timer" if settings.show_instruction else None, Action("click", Point(540, 390))
    terms: dict[str, Any] = {
        "dialect": settings.dialect,
        "prompt": {"max_history": settings.max_history, "show_instruction": settings.show_instruction},
        "description": dialect.description,
        "system": dialect.system,
        "example": {
            "screen": size,
            "prompt": dialect.render_prompt("Open Timer in Clock", history, size, instruction, True),
            "answer": dialect.render_answer('I will tap "Timer".', tap, size),
        },
    }
    if settings.elements and dialect.render_elements:
        entries = listing.controls(_EXAMPLE_TREE, size) + listing.scroller(_EXAMPLE_TREE, size)
        terms["prompt"]["elements"] = True
        terms["description"] = {**dialect.description, "elements": _elements_in_words()}
        terms["example"]["elements"] = [element.to_json() for element in _EXAMPLE_TREE]
        terms["example"]["prompt"] = f"{dialect.render_elements(entries, size)}\n{terms['example']['prompt']}"
    elif settings.screen_text and dialect.render_screen_text:
        lines = [Element(Box(90, 150, 330, 230), "Clock"), Element(Box(440, 350, 640, 430), "Timer")]
        terms["prompt"]["screen_text"] = True
        terms["description"] = {**dialect.description, "screen_text": _screen_text_in_words()}
        terms["example"]["prompt"] = f"{dialect.render_screen_text(lines, size)}\n{terms['example']['prompt']}"
    return terms


def _elements_in_words() -> list[str]:
    return [
        "The prompt starts as in the example, with a line for each entry of the screen: its label, any state in "
        "parentheses, and its centre. Entries go in rows from the top, and from the left within a row.",
        "Each visible node with text, or else a description or a hint, is an entry, unless it scrolls, covers much of "
        "the screen, or repeats a label inside it. The content of a password field is never given.",
        "So is each innermost node that can be tapped, typed into or switched and holds no label. A switch takes the "
        "label at its height. Any other takes up to four words of its resource id, in lower case and without such as "
        f"'btn' or 'image', or else the word {listing.UNNAMED!r}.",
        "The state is 'field', or 'typing' with the focus; 'on' or 'off'; or 'selected'. A label takes 'on' and "
        "'selected' from a node around it. If much of the screen scrolls, a last entry 'page (scrolls)' is its centre.",
        f"An entry stays only if RapidOCR {version('rapidocr')} reads its label in its place, or else it is an icon, a "
        "picture or a switch with something drawn there and no other words, or a field that is focused or unlabelled. "
        "A client that skips this check lists what is covered, and the model will tap it.",
        "Before those exceptions, an entry whose label is not read goes if it lies under another node: if most of its "
        "box is within a node that can be tapped, covers less than half of the screen, and comes later in the tree. "
        "The nodes that follow it at once and lie within its box are its children, and do not count.",
        "Lines that OCR reads and no entry accounts for are entries too. Without a tree, they are the whole list.",
        f"Entries within the top {STATUS_BAR:.0%} of the screen are left out. Labels are cut at a word to "
        f"{listing.MAX_LABEL} characters. Past {listing.MAX_ENTRIES} entries or {listing.MAX_CHARACTERS} characters "
        "the longest go, and one that is no control counts as twice as long.",
        "These rules come close. faithful_agent.Contract gives the very list on which the model was trained.",
    ]


def _screen_text_in_words() -> str:
    return (
        f"The prompt starts as in the example, with the lines that RapidOCR {version('rapidocr')} reads on the "
        f"screenshot, top first, each with its centre. Those with no letter or digit are left out, the rest are cut to "
        f"{MAX_LINE_CHARACTERS} characters, and the longest go past {MAX_LINES} lines or {MAX_CHARACTERS} characters."
    )
