"""What `mlflow.pyfunc.load_model` loads. Registered models name this module, so it never moves."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from faithful_agent.core.agent import Observation, Question, question_of
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.store.text import parse_json
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.loading import load_policy_agent
from faithful_agent.serving.packaging import checkpoint_in

_ANSWERING = Lock()  # MLflow's server calls from several threads, and decoding changes the model's layers


@dataclass(frozen=True)
class _Model:
    agent: PolicyAgent

    def predict(self, model_input: Any, params: object = None) -> Any:
        try:
            reads_elements = self.agent.policy.settings.elements
            questions = [_question(row, reads_elements) for row in model_input.to_dict("records")]
            with _ANSWERING:
                answers = self.agent.answer(questions)
        except InputError as error:  # MLflow's server answers this kind with 400
            raise MlflowException.invalid_parameter_value(str(error)) from None
        rows = [(answer.thought, json.dumps(answer.to_json()["action"]), answer.text) for answer in answers]
        return pd.DataFrame(rows, columns=["thought", "action", "text"], index=model_input.index)


def _question(row: dict[str, Any], reads_elements: bool) -> Question:
    given = {name: value for name, value in row.items() if pd.isna(value) is not True}
    history = given.get("history", [])
    with located("history"):
        entries = parse_json(history or "[]") if isinstance(history, str) else history
        if not isinstance(entries, list | tuple | np.ndarray):
            raise InputError('expected a list, such as [{"action": {"action": "open", "text": "Clock"}}]')
        history = list(map(_entry, entries))
    elements = given.get("elements", ()) if reads_elements else ()
    with located("elements"):
        elements = parse_json(elements or "[]") if isinstance(elements, str) else elements
        if isinstance(elements, dict):
            raise InputError("expected a list. MLflow spreads one in a lone row over rows, so give predict([row])")
    seen = Observation(
        given.get("screenshot", b""),
        given.get("goal", ""),
        history=history,
        elements=elements,
        instruction=given.get("instruction") or None,
        can_open=bool(given.get("can_open", True)),
    )
    return question_of(seen)


def _entry(given: Any) -> Any:
    """As in `Observation.history`, from that or from a bare action. In JSON a screenshot is base64."""
    if not isinstance(given, dict) or isinstance(given.get("action"), str):
        return {"action": given}
    if not isinstance(given.get("screenshot"), str):
        return given
    try:
        return given | {"screenshot": base64.b64decode(given["screenshot"])}
    except ValueError:
        raise InputError("a screenshot is the bytes of an image file, and in JSON their base64") from None


def _load_pyfunc(data_path: str) -> _Model:
    with checkpoint_in(Path(data_path)) as checkpoint:
        return _Model(load_policy_agent(checkpoint))
