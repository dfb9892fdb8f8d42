"""The `faithful-agent` command. Each subcommand imports what it needs, so that `--help` is instant."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from faithful_agent.domain.errors import InputError, located
from faithful_agent.store import workspace

_ENVIRONMENT = {
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # On a CPU, torch keeps a bf16 kernel for each shape that it meets. Ours never repeat, and they add up to gigabytes.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
}

app = typer.Typer(
    help="Train phone GUI agents that act on what the screen shows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    profile: Annotated[str, typer.Option(help="The profile to start from.")] = "laptop",
) -> None:
    """Make a new workspace, with git and DVC ready."""
    from faithful_agent.cli.new_workspace import create_workspace

    create_workspace(folder, profile)
    print(f"Made a workspace with the {profile} profile. Next: run `dvc repro` in {folder}")


@app.command()
def profile(name: Annotated[str, typer.Argument(help="laptop, or a file in profiles/.")]) -> None:
    """Switch params.yaml to a profile, keeping your own edits."""
    from faithful_agent.config.profiles import switch_profile
    from faithful_agent.store.atomic import write_bytes

    text, kept = switch_profile(workspace.PARAMS, workspace.PROFILES, name)
    write_bytes(workspace.PARAMS, text.encode())
    print(f"{workspace.PARAMS} now has the {name} profile.")
    for edit in kept:
        print(f"  kept your {edit}")


@app.command()
def stage(name: Annotated[str, typer.Argument(help="A stage of dvc.yaml, such as sft or predict@rft.")]) -> None:
    """Run one stage. This is what dvc.yaml calls."""
    from faithful_agent.runners.local import run_stage

    run_stage(name)


@app.command()
def ingest(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Files or folders, or the word demo.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to store the dataset.")],
) -> None:
    """Read AndroidControl, AITZ or step logs into a stored dataset. The format is detected."""
    from faithful_agent.config.params import ambient_params, validate_params
    from faithful_agent.stages.ingest.stage import run
    from faithful_agent.store.dataset import check_replaceable

    check_replaceable(out)
    settings = ambient_params(workspace.PARAMS).ingest.model_dump() | {"sources": sources}
    run(validate_params({"ingest": settings}).ingest, out.resolve())


@app.command()
def steps(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A stored dataset.")]) -> None:
    """Print a stored dataset as a step log, which can be ingested again."""
    from faithful_agent.stages.ingest.step_log import to_line
    from faithful_agent.store.dataset import read_steps
    from faithful_agent.store.screenshots import Screenshots

    screenshots = Screenshots((folder.resolve(),))
    for step in read_steps(folder):
        if step.kind != "general":
            raise InputError(f"{folder} holds traps, which are no episodes; name a dataset that ingest made")
        _print_json(to_line(step, screenshots.path(step.screenshot)))


@app.command()
def act(
    model: Annotated[str, typer.Option(metavar="REF", help="A hub id, a folder, or models:/NAME@ALIAS.")],
    screenshot: Annotated[Path, typer.Option(exists=True, dir_okay=False, help="A PNG, JPEG or WebP file.")],
    goal: Annotated[str, typer.Option(help="What the user wants done.")],
    history: Annotated[str | None, typer.Option(help="The earlier actions, as a JSON list.")] = None,
    instruction: Annotated[str | None, typer.Option(help="This step in words, for a model trained so.")] = None,
    can_open: Annotated[bool, typer.Option("--open/--no-open", help="Whether `open` is on offer.")] = True,
) -> None:
    """Print one thought and action as JSON, in the screenshot's pixels."""
    from faithful_agent.config.params import ambient_params
    from faithful_agent.serving.refs import resolve
    from faithful_agent.serving.request import observe

    with located(screenshot):
        observation = observe(screenshot.read_bytes(), goal, history, instruction, can_open)
    (answer,) = resolve(model, ambient_params(workspace.PARAMS).runtime).answer([observation])
    _print_json(answer.to_json())


def _print_json(value: object) -> None:
    sys.stdout.buffer.write(json.dumps(value, ensure_ascii=False).encode() + b"\n")


def main() -> None:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    try:
        app()
    except (InputError, PermissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
