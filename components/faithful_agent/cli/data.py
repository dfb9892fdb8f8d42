"""Commands on datasets."""

from pathlib import Path
from typing import Annotated

import typer

from faithful_agent.cli.output import print_json
from faithful_agent.domain.errors import InputError
from faithful_agent.store import workspace


def ingest(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Files, folders, s3:// addresses, or demo.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to store the dataset.")],
    coordinates: Annotated[
        str | None, typer.Option(metavar="pixels|fractions|grid_1000", help="Of a log's points.")
    ] = None,
    also_read: Annotated[list[str] | None, typer.Option(metavar="DIR", help="Where else a log may point.")] = None,
    max_bad_records: Annotated[int, typer.Option(min=0, help="How many may be set aside.")] = 0,
) -> None:
    """Read AndroidControl, AITZ or step logs into a stored dataset. The format is detected."""
    from faithful_agent.config.params import ambient_params, validate_params
    from faithful_agent.stages.ingest.stage import run
    from faithful_agent.store.dataset import check_replaceable

    check_replaceable(out)
    params = ambient_params(workspace.PARAMS)
    options = {"coordinates": coordinates, "also_read": also_read or []}
    given = [source if source == "demo" else {"path": source, **options} for source in sources]
    settings = params.ingest.model_dump() | {"sources": given, "max_bad_records": max_bad_records}
    run(validate_params({"ingest": settings}).ingest, params.runtime, out.resolve())


def steps(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A stored dataset.")]) -> None:
    """Print a stored dataset as a step log, which can be ingested again."""
    from faithful_agent.stages.ingest.step_log import to_line
    from faithful_agent.store.dataset import read_steps
    from faithful_agent.store.screenshots import Screenshots

    screenshots = Screenshots((folder.resolve(),))
    for step in read_steps(folder):
        if step.kind != "general":
            raise InputError(f"{folder} holds traps, which are no episodes; name a dataset that ingest made")
        print_json(to_line(step, screenshots.path(step.screenshot)))
