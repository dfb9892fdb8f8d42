"""Commands that make a workspace and run it, here or in the stack."""

from pathlib import Path
from typing import Annotated

import typer

from faithful_agent.cli.output import print_json
from faithful_agent.core.errors import InputError
from faithful_agent.core.workspace import paths

_Runner = Annotated[str | None, typer.Option(metavar="local|docker|slurm", help="Where stages run. [default: local]")]

stack = typer.Typer(help="The image, and the services of docker/compose.yaml.", no_args_is_help=True)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    profile: Annotated[str, typer.Option(help="The profile to start from.")] = "laptop",
) -> None:
    """Make a new workspace, with git and DVC ready."""
    from faithful_agent.core.workspace.template import create_workspace

    create_workspace(folder, profile)
    print(f"Made a workspace with the {profile} profile. Next, in {folder}: `faithful-agent check`, then `dvc repro`")


def profile(name: Annotated[str, typer.Argument(help="laptop, or a file in profiles/.")]) -> None:
    """Switch params.yaml to a profile, keeping your own edits."""
    from faithful_agent.core.settings.profiles import switch_profile
    from faithful_agent.core.store.files import write_bytes

    text, kept = switch_profile(paths.PARAMS, paths.PROFILES, name)
    write_bytes(paths.PARAMS, text.encode())
    print(f"{paths.PARAMS} now has the {name} profile.")
    for edit in kept:
        print(f"  kept your {edit}")


def check(
    runner: _Runner = None,
    train: Annotated[
        bool, typer.Option("--train", help="Also train the model briefly on made-up steps, where the run will.")
    ] = False,
) -> None:
    """Before hours are spent: try parameters, sources, model, services, GPUs and disk."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.preflight.checks import findings
    from faithful_agent.pipeline.runners.choice import chosen_runner

    problems = []
    for finding in findings(load_params(paths.PARAMS), chosen_runner(runner), train):
        print(f"{'PROBLEM' if finding.is_problem else 'ok':8} {finding.subject:11} {finding.text}", flush=True)
        if finding.is_problem:
            problems.append(finding.subject)
    if problems:
        raise InputError(f"a run would fail on: {', '.join(problems)}")


def stage(name: Annotated[str, typer.Argument(help="A stage of dvc.yaml, such as sft or predict@rft.")]) -> None:
    """Run one stage. This is what dvc.yaml calls."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.runners.choice import leave_to_container, wants_gpu
    from faithful_agent.pipeline.runners.local import check_stage, run_stage

    check_stage(name)
    params = load_params(paths.PARAMS)
    leave_to_container(["stage", name], params, wants_gpu(name))
    run_stage(name, params)


def run(
    runner: _Runner = None,
    min_new_steps: Annotated[int | None, typer.Option(min=0, help="Overrides retrain.min_new_steps.")] = None,
    promote: Annotated[bool | None, typer.Option(help="Overrides promote.automatic.")] = None,
) -> None:
    """Run the retraining flow once. It reports to PREFECT_API_URL if that is set, and needs no server."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.flows.launch import run_flow
    from faithful_agent.pipeline.runners.choice import chosen_runner

    load_params(paths.PARAMS)
    state = run_flow(paths.FLOW, runner=chosen_runner(runner), min_new_steps=min_new_steps, promote=promote)
    print(f"{state.name}: {state.message}")


def ablate(
    variants: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[VARIANT]...", help="Such as grpo, kl_weight=0 or grpo,learning_rate=2e-5/6e-5. All names if none."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variant.")] = 3,
    jobs: Annotated[int, typer.Option(min=1, help="Runs that go side by side.")] = 1,
    runner: _Runner = None,
) -> None:
    """Compare variants of RFT over seeds, from one SFT checkpoint, in the paper's table and plots."""
    from faithful_agent.pipeline.flows.launch import run_flow
    from faithful_agent.pipeline.flows.variants import read_variants
    from faithful_agent.pipeline.runners.choice import chosen_runner

    read_variants(variants)  # before Prefect's server starts
    state = run_flow(paths.ABLATION_FLOW, variants=variants, seeds=seeds, runner=chosen_runner(runner), jobs=jobs)
    print(state.result())
    print(f"The tables, the plots and every run's figures are in {paths.ABLATION}/")


def erase(
    episodes: Annotated[list[str], typer.Argument(metavar="EPISODE...", help="Ids such as log/order-17.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """After retraining without these episodes, delete what MLflow, DVC and the caches still hold of them."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.flows import erasing

    def confirm(plan: str) -> None:
        print(plan)
        if not yes:
            typer.confirm("This cannot be undone. Go on?", abort=True)

    erasing.erase(episodes, load_params(paths.PARAMS), confirm)
    print("Erased. Other clones, exports, audits and your buckets' old object versions are yours to clear.")


def devices() -> None:
    """Print what training would run on. `check` calls this."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.preflight.devices import Devices
    from faithful_agent.pipeline.runners.choice import leave_to_gpu

    leave_to_gpu(["devices"], load_params(paths.PARAMS))
    print_json(vars(Devices.here()))


def trial() -> None:
    """Train briefly on made-up steps. `check --train` calls this."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.preflight.devices import try_here
    from faithful_agent.pipeline.runners.choice import leave_to_container

    params = load_params(paths.PARAMS)
    leave_to_container(["trial"], params, gpu=True)
    try_here(params)


@stack.command()
def build() -> None:
    """Build the image from the installed package."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.stack.compose import build_image

    build_image(load_params(paths.PARAMS).runtime.docker)


@stack.command()
def up(with_build: bool = typer.Option(True, "--build/--no-build", help="Build the image first.")) -> None:
    """Start Prefect, its worker, MLflow, PostgreSQL and S3, and register the deployment."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.stack import compose

    compose.compose_command()  # its absence is better learnt before a long build
    if with_build:
        build()
    print(f"The stack is up.\n\n{compose.up(load_params(paths.PARAMS))}")


@stack.command()
def down() -> None:
    """Stop the services. Their data stays."""
    from faithful_agent.core.settings.params import load_params
    from faithful_agent.pipeline.stack import compose

    compose.down(load_params(paths.PARAMS))
