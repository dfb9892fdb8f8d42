"""Commands on trained models."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from faithful_agent.cli.output import print_json
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.progress import say
from faithful_agent.core.store.files import is_vacant, write_json
from faithful_agent.core.workspace import paths


def act(
    model: Annotated[str, typer.Option(metavar="REF", help="A hub id, a folder, or models:/NAME@ALIAS.")],
    screenshot: Annotated[Path, typer.Option(exists=True, dir_okay=False, help="A PNG, JPEG or WebP file.")],
    goal: Annotated[str, typer.Option(help="What the user wants done.")],
    hierarchy: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The screen's XML, for `model.elements`."),
    ] = None,
    history: Annotated[str | None, typer.Option(help="The earlier actions, as a JSON list.")] = None,
    instruction: Annotated[str | None, typer.Option(help="This step in words, for a model trained so.")] = None,
    can_open: Annotated[bool, typer.Option("--open/--no-open", help="Whether `open` is on offer.")] = True,
) -> None:
    """Print one thought and action as JSON, in the screenshot's pixels."""
    from faithful_agent.core.agent import observe
    from faithful_agent.core.settings.ingest import Limits
    from faithful_agent.core.tree import given_elements
    from faithful_agent.data.hierarchy import read_elements
    from faithful_agent.data.recording import read_file, read_screenshot
    from faithful_agent.serving.agents import policy_agent

    content = read_screenshot(screenshot, Limits())
    with located(screenshot):
        question = observe(content, goal, history, instruction, can_open)
    if hierarchy:
        dump = read_file(hierarchy)
        with located(hierarchy):
            question = replace(question, elements=given_elements(read_elements(dump, content), question.size))
    agent = policy_agent(model)
    if hierarchy and not agent.policy.settings.elements:
        say(f"warning: {model} was not trained with model.elements, so it is not shown the hierarchy")
    (answer,) = agent.answer([question])
    print_json(answer.to_json())


def promote(
    version: Annotated[int | None, typer.Argument(min=1, help="The candidate, unless given.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Skip the gate and the comparison. It is recorded.")] = False,
    runner: Annotated[str | None, typer.Option(metavar="local|docker|slurm", help="Where the two are scored.")] = None,
) -> None:
    """Make a version the champion, if it passed the gate and is not worse than the champion."""
    from faithful_agent.core.settings.params import ambient_params
    from faithful_agent.pipeline.runners.choice import chosen_runner, rescored
    from faithful_agent.pipeline.tracking.merit import NotPromotedError
    from faithful_agent.pipeline.tracking.promotion import Champion

    score = partial(rescored, runner=chosen_runner(runner), log=say)
    try:
        print(Champion(ambient_params(paths.PARAMS), say).promote(version, score, force))
    except NotPromotedError as refusal:
        raise InputError(f"{refusal}. Nothing has changed; --force promotes it anyway") from None


def rollback() -> None:
    """Give `champion` back to the version that the champion replaced."""
    from faithful_agent.core.settings.params import ambient_params
    from faithful_agent.pipeline.tracking.promotion import Champion

    print(Champion(ambient_params(paths.PARAMS), say).rollback())


def rescore(out: Path, refs: list[str], steps_only: bool = False) -> None:
    """Write each model's answers on the test steps to a file, for `promote` and `compare --rescore`."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.runners.choice import leave_to_gpu

    params = load_params(paths.PARAMS)
    leave_to_gpu(["rescore", str(out), *refs, *(["--steps-only"] if steps_only else [])], params)
    from faithful_agent.serving.rescore import rescore

    write_json(out, rescore(refs, params, paths.TESTED, steps_only))


def export(
    ref: Annotated[str, typer.Argument(metavar="REF", help="models:/NAME@ALIAS, models:/NAME/VERSION or a folder.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    adapter: Annotated[bool, typer.Option("--adapter", help="Write the LoRA adapter, not merged weights.")] = False,
    check_steps: Annotated[int, typer.Option(min=1, help="How many test steps to compare answers on.")] = 32,
    min_agreement: Annotated[float, typer.Option(min=0, max=1, help="The share that must agree.")] = 0.95,
) -> None:
    """Write a model for stock transformers or vLLM, with its contract, and check its answers."""
    if not is_vacant(folder):
        raise InputError(f"{folder} exists and is not an empty folder; name a new one")
    from faithful_agent.core.settings.params import ambient_params
    from faithful_agent.serving.agents import resolved
    from faithful_agent.serving.export import export, probe_for, serve_command

    runtime = ambient_params(paths.PARAMS).runtime
    with resolved(ref, runtime) as checkpoint:
        if not isinstance(checkpoint, Path):
            raise InputError(
                f"{ref} is no trained model; name a registered version, or a checkpoint such as models/rft"
            )
        with probe_for(checkpoint, check_steps, runtime) as probe:
            counts = export(checkpoint, folder.resolve(), probe, adapter, min_agreement)
    print(
        f"Wrote {folder}. Under stock transformers it gives the checkpoint's action on {counts['same_action']} of "
        f"{counts['steps']} steps, and its very words on {counts['same_text']}."
    )
    if counts.get("near_ties"):
        print(f"On {counts['near_ties']} more, the two part only at a near tie, which bf16's rounding decides.")
    print(f"To serve it with vLLM: {serve_command(folder.resolve())}")
