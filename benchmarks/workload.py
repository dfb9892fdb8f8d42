"""Steps of the demo phone, and a model for them as we load it and as transformers does."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from faithful_agent.cli.main import ENVIRONMENT
from faithful_agent.core.dialect import Dialect
from faithful_agent.core.settings.ingest import DemoSource, Ingest
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.engine.architectures import architecture_of
from faithful_agent.engine.loading import best_device, read_base, working_precision


@dataclass(frozen=True)
class Workload:
    model: Model
    steps: list[Step]
    folder: Path

    @classmethod
    def on_the_demo_phone(cls, model: Model, folder: Path) -> "Workload":
        os.environ.update(ENVIRONMENT | dict(os.environ))
        source = DemoSource(train_phones=4, validation_phones=0, test_phones=0, setbacks=False)
        ingest_sources(Ingest(sources=[source]), Runtime(), folder / "steps")
        return cls(model, list(read_steps(folder / "steps")), folder)

    @property
    def screenshots(self) -> Screenshots:
        return Screenshots((self.folder / "steps",))

    @property
    def runtime(self) -> Runtime:
        return Runtime(cache_dir=str(self.folder / "cache"))

    def dtype(self, training: bool = True) -> torch.dtype:
        return working_precision(self.model, best_device(), training)

    def on_distinct_screens(self, count: int) -> list[Step]:
        return list({step.screenshot: step for step in self.steps}.values())[:count]

    def stock(self, dtype: torch.dtype) -> tuple[Any, Any]:
        """The model as transformers gives it, and a processor with our pixel budget."""
        model, processor = read_base(self.model, dtype)
        images, options = (
            processor.image_processor,
            architecture_of(model.config).image_options(processor, self.model.max_pixels),
        )
        processor.image_processor = type(images).from_dict(images.to_dict() | options)
        return model.to(best_device()), processor

    def messages(self, step: Step) -> list[dict[str, object]]:
        dialect: Dialect = configured("dialect", self.model.dialect)
        text = dialect.render_prompt(step.goal, step.history, step.size, None, step.can_open)
        return dialect.messages({"type": "image"}, text)
