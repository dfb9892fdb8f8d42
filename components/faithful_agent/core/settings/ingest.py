from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from faithful_agent.core.errors import InputError
from faithful_agent.core.plugins import PluginKind, names
from faithful_agent.core.settings.section import (
    Address,
    Count,
    Fraction,
    PluginSettings,
    PositiveAmount,
    PositiveCount,
    Section,
    Seed,
    configured,
)
from faithful_agent.core.steps import Split


class DemoSource(Section):
    type: Literal["demo"] = "demo"
    seed: Seed = 0
    train_phones: Count = 21
    validation_phones: Count = 4
    test_phones: Count = 15
    setbacks: bool = True

    @property
    def steps_per_phone(self) -> int:
        """Roughly."""
        return 21 if self.setbacks else 17


class EnvironmentChoice(Section):
    """Any further key is a setting of the environment."""

    model_config = ConfigDict(extra="allow")

    type: str

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        try:
            configured("environment", self.type, {self.type: self.settings})
        except InputError as error:  # these settings stand here, and not under `plugins`
            raise InputError(str(error).removeprefix("plugins.")) from None
        return self


class EnvironmentSource(EnvironmentChoice):
    """Its solver's episodes, counted for each task that is not held out."""

    train_episodes: Count = 40
    validation_episodes: Count = 4
    test_episodes: Count = 8
    setback_share: Fraction = 0.2  # of the episodes: before one tap the history has a recovery, as after a trap

    def episodes(self) -> dict[Split, int]:
        return {"train": self.train_episodes, "validation": self.validation_episodes, "test": self.test_episodes}


class Sample(Section):
    """The most steps to take from each split. None takes all."""

    train: Count | None = None
    validation: Count | None = None
    test: Count | None = None


class PathSource(Section):
    type: Literal["path"] = "path"
    path: Address
    name: str | None = Field(default=None, pattern=r"^[\w.-]+$")
    coordinates: Literal["pixels", "fractions", "grid_1000"] | None = None
    also_read: list[str] = Field(default=[])
    split: Split | None = None
    sample: Sample = Sample()


def names_environment(source: str) -> bool:
    """A folder of the same name goes first, but for the demo phone."""
    return source == "demo" or (source in names("environment") and not Path(source).exists())


def _spell_out(source: Any) -> Any:
    if isinstance(source, str):
        return {"type": source} if names_environment(source) else {"type": "path", "path": source}
    if isinstance(source, dict) and "type" not in source:
        return {"type": "path", **source}
    return source


def _kind(source: Any) -> str:
    kind = source.get("type") if isinstance(source, dict) else getattr(source, "type", "path")
    return kind if kind in ("demo", "path") else "environment"


Source = Annotated[
    Annotated[DemoSource, Tag("demo")]
    | Annotated[PathSource, Tag("path")]
    | Annotated[EnvironmentSource, Tag("environment")],
    Discriminator(_kind),
    BeforeValidator(_spell_out),
]


class Limits(Section):
    image_megapixels: PositiveAmount = 64
    line_mib: PositiveAmount = 16
    record_mib: PositiveAmount = 1024
    hierarchy_nodes: PositiveCount = 50_000
    hierarchy_depth: PositiveCount = 500
    history_actions: PositiveCount = 100


class Ingest(Section):
    sources: list[Source] = Field(default=[DemoSource()], min_length=1)
    seed: Seed = 0
    split_by: Literal["episode", "app"] = "episode"
    validation_share: Fraction = 0.1
    test_share: Fraction = 0.1
    drop_near_duplicates: bool = True
    max_bad_records: Count = 0
    ocr: Literal["never", "without_elements", "always"] = "without_elements"
    recoveries: bool = True
    teacher_model: str | None = None
    limits: Limits = Limits()
    plugins: PluginSettings = Field(default={})

    def plugins_used(self) -> dict[PluginKind, list[str]]:
        """Each reader is asked whether a file is its own."""
        return {"reader": names("reader")}

    def environments_used(self) -> dict[PluginKind, list[str]]:
        return {"environment": [source.type for source in self.environments()]}

    def environments(self) -> list[EnvironmentSource]:
        return [source for source in self.sources if isinstance(source, EnvironmentSource)]

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.validation_share + self.test_share > 1:
            raise ValueError("validation_share and test_share add up to more than 1")
        return self
