from faithful_agent.config.section import Fraction, Section, Seed


class Rates(Section):
    """The share of suitable steps that get a trap of each family. 0 turns a family off."""

    occlusion: Fraction = 0.2
    removal: Fraction = 0.25
    goal_shift: Fraction = 0.55


class Perturb(Section):
    seed: Seed = 0
    rates: Rates = Rates()
    control_rate: Fraction = 0.6
    train_controls: bool = True
