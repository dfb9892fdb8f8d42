from faithful_agent.core.settings.section import Count, PositiveCount, Section


class Predict(Section):
    batch_size: PositiveCount = 256
    blank_floor: bool = False
    whole_tasks: Count = 0
