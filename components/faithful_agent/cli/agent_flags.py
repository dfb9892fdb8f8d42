"""The flags that name an agent and say how to ask it, for the commands that take one."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _flags(
    model: Annotated[str, Option(metavar="REF", help="The model; with --endpoint, its name there.")] = "",
    agent: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="A function of an Observation; see docs/agents.md.")
    ] = None,
    endpoint: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible server, or MLflow's .../invocations.")
    ] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="ui_tars, autoglm, compact or a plug-in's. [default: mobile_use]")
    ] = None,
    coordinates: Annotated[
        str | None, Option(metavar="grid_1000|pixels", help="Of its answers. [default: grid_1000; for ui_tars, pixels]")
    ] = None,
    prompt: Annotated[
        Path | None, Option(metavar="FILE", help="An endpoint's own prompt, as a Jinja template.")
    ] = None,
    history: Annotated[
        str | None, Option(metavar="words|turns", help="How an endpoint is told of earlier steps.")
    ] = None,
    history_images: Annotated[
        int | None, Option(min=0, help="Earlier turns that keep their screenshot. [default: 0]")
    ] = None,
    request: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A parameter of each request; null leaves one out.")
    ] = None,
    max_pixels: Annotated[int | None, Option(min=1, help="Of a screenshot. [default: 1310720]")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="Of an answer. [default: 512]")] = None,
    screen_text: Annotated[bool, Option("--screen-text", help="Put what OCR reads into the prompt.")] = False,
    elements: Annotated[bool, Option("--elements", help="List the screen's elements in the prompt.")] = False,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For an answer of a function or an endpoint. [default: 120]")
    ] = None,
    key_variable: Annotated[str, Option(metavar="NAME", help="Holds the endpoint's key.")] = "OPENAI_API_KEY",
) -> None:
    """Each is the field of that name in `AgentChoice`."""


def with_agent_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the flags in place of the command's parameter `flags`, which gets those that are given, by name."""
    flags = inspect.signature(_flags).parameters

    @wraps(command)
    def gathered(**values: Any) -> None:
        given = {name: value for name, flag in flags.items() if (value := values.pop(name)) != flag.default}
        command(flags=given, **values)

    own = inspect.signature(command).parameters.values()
    shown = [each for parameter in own for each in (flags.values() if parameter.name == "flags" else [parameter])]
    gathered.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in shown}
    return gathered
