# ruff: noqa: TID252
# lazy-loader reads this file, and takes only relative imports.
from .core.agent import Answer as Answer
from .core.agent import Observation as Observation
from .core.dialect import register_dialect as register_dialect
from .core.environment import register_environment as register_environment
from .data.hierarchy import read_elements as read_elements
from .data.recorder import Recorder as Recorder
from .data.sources import register_reader as register_reader
from .method.advantages import guae as guae
from .method.advantages import register_estimator as register_estimator
from .method.reward.terms import register_reward as register_reward
from .method.traps.edits import register_trap as register_trap
from .pipeline.flows.ablation import Ablation as Ablation
from .pipeline.flows.retraining import Retraining as Retraining
from .serving.agents import load_agent as load_agent
from .serving.contract import Contract as Contract
from .tools.guard.verdict import Guard as Guard
