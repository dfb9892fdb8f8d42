"""What an agent said, and what it means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from faithful_agent.domain.actions import Action


@dataclass(frozen=True)
class Answer:
    text: str
    thought: str
    action: Action | None  # None where the text does not parse or was cut off

    def to_json(self) -> dict[str, Any]:
        return {"thought": self.thought, "action": self.action and self.action.to_json(), "text": self.text}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        return cls(record["text"], record["thought"], record["action"] and Action.from_json(record["action"]))
