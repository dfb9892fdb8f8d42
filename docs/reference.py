"""Prints reference.md: the commands from their own help, and the parameters from params.yaml."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from faithful_agent.cli.main import app
from faithful_agent.evaluate.report.terms import table

_KEY = re.compile(r"( *)(\w+):\s*(.*?)\s*(?:#\s(.*))?")


def _commands(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for part, each in command.commands.items():
            yield from () if each.hidden else _commands(each, f"{name} {part}")
        return
    rows = [[_cell(_spelling(each)), _cell(_meaning(each))] for each in command.params]
    yield "\n\n".join([f"### {name}", command.help, *([table(["Argument", "Meaning"], rows)] if rows else [])])


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return f"`{parameter.metavar or parameter.name.upper()}`"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"`{names}`" if parameter.is_flag else f"`{names} {parameter.metavar or parameter.name.upper()}`"


def _meaning(parameter: Any) -> str:
    has_default = parameter.default not in (None, "") and not isinstance(parameter.default, bool)
    return f"{parameter.help or ''}{f' [default: {parameter.default}]' * has_default}".strip()


def _parameters(text: str) -> Iterator[str]:
    """The tests hold params.yaml equal to the models' defaults."""
    sections: dict[str, list[list[str]]] = {}
    path: list[str] = []
    for line in text.splitlines():
        found = _KEY.fullmatch(line)
        if found and "sources" not in path[: len(found[1]) // 2]:
            path = [*path[: len(found[1]) // 2], found[2]]
            if found[3] or found[4]:
                row = [f"`{'.'.join(path)}`", f"`{found[3]}`" if found[3] else "", found[4] or ""]
                sections.setdefault(path[0], []).append(list(map(_cell, row)))
    return (f"### {name}\n\n{table(['Key', 'Default', 'Meaning'], rows)}" for name, rows in sections.items())


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


def reference() -> str:
    parts = [
        "# Commands and parameters",
        "`make docs` writes this page from the code and `params.yaml`. SR is a success rate. SFT and RFT are\n"
        "supervised and reinforcement fine-tuning, OCR reads a picture's text, and a REF\n"
        "[names a model](quickstart.md#asking-a-model).",
        "## Commands",
        *_commands(get_command(app), "faithful-agent"),
        "## Parameters",
        *_parameters((Path(__file__).parents[1] / "params.yaml").read_text(encoding="utf-8")),
    ]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(reference())
