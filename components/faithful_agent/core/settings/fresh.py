"""What RFT needs of other sections to make steps of its own.

It goes into the stage's fingerprint, and not into its `params` in dvc.yaml. So a change to the rest of `perturb`,
such as a held-out family, costs no training.
"""

from collections.abc import Mapping, Sequence, Set
from typing import Self

from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.settings.ingest import EnvironmentChoice
from faithful_agent.core.settings.perturb import Perturb, Rates
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.section import Section, configured


class Fresh(Section):
    traps: Perturb | None = None  # with rates for the fresh families and `dead_end` alone
    excluded: tuple[str, ...] = ()  # the lines of excluded.txt that name one of their traps or controls
    environment: EnvironmentChoice | None = None  # that the policy drives
    live_traps: Perturb | None = None  # that it meets there

    @classmethod
    def of(cls, rft: Rft, perturb: Perturb, environment: EnvironmentChoice | None, excluded: Set[str]) -> Self:
        if not rft.reinforces or not rft.steps:
            return cls()
        if rft.learn_from == "outcomes":
            return cls(environment=environment)
        trained = perturb.families(held_out=False)
        fresh = {family: perturb.rate(family) for family in trained if family in rft.fresh_traps}
        # While `dead_end` is trained, no other family may teach Back on a second visit.
        giving_up = {"dead_end": perturb.rate("dead_end")} if "dead_end" in trained else {}
        environment = environment if rft.recovery_prompts() else None
        live = [family for family in trained if environment and can_be_live(family, perturb)]
        return cls(
            traps=_only(giving_up | fresh, perturb) if fresh else None,
            excluded=tuple(sorted(line for line in excluded if any(f"/{family}-" in line for family in fresh))),
            environment=environment,
            live_traps=always(live, perturb) if environment else None,
        )

    def plugins_used(self) -> dict[PluginKind, list[str]]:
        """All whose code makes these steps."""
        traps = [name for each in (self.traps, self.live_traps) if each for name in each.families(held_out=False)]
        return {"trap": traps, "environment": [self.environment.type] if self.environment else []}


def can_be_live(name: str, perturb: Perturb) -> bool:
    """Whether the family paints over a target, and the task can go on afterwards."""
    family = configured("trap", name, perturb.plugins)
    return hasattr(family, "look") and not family.action.status


def always(families: Sequence[str], perturb: Perturb) -> Perturb:
    """The settings of live traps."""
    return _only(dict.fromkeys(families, 1), perturb).model_copy(update={"control_rate": 0})


def _only(rates: Mapping[str, float], perturb: Perturb) -> Perturb:
    narrowed = {
        "rates": Rates.model_validate({**dict.fromkeys(Rates.model_fields, 0), **rates}),
        "held_out": [],
        "plugins": {name: settings for name, settings in perturb.plugins.items() if name in rates},
    }
    return perturb.model_copy(update=narrowed)
