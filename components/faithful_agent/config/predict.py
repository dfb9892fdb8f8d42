from faithful_agent.config.section import PositiveCount, Section


class Predict(Section):
    batch_size: PositiveCount = 96
