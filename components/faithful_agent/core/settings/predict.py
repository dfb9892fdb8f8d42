from pydantic import Field

from faithful_agent.core.plugins import PluginKind
from faithful_agent.core.settings.ingest import EnvironmentChoice
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.section import Count, PositiveCount, Section


class Predict(Section):
    batch_size: PositiveCount = 256
    blank_floor: bool = False
    whole_tasks: Count = 0
    live_traps: list[str] = Field(default=["occlusion", "removal"])


class WholeTasks(Section):
    """All that driving them needs, from several sections. It goes into the fingerprint of `predict`."""

    environment: EnvironmentChoice
    count: PositiveCount
    traps: Perturb

    def plugins_used(self) -> dict[PluginKind, list[str]]:
        return {"environment": [self.environment.type], "trap": self.traps.families(held_out=False)}
