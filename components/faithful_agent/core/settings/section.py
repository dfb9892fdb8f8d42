"""What all sections of params.yaml share: checked keys and values, and the settings of plug-ins."""

import inspect
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PydanticUserError,
    ValidationError,
    create_model,
    model_validator,
)

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError, without_passwords
from faithful_agent.core.plugins import Plugin, PluginKind


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not true or false")
    return value


def _no_password(address: str) -> str:
    if without_passwords(address) != address:
        raise ValueError("holds credentials, and git, DVC and MLflow would keep them; give them in the environment")
    return address


Address = Annotated[str, Field(min_length=1), AfterValidator(_no_password)]
Seed = Annotated[int, BeforeValidator(_no_switch), Field(ge=0, lt=2**32)]
Count = Annotated[int, BeforeValidator(_no_switch), Field(ge=0)]
PositiveCount = Annotated[int, BeforeValidator(_no_switch), Field(gt=0)]
Amount = Annotated[float, BeforeValidator(_no_switch), Field(ge=0)]
PositiveAmount = Annotated[float, BeforeValidator(_no_switch), Field(gt=0)]
Fraction = Annotated[float, BeforeValidator(_no_switch), Field(ge=0, le=1)]
# By the plug-in's name. They are its function's keyword-only parameters, and are checked as a section's keys are.
PluginSettings = dict[str, dict[str, Any]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) and cls.model_config["extra"] == "forbid" else ():
            if key not in known:
                nearest = get_close_matches(str(key).lower(), known, n=1, cutoff=0.5)
                hint = f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return given


def problems(error: ValidationError, *within: str) -> str:
    """Each with its key, a line each."""
    return "\n  ".join(
        f"{'.'.join(map(str, (*within, *each['loc']))) or 'top level'}: {each['msg'].removeprefix('Value error, ')}"
        for each in error.errors()
    )


def configured(kind: PluginKind, name: str, given: Mapping[str, Mapping[str, Any]] | None = None) -> Any:
    """The trap family, reward term, preset, reader or dialect of this name, with its part of `given` applied."""
    plugin = plugins.find(kind, name)
    try:
        settings = _section(plugin).model_validate((given or {}).get(name, {}))
    except ValidationError as error:
        raise InputError(problems(error, "plugins", name)) from None
    return plugin.build(**dict(settings))


def check(used: Mapping[PluginKind, list[str]], given: PluginSettings) -> None:
    """For the validator of a section, which uses these plug-ins and holds their settings."""
    for name in given:
        if all(plugins.is_ours(plugins.module_of(kind, name)) for kind in used if name in plugins.names(kind)):
            raise InputError(f"plugins.{name}: no {' or '.join(used)} plug-in has this name")
    for kind, names in used.items():
        for name in {*names, *given.keys() & plugins.names(kind)}:
            if not plugins.is_ours(plugins.module_of(kind, name)):
                configured(kind, name, given)


@cache
def _section(plugin: Plugin) -> type[Section]:
    try:
        fields: dict[str, Any] = {
            name: (
                Any if each.annotation is each.empty else _resolved(each.annotation, plugin),
                ... if each.default is each.empty else each.default,
            )
            for name, each in inspect.signature(plugin.source).parameters.items()
            if each.kind is each.KEYWORD_ONLY
        }
        return create_model(plugin.name, __base__=Section, **fields)
    except (NameError, PydanticUserError) as error:
        raise InputError(f"the settings of the {plugin.kind} {plugin.name!r} cannot be checked: {error}") from None


def _resolved(annotation: object, plugin: Plugin) -> object:
    """One at a time, since the other parameters may name types that are imported only for a type checker."""
    holder = SimpleNamespace(__annotations__={"setting": annotation})
    return get_type_hints(holder, vars(sys.modules[plugin.module]), include_extras=True)["setting"]
