"""ingest: read every source into one stored dataset."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from faithful_agent.config.ingest import DemoSource, Ingest, Limits, PathSource, Source
from faithful_agent.config.runtime import Runtime
from faithful_agent.domain.errors import InputError
from faithful_agent.domain.steps import Step
from faithful_agent.progress import say, track
from faithful_agent.stages.ingest import aitz, android_control, step_log
from faithful_agent.stages.ingest.demo.walks import demo_recordings
from faithful_agent.stages.ingest.episodes import store_episode
from faithful_agent.stages.ingest.recording import Found, Origin, Recording
from faithful_agent.store.atomic import new_folder
from faithful_agent.store.dataset import DATASET, SET_ASIDE, write_steps
from faithful_agent.store.records import write_records
from faithful_agent.store.sources import is_s3, root_of, source_files

# How to recognise a format's files, and how to read one. The first that fits is taken.
_FORMATS = [
    (android_control.is_shard, android_control.read),
    (aitz.is_episode, aitz.read),
    (step_log.is_step_log, step_log.read),
]
_GRID, _ENOUGH_POINTS = 1000, 20


def run(settings: Ingest, runtime: Runtime, out: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()
    bad: list[str] = []
    with new_folder(out) as dataset:
        write_steps(dataset, _steps(settings, runtime, dataset, counts, bad))
        if len(bad) > settings.max_bad_records or (bad and not counts["steps"]):
            several = f"\n{len(bad)} bad records. Mend them, or set them aside with ingest.max_bad_records"
            raise InputError("\n".join(bad) + several * (len(bad) > 1))
        if not counts["steps"]:
            raise InputError("the sources hold no step of a successful episode")
        if bad:
            counts["bad_records"] = len(bad)
            write_records(dataset / SET_ASIDE, ({"reason": reason} for reason in bad))
            say(f"warning: {len(bad)} bad records were set aside with their episodes; see {out / SET_ASIDE}")
        DATASET.write(dataset, counts=dict(sorted(counts.items())))
    splits = ", ".join(f"{counts[f'{split}_steps']} {split}" for split in ("train", "validation", "test"))
    say(
        f"ingest: {counts['episodes']} episodes; steps: {splits}; failed episodes left out: {counts['failed_episodes']}"
    )
    return dict(counts)


def _steps(settings: Ingest, runtime: Runtime, dataset: Path, counts: Counter[str], bad: list[str]) -> Iterator[Step]:
    places: dict[str, str] = {}
    for source in settings.sources:
        reach: list[int] = []  # of each assumed point on a screen well past the grid, its larger coordinate
        with _on_disk(source, runtime) as path:
            for found in _recordings(source, path, settings.limits):
                if isinstance(found, Recording) and found.failed:
                    counts["failed_episodes"] += 1
                    continue
                try:
                    if isinstance(found, InputError):
                        raise found
                    _claim(found, places)
                    steps = store_episode(found, settings, dataset)
                except InputError as error:
                    bad.append(_as_the_user_knows_it(str(error), source, path))
                    continue
                counts["episodes"] += 1
                for step in steps:
                    counts.update({"steps": 1, f"{step.split}_steps": 1, "guessed_targets": int(step.target_guessed)})
                    if found.frame_is_assumed and step.action.coordinate and max(step.size) > 1.5 * _GRID:
                        reach.append(max(step.action.coordinate))
                    yield step
        if isinstance(source, PathSource) and len(reach) >= _ENOUGH_POINTS and max(reach) <= _GRID:
            raise InputError(
                f"{source.path}: none of {len(reach)} points goes past {_GRID} on a far larger screen, so they may be "
                "on a grid; set the source's `coordinates` to grid_1000 or pixels"
            )


def _claim(recording: Recording, places: dict[str, str]) -> None:
    episode, place = f"{recording.source}/{recording.episode}", recording.steps[0].place
    if episode in places:
        raise InputError(
            f"{place}: episode {episode} also stands in {places[episode]}; remove one, or give each source its own "
            "`name`"
        )
    places[episode] = place


def _on_disk(source: Source, runtime: Runtime) -> AbstractContextManager[Path]:
    if isinstance(source, DemoSource):
        return nullcontext(Path())
    if not is_s3(source.path):
        return nullcontext(Path(source.path).expanduser())
    from faithful_agent.store.mirror import mirrored
    from faithful_agent.store.s3 import S3Source

    return mirrored(S3Source(source.path, runtime), runtime.cache)


def _as_the_user_knows_it(message: str, source: Source, path: Path) -> str:
    """With addresses in S3, and not those of their local copies."""
    if isinstance(source, DemoSource) or not is_s3(source.path):
        return message
    address = source.path.rstrip("/")
    return message.replace(str(root_of(path)), address if path.is_dir() else address.rpartition("/")[0])


def _recordings(source: Source, path: Path, limits: Limits) -> Iterator[Found]:
    if isinstance(source, DemoSource):
        yield from demo_recordings(source)
        return
    readers = {file: next((read for fits, read in _FORMATS if fits(file)), None) for file in source_files(path)}
    readable = [(file, read) for file, read in readers.items() if read]
    if not readable:
        raise InputError(f"{source.path} holds no AndroidControl shard, AITZ episode or step log (*.jsonl)")
    for file, read in track(readable, f"ingest {path.name}"):
        try:
            for found in read(file, Origin(source, root_of(path), limits)):
                if isinstance(found, InputError):
                    yield found
                elif found.steps or found.failed:
                    yield replace(found, source=source.name or found.source)
        except InputError as error:  # the rest of this file is lost
            yield error
