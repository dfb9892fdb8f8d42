from typing import ClassVar

from faithful_agent.core.settings.section import Fraction, PositiveAmount, PositiveCount, Section, Seed


class Training(Section):
    """What SFT and RFT both set."""

    # These trade speed for memory and change nothing but rounding, so a training resumes across a change.
    FOR_MEMORY: ClassVar = {"micro_batch_tokens", "gradient_checkpointing", "answer_batch_size"}

    seed: Seed = 0
    learning_rate: PositiveAmount
    warmup_share: Fraction = 0.05
    max_grad_norm: PositiveAmount = 1.0
    batch_size: PositiveCount
    tasks_per_screen: PositiveCount = 6
    micro_batch_tokens: PositiveCount = 1024
    gradient_checkpointing: bool = False
    answer_batch_size: PositiveCount = 96
    validations: PositiveCount = 1
    validation_steps: PositiveCount = 256
