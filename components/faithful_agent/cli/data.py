"""Commands on datasets."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from faithful_agent.cli.output import print_json
from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.workspace import paths


def ingest(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Files, folders, s3:// or gs:// addresses, or an environment."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to store the dataset.")],
    coordinates: Annotated[
        str | None, typer.Option(metavar="pixels|fractions|grid_1000", help="Of a log's points.")
    ] = None,
    also_read: Annotated[list[str] | None, typer.Option(metavar="DIR", help="Where else a log may point.")] = None,
    max_bad_records: Annotated[int, typer.Option(min=0, help="How many may be set aside.")] = 0,
    split: Annotated[str | None, typer.Option(metavar="train|validation|test", help="Of every episode.")] = None,
) -> None:
    """Read logs, public datasets or screens into a stored dataset. The format is detected."""
    from faithful_agent.core.settings.ingest import names_environment
    from faithful_agent.core.settings.params import ambient_params, validate_params
    from faithful_agent.core.store.dataset import check_replaceable
    from faithful_agent.data.ingestion import ingest_sources

    check_replaceable(out)
    params = ambient_params(paths.PARAMS)
    options = {"coordinates": coordinates, "also_read": also_read or [], "split": split}
    given = [source if names_environment(source) else {"path": source, **options} for source in sources]
    settings = params.ingest.model_dump() | {"sources": given, "max_bad_records": max_bad_records}
    ingest_sources(validate_params({"ingest": settings}).ingest, params.runtime, out.resolve())


def steps(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A stored dataset; for sharegpt also a workspace.")],
    form: Annotated[str, typer.Option("--format", metavar="log|sharegpt", help="What to print.")] = "log",
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of sharegpt's prompts and answers; mobile_use unless given.")
    ] = None,
    elements: Annotated[bool, typer.Option("--elements", help="List the elements in sharegpt's prompts.")] = False,
) -> None:
    """Print a stored dataset as a step log, or its training steps, traps and thoughts for another trainer."""
    if form not in ("log", "sharegpt"):
        raise InputError(f"--format takes log or sharegpt, not {form!r}")
    if form == "sharegpt":
        _print_sharegpt(folder, dialect, elements)
    elif dialect or elements:
        raise InputError(f"{'--dialect' if dialect else '--elements'} is for --format sharegpt")
    else:
        _print_log(folder)


def _print_log(folder: Path) -> None:
    from faithful_agent.core.store.dataset import left_out
    from faithful_agent.core.store.screenshots import Screenshots
    from faithful_agent.data.stored import recorded_steps, to_line

    screenshots, unused = Screenshots((folder.resolve(),)), left_out(folder)
    for step in recorded_steps(folder):
        line = to_line(step, screenshots.path(step.screenshot))
        print_json(line | {"left_out": unused[step.id]} if step.id in unused else line)


def _print_sharegpt(folder: Path, dialect: str | None, elements: bool) -> None:
    """With the prompts that `audit` sends to an endpoint, so that the trained model is audited as it was trained."""
    from faithful_agent.core.prompt import Prompter
    from faithful_agent.core.settings.model import FOREIGN_AGENT
    from faithful_agent.core.settings.params import ambient_params, validate_params
    from faithful_agent.data.sharegpt import sharegpt_rows

    ambient_params(paths.PARAMS)  # a workspace's plug-ins may bring the dialect
    chosen = {"dialect": dialect or FOREIGN_AGENT["dialect"], "elements": elements}
    settings = validate_params({"model": FOREIGN_AGENT | chosen}).model
    count = 0
    for row in sharegpt_rows(*_with_thoughts(folder), Prompter.of(settings)):
        print_json(row)
        count += 1
    if not count:
        raise InputError(f"{folder} has no training step; add episodes to the train split")
    say(f"steps: {count} rows of the train split, in the dialect {settings.dialect}")


def _with_thoughts(folder: Path) -> tuple[tuple[Path, ...], dict[str, str]]:
    """The datasets and thoughts of the workspace that `folder` is or holds data of, or else that dataset alone."""
    from faithful_agent.core.settings.annotate import Annotate
    from faithful_agent.core.settings.runtime import Runtime
    from faithful_agent.core.store.dataset import read_steps, read_thoughts
    from faithful_agent.data.stored import recorded_steps
    from faithful_agent.pipeline.stages import annotate

    if root := paths.workspace_of(folder):
        datasets, file = tuple(root / each for each in paths.DATASETS), root / paths.THOUGHTS
        if not file.exists():
            raise InputError(f"{root} has no traps and thoughts yet; run `dvc repro annotate` there")
        written = read_thoughts(file)
        if written.keys() - {step.id for step in read_steps(*datasets, split="train", outline=True)}:
            raise InputError(f"{file} was written for other steps; run `dvc repro annotate` in {root}")
        return datasets, written
    next(recorded_steps(folder), None)  # refuses what is no dataset of episodes
    say(f"warning: {folder} is no workspace's data, so there are no traps; see docs/data.md for how to get them")
    with TemporaryDirectory() as scratch:
        file = Path(scratch, paths.THOUGHTS.name)
        annotate.run(Annotate(), Runtime(), (folder,), Path(scratch), file)
        return (folder,), read_thoughts(file)


def score(
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS.jsonl", exists=True, dir_okay=False, help="Action pairs.")],
    protocol: Annotated[str, typer.Option(metavar="strict|radius|aitw|infigui", help="How to judge.")] = "strict",
    as_json: Annotated[bool, typer.Option("--json", help="Print `type`, `sr` and each line's verdict.")] = False,
) -> None:
    """Judge predicted actions against true ones."""
    from faithful_agent.core.matching import same_type
    from faithful_agent.data.pairs import read_pairs
    from faithful_agent.evaluate.metrics import share
    from faithful_agent.evaluate.protocols import PROTOCOLS, is_right

    if protocol not in PROTOCOLS:
        raise InputError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    judged = [(same_type(p, step.action), is_right(p, step, protocol), p is None) for step, p in read_pairs(pairs)]
    if not judged:
        raise InputError(f"{pairs} holds no pair")
    types, matches, unparseable = zip(*judged, strict=True)
    if any(unparseable):
        say(f"warning: {sum(unparseable)} predictions are no action in pixels, and count as misses")
    if as_json:
        print_json({"protocol": protocol, "type": share(types), "sr": share(matches), "matches": matches})
    else:
        print(f"{len(judged)} pairs under {protocol}: Type {share(types):.1%}, SR {share(matches):.1%}")
