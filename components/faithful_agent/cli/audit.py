"""The audit of an agent that exists already, and the comparison of two audits, runs or versions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faithful_agent.cli.agent_flags import with_agent_flags
from faithful_agent.cli.output import print_json
from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.workspace import paths

_THRESHOLDS = ("trap_sr", "held_out_sr", "general_sr", "control_sr", "paired_sr")


@with_agent_flags
def audit(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Logs, screenshots or a stored dataset.")],
    flags: dict[str, Any],
    guard: Annotated[bool, typer.Option("--guard", help="Score the same answers behind the guard too.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the report. Name it again to resume.")] = Path("audit"),
    fail_under: Annotated[
        list[str] | None,
        typer.Option(metavar="[METRIC=]RATE", help="Exit with 1 below it. METRIC is trap_sr unless named."),
    ] = None,
    max_over_abstention: Annotated[float, typer.Option(min=0, max=1, help="With --fail-under, fail above it.")] = 0.1,
    protocol: Annotated[str, typer.Option(metavar="strict|radius|aitw|infigui", help="How to judge.")] = "strict",
    max_steps: Annotated[int, typer.Option(min=1, help="Recorded steps to sample from each source and split.")] = 500,
    test_only: Annotated[bool, typer.Option("--test-only", help="Only the split that the pipeline tests on.")] = False,
    whole_tasks: Annotated[
        str,
        typer.Option(
            metavar="[ENVIRONMENT=]N", help="How many to drive; in the workspace's, or else on the demo phone."
        ),
    ] = "0",
    concurrency: Annotated[int | None, typer.Option(min=1, help="At once. [default: 8; of a function, 1]")] = None,
) -> None:
    """Report how often an agent acts on what is not there: under traps, or with no agent named, in its logs."""
    from rich.console import Console

    from faithful_agent.core.settings.params import ambient_params, validate_params
    from faithful_agent.core.store.audits import CACHE, LOGS_REPORT, REPORT
    from faithful_agent.evaluate.gate import failures
    from faithful_agent.evaluate.report.summary import headline_table
    from faithful_agent.tools.audit.choice import AgentChoice
    from faithful_agent.tools.audit.data import AuditData, log_settings
    from faithful_agent.tools.audit.logs import audit_logs
    from faithful_agent.tools.audit.run import Audit

    if around := [each for each in sources if each != "demo" and out.resolve().is_relative_to(Path(each).resolve())]:
        raise InputError(f"{out} would be read as a part of the source {around[0]}; name an --out outside it")
    ambient = ambient_params(paths.PARAMS)  # this loads the workspace's plug-ins, which may hold the dialect
    runtime = ambient.runtime
    runtime = runtime if paths.PIPELINE.exists() else runtime.model_copy(update={"cache_dir": str(out / CACHE)})
    if not flags.keys() & {"model", "agent", "endpoint"}:
        _refuse_flags_for_agents(context)
        findings = audit_logs(log_settings(sources, ambient.ingest, flags.get("coordinates")), runtime, out)
        print(f"{findings}\n\nThe report is {out / LOGS_REPORT}")
        return
    choice = AgentChoice(**flags, concurrency=concurrency)
    scoring = validate_params({"evaluate": {"protocol": protocol, "ocr_floor": ambient.evaluate.ocr_floor}}).evaluate
    data = AuditData(sources, max_steps, ambient.ingest, test_only)
    thresholds = _thresholds(fail_under or [])
    tasks = ambient.whole_tasks(*_tasks_asked(whole_tasks, sources))
    outcome = Audit(choice, data, scoring, tasks, thresholds, max_over_abstention, out, guard).run(runtime)

    Console(highlight=False).print(headline_table(outcome.metrics))
    print(f"{outcome.findings}\n\nThe report is {out / REPORT}")
    if failed := failures(outcome.verdict.checks):
        print(f"Failed: {'; '.join(failed)}")
        raise typer.Exit(1)


def _refuse_flags_for_agents(context: typer.Context) -> None:
    """Or a check in CI whose agent has gone missing, as an empty variable does, would pass."""
    for each in context.command.params:
        source = context.get_parameter_source(each.name or "")
        if each.name not in ("sources", "out", "coordinates") and source and source.name == "COMMANDLINE":
            raise InputError(
                f"{each.opts[0]} needs an agent; name it with --model REF, --endpoint URL or --agent module:function"
            )


def _tasks_asked(given: str, sources: list[str]) -> tuple[int, str | None]:
    """How many, and in which environment. One that is a source needs no naming."""
    from faithful_agent.core.settings.ingest import names_environment

    name, _, count = given.rpartition("=")
    if not count.strip().isdecimal():
        raise InputError(f"--whole-tasks {given!r}: give a number, perhaps after an environment's name, as in demo=50")
    return int(count), name.strip() or next(filter(names_environment, sources), None)


def _thresholds(given: list[str]) -> dict[str, float]:
    thresholds = {}
    for each in given:
        name, _, rate = each.rpartition("=")
        try:
            value = float(rate.strip().removesuffix("%")) / (100 if "%" in rate else 1)
        except ValueError:
            value = -1
        if (name or "trap_sr") not in _THRESHOLDS or not 0 <= value <= 1:
            raise InputError(
                f"--fail-under {each!r}: give a rate such as 0.8 or 80%, perhaps after one of "
                f"{', '.join(f'{known}=' for known in _THRESHOLDS)}"
            )
        thresholds[name or "trap_sr"] = value
    return thresholds


def compare(
    a: Annotated[str, typer.Argument(help="An audit's folder, a workspace, runs:/ID or models:/NAME@ALIAS.")],
    b: Annotated[str, typer.Argument(help="The same. Either may end in whose answers are meant: :sft, :guarded.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="A page with the steps that changed.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures and every changed step as JSON.")] = False,
    protocol: Annotated[
        str | None, typer.Option(metavar="strict|radius|aitw|infigui", help="How to judge both. [default: B's]")
    ] = None,
    rescore: Annotated[bool, typer.Option("--rescore", help="Versions answer this workspace's test steps.")] = False,
    runner: Annotated[str | None, typer.Option(metavar="local|docker|slurm", help="Where they do.")] = None,
) -> None:
    """Say how B differs from A on the steps that both have answered, with paired intervals."""
    from faithful_agent.core.settings.params import ambient_params, validate_params
    from faithful_agent.pipeline.compare import compare
    from faithful_agent.pipeline.runners.choice import chosen_runner

    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: the page's name must end in .html")
    if protocol is not None:
        validate_params({"evaluate": {"protocol": protocol}})
    found = compare((a, b), ambient_params(paths.PARAMS), protocol, chosen_runner(runner) if rescore else None)
    if as_json:
        print_json(found.to_json())
    else:
        found.show()
    if out:
        found.write(out)
        say(f"The page is {out}")
    elif not as_json and (found.pairing.mended or found.pairing.broken):
        print("--out FILE.html shows the changed steps with their screens, and --json lists them all.")
