"""What `mlflow.pyfunc.load_model` loads. Registered models name this module, so it never moves."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from faithful_agent.core.agent import Question, observe
from faithful_agent.core.errors import InputError
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.loading import load_policy_agent
from faithful_agent.serving.packaging import checkpoint_in


@dataclass(frozen=True)
class _Model:
    agent: PolicyAgent

    def predict(self, model_input: Any, params: object = None) -> Any:
        try:
            answers = self.agent.answer([_question(row) for row in model_input.to_dict("records")])
        except InputError as error:  # MLflow's server answers this kind with 400
            raise MlflowException.invalid_parameter_value(str(error)) from None
        rows = [(answer.thought, json.dumps(answer.to_json()["action"]), answer.text) for answer in answers]
        return pd.DataFrame(rows, columns=["thought", "action", "text"], index=model_input.index)


def _question(row: dict[str, Any]) -> Question:
    given = {name: value for name, value in row.items() if not pd.isna(value)}
    if not isinstance(given.get("screenshot"), bytes | bytearray):
        raise InputError("the screenshot must be the bytes of an image file")
    return observe(
        bytes(given["screenshot"]),
        given.get("goal", ""),
        given.get("history"),
        given.get("instruction"),
        bool(given.get("can_open", True)),
    )


def _load_pyfunc(data_path: str) -> _Model:
    with checkpoint_in(Path(data_path)) as checkpoint:
        return _Model(load_policy_agent(checkpoint))
