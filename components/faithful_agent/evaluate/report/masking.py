"""Keeping what was typed into a password field off every page, and out of all that goes to MLflow."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.store.dataset import read_table
from faithful_agent.core.store.secrets import MASK, masked, secrets_of

# In the answers that MLflow keeps: a password that was typed rightly, so that `compare` can still score the step.
AS_RECORDED = "[password, as recorded]"


@dataclass(frozen=True)
class Mask:
    """It hides a password on every step: a trap borrows other episodes' goals, and a model repeats what it learnt."""

    secrets: frozenset[str]
    typed_at: frozenset[str]  # the ids of the recorded steps that type one

    @classmethod
    def of(cls, datasets: Sequence[Path]) -> Self:
        """`datasets` begins with the recorded steps."""
        steps = [step for recorded in datasets[:1] for step in read_table(recorded, outline=True) if step.secrets]
        return cls(secrets_of(steps), frozenset(step.id for step in steps if step.action.text in step.secrets))

    def text(self, value: object) -> str:
        return masked(str(value), self.secrets)

    def action(self, action: Action) -> Action:
        return replace(action, text=self.text(action.text)) if action.text else action

    def answer(self, answer: ParsedAnswer, step_id: str) -> ParsedAnswer:
        """Where a password is due, a miss may be one letter off it, so whatever is typed there is hidden too."""
        mask, action, said = self, answer.action, [answer.text, answer.thought]
        if not self.typed_at.isdisjoint((step_id, step_id.rpartition("/")[0])):  # the second is a trap's origin
            if action is None:
                said = [MASK if each else "" for each in said]
            elif action.kind == "type" and action.text and action.text not in self.secrets:
                mask = replace(self, secrets=self.secrets | {action.text})
        elif answer.cut_off and self.secrets:  # it may end in half a password
            said = [re.sub(r"\S{1,200}\Z", "…", each) for each in said]
        text, thought = map(mask.text, said)
        return replace(answer, text=text, thought=thought, action=action and mask.action(action))

    def group(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """A line of RFT's rollouts.jsonl."""

        def action(given: object) -> dict[str, Any]:
            return self.action(Action.from_json(given)).to_json()

        return {
            **record,
            "goal": self.text(record["goal"]),
            "history": [action(each) for each in record["history"]],
            "right_action": action(record["right_action"]),
            "rollouts": [
                {**each, **self.answer(ParsedAnswer.from_json(each), record["id"]).to_json()}
                for each in record["rollouts"]
            ],
        }
