"""From a REF to an agent that answers in this process."""

from collections.abc import Callable
from os import PathLike, fspath
from threading import Lock

from faithful_agent.core.agent import Answer, Observation, question_of
from faithful_agent.core.settings.model import FOREIGN_AGENT, Model
from faithful_agent.core.settings.params import ambient_params
from faithful_agent.core.workspace import paths
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.base_model import TINY, pin
from faithful_agent.engine.loading import base_config, load_policy_agent
from faithful_agent.serving.refs import resolved


def load_agent(ref: str | PathLike[str]) -> Callable[[Observation], Answer]:
    """The agent of a registry address such as `models:/NAME@champion`, a checkpoint, a model's folder or a hub id."""
    agent, answering = policy_agent(fspath(ref)), Lock()

    def answer(observation: Observation) -> Answer:
        question = question_of(observation, agent.policy.settings.elements)
        with answering:  # sampling swaps the model's layers while it runs
            (given,) = agent.answer([question])
        action = given.action.to_json() if given.action else None
        return Answer(action=action, thought=given.thought, text=given.text)

    return answer


def policy_agent(ref: str) -> PolicyAgent:
    """A stock Qwen3-VL or Qwen3.5 is asked in its own dialect."""
    with resolved(ref, ambient_params(paths.PARAMS).runtime) as found:
        if isinstance(found, Model) and found.name not in TINY and base_config(pin(found)).model_type[:5] == "qwen3":
            found = found.model_copy(update=FOREIGN_AGENT)
        return load_policy_agent(found)
