from typing import Literal

from faithful_agent.core.settings.section import Section


class Evaluate(Section):
    protocol: Literal["strict", "radius", "aitw", "infigui"] = "strict"
    ocr_floor: bool = False
