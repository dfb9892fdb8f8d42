from typing import Literal

from faithful_agent.config.section import PositiveCount, Section


class Annotate(Section):
    annotator: Literal["template", "source"] = "template"
    max_labels: PositiveCount = 8
