"""ingest: read every source into one stored dataset."""

from faithful_agent.core.settings.params import Params
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.experiment import with_home_sources
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.pipeline.wiring import Logger


def stage(name: str, params: Params, tracked: Logger) -> None:
    tracked.log(0, ingest_sources(with_home_sources(params.ingest), params.runtime, paths.RECORDED))
