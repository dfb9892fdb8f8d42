from typing import Literal, Self

from pydantic import model_validator

from faithful_agent.core.settings.section import Amount, Fraction, PositiveCount, Section


class Teacher(Section):
    model: str | None = None
    temperature: Amount = 0.7
    max_tokens: PositiveCount = 300
    max_pixels: PositiveCount = 1_048_576
    max_words: PositiveCount = 60
    attempts: PositiveCount = 3
    max_fallback_share: Fraction = 0.2


class Annotate(Section):
    annotator: Literal["template", "source", "teacher"] = "template"
    max_labels: PositiveCount = 8
    teacher: Teacher = Teacher()

    @model_validator(mode="after")
    def _names_its_teacher(self) -> Self:
        if self.annotator == "teacher" and not self.teacher.model:
            raise ValueError("the teacher annotator needs teacher.model")
        return self
