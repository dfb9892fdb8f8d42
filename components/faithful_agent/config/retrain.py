from faithful_agent.config.section import Amount, Count, PositiveAmount, Section


class Retrain(Section):
    min_new_steps: Count = 0
    retries: Count = 3
    retry_seconds: Amount = 30
    timeout_hours: PositiveAmount = 12
    gpu_timeout_hours: PositiveAmount = 144
