from typing import Literal

from faithful_agent.core.settings.section import PositiveAmount, PositiveCount
from faithful_agent.core.settings.training import Training


class Sft(Training):
    learning_rate: PositiveAmount = 8e-4
    batch_size: PositiveCount = 4
    tasks_per_screen: PositiveCount = 4
    epochs: PositiveAmount = 1.25
    tuning: Literal["lora", "full"] = "lora"
    lora_rank: PositiveCount = 16
    lora_alpha: PositiveCount = 32
