from faithful_agent.config.section import Fraction, PositiveAmount, PositiveCount, Section, Seed


class Training(Section):
    """What SFT and RFT both set."""

    seed: Seed = 0
    learning_rate: PositiveAmount
    warmup_share: Fraction = 0.05
    max_grad_norm: PositiveAmount = 1.0
    batch_size: PositiveCount
    tasks_per_screen: PositiveCount = 6
    micro_batch_tokens: PositiveCount = 1024
    validations: PositiveCount = 2
    validation_steps: PositiveCount = 256
