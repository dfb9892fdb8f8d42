from faithful_agent.config.section import Fraction, Section


class Promote(Section):
    automatic: bool = False
    margin: Fraction = 0.02
    after: str | None = None
