"""What an agent said, and what it means."""

from dataclasses import dataclass
from typing import Any

from faithful_agent.domain.actions import Action


@dataclass(frozen=True)
class Answer:
    text: str
    thought: str
    action: Action | None  # None where the text does not parse or was cut off

    def to_json(self) -> dict[str, Any]:
        return {"thought": self.thought, "action": self.action and self.action.to_json(), "text": self.text}
