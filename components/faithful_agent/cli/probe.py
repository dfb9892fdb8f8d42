"""The steps on which an export is checked: the workspace's test steps, or else the demo phone's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import DemoSource, Ingest
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.core.store.predictions import read_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.engine.checkpoint import weights_of
from faithful_agent.serving.export import Probe


@contextmanager
def probe_for(checkpoint: Path, count: int, runtime: Runtime) -> Iterator[Probe]:
    datasets = tuple(dataset for dataset in paths.DATASETS if DATASET.path(dataset).exists())
    if steps := _some_test_steps(datasets, count):
        stored = [read_predictions(file) for file in paths.ANSWERS.values() if file.exists()]
        weights, ids = weights_of(checkpoint), {step.id for step in steps}
        gated = next((each.answers for each in stored if each.weights == weights and ids <= each.answers.keys()), None)
        yield Probe(steps, Screenshots(datasets), gated)
        return
    say("There are no test steps here, so the export is checked on the demo phone's screens.")
    with TemporaryDirectory() as scratch:
        demo = (Path(scratch, "demo"),)
        ingest_sources(Ingest(sources=[DemoSource(train_phones=0, validation_phones=0)]), runtime, demo[0])
        yield Probe(_some_test_steps(demo, count), Screenshots(demo), None)


def _some_test_steps(datasets: tuple[Path, ...], count: int) -> list[Step]:
    return sorted(read_steps(*datasets, split="test"), key=lambda step: draw("export", step.id))[:count]
