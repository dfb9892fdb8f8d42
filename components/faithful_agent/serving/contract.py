"""What a client of an exported model must know, and the two halves of such a client. None of it needs torch."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from faithful_agent.core import plugins
from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.settings.model import Model
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.formats import Format

CONTRACT = Format("contract", version=2)

_ZERO_WIDTH_SPACE = "\u200b"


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
