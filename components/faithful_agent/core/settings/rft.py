from typing import Literal, Self

from pydantic import Field, model_validator

from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.settings.section import (
    Amount,
    Count,
    Fraction,
    PluginSettings,
    PositiveAmount,
    PositiveCount,
    Section,
)
from faithful_agent.core.settings.training import Training

CONTINUED_SFT = "continued_sft"  # a preset that is no estimator


class Guae(Section):
    anchors: bool = True
    tempering: bool = True


class Rft(Training):
    learning_rate: PositiveAmount = 6e-5
    batch_size: PositiveCount = 24
    preset: str = "guae"
    guae: Guae = Guae()
    resamples: Count = 3
    uniform_share: Fraction = 1.0
    fresh_traps: list[str] = Field(default=["absent", "goal_shift"])
    recovery_share: Fraction = 0.0
    learn_from: Literal["steps", "outcomes"] = "steps"
    validation_tasks: PositiveCount = 100
    min_gain: Fraction | None = 0.02
    fall_back: bool = True
    steps: Count = 4
    rollouts: PositiveCount = Field(default=4, ge=2)
    temperature: PositiveAmount = 1.0
    updates_per_rollout: PositiveCount = 1
    kl_weight: Amount = 0.01
    match_weight: Fraction = 0.85
    rewards: dict[str, Fraction] = Field(default={})
    plugins: PluginSettings = Field(default={})

    @property
    def reinforces(self) -> bool:
        """Whether it samples and rewards at all."""
        return self.preset != CONTINUED_SFT

    def recovery_prompts(self) -> int:
        return round(self.recovery_share * self.batch_size)

    def reward_weights(self) -> dict[str, float]:
        """Further terms take their weights from ours in proportion."""
        ours = 1 - sum(self.rewards.values())
        return {"match": ours * self.match_weight, "consistency": ours * (1 - self.match_weight), **self.rewards}

    def plugins_used(self) -> dict[PluginKind, list[str]]:
        if not self.reinforces:
            return {"estimator": [], "reward": list(self.rewards)}
        return {"estimator": [self.preset], "reward": list(self.reward_weights())}

    @model_validator(mode="after")
    def _keeps_right_above_wrong(self) -> Self:
        if self.rewards.keys() & {"match", "consistency"}:
            raise ValueError("match_weight weighs match against consistency; take them out of `rewards`")
        if self.reward_weights()["match"] <= 5 / 7:
            raise ValueError(
                "match_weight, times what `rewards` leaves of 1, must be above 5/7 (0.714), or a wrong action could "
                "score as high as a right one"
            )
        return self
