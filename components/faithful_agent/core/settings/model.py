from typing import Literal

from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.settings.section import Count, PositiveCount, Section

# How to ask a phone agent that is no checkpoint of ours, and so brings no settings.
FOREIGN_AGENT = {"dialect": "mobile_use", "max_pixels": 1_310_720, "max_answer_tokens": 512}


class Model(Section):
    """The base model and how it is prompted. A checkpoint stores these, so it is always asked as it was trained."""

    name: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    revision: str | None = None
    dialect: str = "compact"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    max_pixels: PositiveCount = 262_144
    max_history: Count = 8
    max_answer_tokens: PositiveCount = 160
    show_instruction: bool = False
    screen_text: bool = False
    elements: bool = False

    @property
    def reads_text(self) -> bool:
        """Whether its prompts need OCR."""
        return self.screen_text or self.elements

    def plugins_used(self) -> dict[PluginKind, list[str]]:
        return {"dialect": [self.dialect]}
