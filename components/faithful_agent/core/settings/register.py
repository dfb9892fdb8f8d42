from pydantic import Field

from faithful_agent.core.settings.section import Count, Fraction, Section


class Gate(Section):
    trap_sr: Fraction = 0.80
    family_sr: Fraction = 0.60
    trap_drop_from_sft: Fraction = 0.02
    general_sr: Fraction = 0.60
    general_drop_from_base: Fraction = 0.02
    general_drop_from_sft: Fraction = 0.05
    control_ratio: Fraction = 0.8
    over_abstention: Fraction = 0.10
    held_out_sr: Fraction | None = None
    use_intervals: bool = False
    trap_steps: Count = 100
    family_steps: Count = 20
    general_steps: Count = 100
    control_steps: Count = 30


class Register(Section):
    name: str = Field(default="faithful-agent", pattern=r"^[\w.-]+$")
    allow_small_test_set: bool = False
    gate: Gate = Gate()

    @property
    def is_rehearsal(self) -> bool:
        """The name itself waives the refusals, so that no edit can waive them for a real model."""
        return self.name == "rehearsal"
