"""ingest: read every source into one stored dataset."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from faithful_agent.config.ingest import DemoSource, Ingest, Limits, Source
from faithful_agent.config.runtime import Runtime
from faithful_agent.domain.errors import InputError
from faithful_agent.domain.steps import Step
from faithful_agent.progress import say, track
from faithful_agent.stages.ingest import aitz, android_control, step_log
from faithful_agent.stages.ingest.demo.walks import demo_recordings
from faithful_agent.stages.ingest.episodes import store_episode
from faithful_agent.stages.ingest.recording import Recording
from faithful_agent.store.atomic import new_folder
from faithful_agent.store.dataset import DATASET, write_steps
from faithful_agent.store.sources import is_log, is_s3, source_files

# How to recognise a format's files, and how to read one.
_FORMATS = [
    (android_control.is_shard, android_control.read),
    (aitz.is_episode, aitz.read),
    (is_log, step_log.read),
]


def run(settings: Ingest, runtime: Runtime, out: Path) -> dict[str, int]:
    counts: Counter[str] = Counter()
    with new_folder(out) as dataset:
        write_steps(dataset, _steps(settings, runtime, dataset, counts))
        if not counts["steps"]:
            raise InputError("the sources hold no step of a successful episode")
        DATASET.write(dataset, counts=dict(sorted(counts.items())))
    splits = ", ".join(f"{counts[f'{split}_steps']} {split}" for split in ("train", "validation", "test"))
    say(
        f"ingest: {counts['episodes']} episodes; steps: {splits}; failed episodes left out: {counts['failed_episodes']}"
    )
    return dict(counts)


def _steps(settings: Ingest, runtime: Runtime, dataset: Path, counts: Counter[str]) -> Iterator[Step]:
    places: dict[str, str] = {}
    for source in settings.sources:
        with _on_disk(source, runtime) as path:
            for recording in _recordings(source, path, settings.limits):
                if recording.failed:
                    counts["failed_episodes"] += 1
                    continue
                _claim(recording, places)
                counts["episodes"] += 1
                for step in store_episode(recording, settings, dataset):
                    counts.update({"steps": 1, f"{step.split}_steps": 1, "guessed_targets": int(step.target_guessed)})
                    yield step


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


def _recordings(source: Source, path: Path, limits: Limits) -> Iterator[Recording]:
    if isinstance(source, DemoSource):
        yield from demo_recordings(source)
        return
    readable = [(file, read) for file in source_files(path) for recognise, read in _FORMATS if recognise(file)]
    if not readable:
        raise InputError(f"{path} holds no AndroidControl shard, AITZ episode or step log (*.jsonl)")
    for file, read in track(readable, f"ingest {path.name}"):
        for recording in read(file, limits):
            if recording.steps or recording.failed:
                yield replace(recording, source=source.name or recording.source)
