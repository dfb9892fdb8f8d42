from typing import Literal

from pydantic import Field, field_validator

from faithful_agent.config.section import Amount, Count, Fraction, PositiveAmount, PositiveCount, Section
from faithful_agent.config.training import Training


class Guae(Section):
    anchors: bool = True
    tempering: bool = True


class Rft(Training):
    learning_rate: PositiveAmount = 4e-5
    batch_size: PositiveCount = 16
    preset: Literal["guae", "grpo", "dapo", "gspo", "reinforce_pp", "continued_sft"] = "guae"
    guae: Guae = Guae()
    resamples: Count = 3
    steps: PositiveCount = 12
    rollouts: PositiveCount = Field(default=8, ge=2)
    temperature: PositiveAmount = 1.0
    updates_per_rollout: PositiveCount = 1
    kl_weight: Amount = 0.01
    match_weight: Fraction = 0.85

    @field_validator("match_weight")
    @classmethod
    def _keeps_right_above_wrong(cls, weight: float) -> float:
        if weight <= 5 / 7:
            raise ValueError("must be above 5/7 (0.714), or a wrong action could score as high as a right one")
        return weight
