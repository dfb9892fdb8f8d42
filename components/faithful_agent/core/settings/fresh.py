"""What RFT needs of other sections to make steps of its own.

It goes into the stage's fingerprint, and not into its `params` in dvc.yaml. So a change to the rest of `perturb`,
such as a held-out family, costs no training.
"""

from collections.abc import Set
from typing import Self

from faithful_agent.core.settings.ingest import DemoSource, Ingest
from faithful_agent.core.settings.perturb import Perturb, Rates
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.section import Section


class Fresh(Section):
    traps: Perturb | None = None  # with rates for the fresh families and `dead_end` alone
    excluded: tuple[str, ...] = ()  # the lines of excluded.txt that name one of their traps or controls
    demo: DemoSource | None = None  # whose training phones the policy drives
    demo_traps: tuple[str, ...] = ()  # the families that it meets there

    @classmethod
    def of(cls, rft: Rft, perturb: Perturb, ingest: Ingest, excluded: Set[str]) -> Self:
        if not rft.reinforces or not rft.steps:
            return cls()
        trained = perturb.families(held_out=False)
        fresh = {family: perturb.rate(family) for family in trained if family in rft.fresh_traps}
        # While `dead_end` is trained, no other family may teach Back on a second visit.
        giving_up = {"dead_end": perturb.rate("dead_end")} if "dead_end" in trained else {}
        narrowed = {
            "rates": Rates.model_validate(dict.fromkeys(Rates.model_fields, 0) | giving_up | fresh),
            "held_out": [],
            "plugins": {name: settings for name, settings in perturb.plugins.items() if name in fresh},
        }
        demos = [each for each in ingest.sources if isinstance(each, DemoSource) and each.train_phones]
        demo = demos[0] if demos and rft.recovery_prompts() else None
        return cls(
            traps=perturb.model_copy(update=narrowed) if fresh else None,
            excluded=tuple(sorted(line for line in excluded if any(f"/{family}-" in line for family in fresh))),
            demo=demo,
            demo_traps=tuple(family for family in trained if demo and family in Rates.model_fields),  # no plug-ins
        )

    def families(self) -> list[str]:
        """All whose code makes these steps."""
        return [*(self.traps.families(held_out=False) if self.traps else ()), *self.demo_traps]
