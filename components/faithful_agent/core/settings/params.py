"""params.yaml as a whole, and reading YAML as DVC does."""

import re
from collections.abc import Set
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.settings.annotate import Annotate
from faithful_agent.core.settings.evaluate import Evaluate
from faithful_agent.core.settings.fresh import Fresh, always, can_be_live
from faithful_agent.core.settings.ingest import DemoSource, EnvironmentChoice, Ingest, PathSource
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.predict import Predict, WholeTasks
from faithful_agent.core.settings.register import Register
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.runtime import Promote, Retrain, Runtime
from faithful_agent.core.settings.section import Section, check, problems
from faithful_agent.core.settings.sft import Sft

_DEEPEST, _MOST_VALUES = 50, 200_000
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?")


class _Plugins(BaseModel):
    plugins: list[str] = Field(default=[])


class Params(Section):
    """The defaults are the laptop profile."""

    profile: str = "laptop"
    plugins: list[str] = Field(default=[])
    environment: EnvironmentChoice | None = None
    model: Model = Model()
    ingest: Ingest = Ingest()
    perturb: Perturb = Perturb()
    annotate: Annotate = Annotate()
    sft: Sft = Sft()
    rft: Rft = Rft()
    predict: Predict = Predict()
    evaluate: Evaluate = Evaluate()
    # pydantic's metaclass owns the name `register`.
    registration: Register = Field(default=Register(), alias="register")
    retrain: Retrain = Retrain()
    promote: Promote = Promote()
    runtime: Runtime = Runtime()

    @field_validator("model", "ingest", "perturb", "rft")
    @classmethod
    def _knows_its_plugins(cls, section: Model | Ingest | Perturb | Rft) -> Section:
        check(section.plugins_used(), getattr(section, "plugins", {}))
        return section

    @field_validator("rft")
    @classmethod
    def _knows_its_fresh_traps(cls, section: Rft) -> Rft:
        for family in section.fresh_traps:
            plugins.module_of("trap", family)
        return section

    @field_validator("environment", mode="before")
    @classmethod
    def _may_be_a_name(cls, given: object) -> object:
        return {"type": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_what_whole_tasks_need(self) -> Self:
        if self.rft.learn_from == "outcomes" and not self.driven():
            raise ValueError("rft.learn_from: outcomes needs an environment; name one under `environment`")
        self.whole_tasks(self.predict.whole_tasks)
        return self

    def driven(self, name: str | None = None) -> EnvironmentChoice | None:
        """`environment`, or else the first source that is one. With a name, the first of that name."""
        sources = [
            EnvironmentChoice(type=each.type, **({} if isinstance(each, DemoSource) else each.settings))
            for each in self.ingest.sources
            if not isinstance(each, PathSource)
        ]
        return next((each for each in (self.environment, *sources) if each and name in (None, each.type)), None)

    def whole_tasks(self, count: int, name: str | None = None) -> WholeTasks | None:
        """Their traps take only the plug-ins' settings from `perturb`, so models of any recipe meet the same ones."""
        if not count:
            return None
        perturb = Perturb(plugins=self.perturb.plugins)
        if unfit := [family for family in self.predict.live_traps if not can_be_live(family, perturb)]:
            raise InputError(f"predict.live_traps: {unfit[0]} does not just hide a target for a while; take it out")
        environment = self.driven(name) or validate_params({"environment": name or "demo"}).environment
        assert environment
        return WholeTasks(environment=environment, count=count, traps=always(self.predict.live_traps, perturb))

    def fresh(self, excluded: Set[str]) -> Fresh:
        return Fresh.of(self.rft, self.perturb, self.driven(), excluded)

    def tracked(self) -> dict[str, Any]:
        """The sections that stages depend on. The environment reaches them through their fingerprints."""
        return self.model_dump(
            by_alias=True, exclude={"profile", "plugins", "environment", "retrain", "promote", "runtime"}
        )


def validate_params(document: Any) -> Params:
    """Loads the plug-ins first, since the sections may name them."""
    try:
        plugins.load(_Plugins.model_validate(document).plugins)
        return Params.model_validate(document)
    except ValidationError as error:
        raise InputError(problems(error)) from None


def load_params(path: Path) -> Params:
    document = read_yaml(path)
    with located(path):
        params = validate_params(document)
        if missing := [name for name in params.tracked() if name not in document]:
            raise InputError(f"DVC tracks the section {missing[0]!r}; add it (`{missing[0]}: {{}}` keeps the defaults)")
    return params


def ambient_params(path: Path) -> Params:
    """For commands that work anywhere: the workspace's parameters inside one, the defaults outside."""
    is_ours = path.exists() and "ingest" in read_yaml(path)
    return load_params(path) if is_ours else Params()


def read_yaml(path: Path) -> Any:
    """A YAML mapping with its comments, read with the parser that DVC uses."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        _check_extent(text, path)
        document = YAML().load(text)
    except FileNotFoundError:
        raise InputError(
            f"{path} is missing; run this in a workspace, or make one with `faithful-agent init`"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it with that encoding") from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:  # a tag, or a look, that the value does not live up to
        raise InputError(f"{path}{_bad_date(text)} cannot be read ({error}); if it is text, put it in quotes") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a mapping of sections")
    return document


def _check_extent(text: str, path: Path) -> None:
    """Aliases of aliases make a few lines stand for billions of values, which whoever walks the document meets."""
    anchored: dict[str, tuple[int, int]] = {}  # values and levels
    opened: list[tuple[str | None, int]] = []  # each open collection's anchor, and the count before it
    deepest = [0]  # the level reached within the document, and within each open collection
    values = 0
    for event in YAML().parse(text):
        if isinstance(event, events.CollectionStartEvent):
            anchored[event.anchor] = (_MOST_VALUES, 0)  # until it ends, an alias of it would be endless
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, events.CollectionEndEvent):
            (anchor, before), reached = opened.pop(), deepest.pop()
            anchored[anchor or ""] = (values - before, reached - len(opened))
            deepest[-1] = max(deepest[-1], reached)
        elif isinstance(event, events.NodeEvent):
            count, levels = anchored.get(event.anchor, (1, 0)) if isinstance(event, events.AliasEvent) else (1, 0)
            values, deepest[-1] = values + count, max(deepest[-1], len(opened) + levels)
        place = f"{path}, line {event.start_mark.line + 1}"
        if deepest[-1] > _DEEPEST:
            raise InputError(f"{place}: the YAML is nested over {_DEEPEST} levels deep; flatten it")
        if values > _MOST_VALUES:
            raise InputError(f"{place}: with its aliases the YAML holds over {_MOST_VALUES} values; use fewer")


def _bad_date(text: str) -> str:
    """The line and the value, which the parser's error does not name."""
    for event in YAML().parse(text):
        if isinstance(event, events.ScalarEvent) and not event.style and _DATE.match(event.value):
            try:
                YAML().load(event.value)
            except ValueError:
                return f", line {event.start_mark.line + 1}: the date {event.value}"
    return ": a value"
