"""Train phone GUI agents that act on what the screen shows and back off when the evidence is missing.

The names in `__all__` are the whole Python interface. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faithful_agent.core.exports import HOMES

if TYPE_CHECKING:
    from faithful_agent.core.agent import Answer, Observation
    from faithful_agent.core.dialect import register_dialect
    from faithful_agent.data.recorder import Recorder
    from faithful_agent.data.sources import register_reader
    from faithful_agent.method.advantages import guae, register_estimator
    from faithful_agent.method.reward.terms import register_reward
    from faithful_agent.method.traps.edits import register_trap
    from faithful_agent.pipeline.flows.ablation import Ablation
    from faithful_agent.pipeline.flows.retraining import Retraining
    from faithful_agent.serving.agents import load_agent
    from faithful_agent.serving.contract import Contract
    from faithful_agent.tools.guard.verdict import Guard

__all__ = [
    "Ablation",
    "Answer",
    "Contract",
    "Guard",
    "Observation",
    "Recorder",
    "Retraining",
    "guae",
    "load_agent",
    "register_dialect",
    "register_estimator",
    "register_reader",
    "register_reward",
    "register_trap",
]


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)
