from pydantic import ConfigDict, Field

from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.settings.section import Count, Fraction, PluginSettings, Section, Seed


class Rates(Section):
    """The share of suitable steps that get a trap of each family. 0 turns one off, and is a plug-in's default."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Fraction] = Field(init=False)

    occlusion: Fraction = 0.2
    removal: Fraction = 0.25
    goal_shift: Fraction = 0.25
    absent: Fraction = 0.5
    dead_end: Fraction = 0.45
    relabel: Fraction = 0
    dialog: Fraction = 0
    loading: Fraction = 0
    moved: Fraction = 0
    error_page: Fraction = 0
    popup: Fraction = 0
    below: Fraction = 0


class Perturb(Section):
    seed: Seed = 0
    rates: Rates = Rates()
    held_out: list[str] = Field(default=["relabel", "dialog", "moved", "error_page"])
    max_traps: dict[str, Count] = Field(default={})
    control_rate: Fraction = 0.5
    train_controls: bool = True
    recoveries: bool = True
    plugins: PluginSettings = Field(default={})

    def rate(self, family: str) -> float:
        return float(dict(self.rates).get(family, 0))

    def plugins_used(self) -> dict[PluginKind, list[str]]:
        return {"trap": [*dict(self.rates), *self.held_out]}

    def families(self, held_out: bool) -> list[str]:
        return [family for family, rate in self.rates if rate > 0 and (family in self.held_out) == held_out]
