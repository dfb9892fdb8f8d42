"""From a source, wherever it lies and whatever its format, to its episodes and a sample of them."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from faithful_agent.core import plugins
from faithful_agent.core.errors import InputError
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.plugins import register
from faithful_agent.core.progress import say, track
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import DemoSource, EnvironmentSource, Ingest, PathSource, Source
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Split
from faithful_agent.data import stored
from faithful_agent.data.buckets.mirror import bucket_source, mirrored
from faithful_agent.data.demo.episodes import demo_recordings
from faithful_agent.data.episodes import split_of
from faithful_agent.data.listing import OTHER_LOGS, is_remote, root_of, source_files, warn_of_unread_logs
from faithful_agent.data.readers.screens import check_holds_no_log
from faithful_agent.data.readers.step_log import episodes_of
from faithful_agent.data.recording import Found, Origin, Reader, Recording, file_by_file
from faithful_agent.data.solved import solved_episodes

Function = TypeVar("Function", bound=Callable[..., Iterable[Mapping[str, Any]]])


def on_disk(source: Source, runtime: Runtime) -> AbstractContextManager[Path]:
    if not isinstance(source, PathSource):
        return nullcontext(Path())
    if is_remote(source.path):
        return mirrored(bucket_source(source.path, runtime), runtime.cache)
    return nullcontext(Path(source.path).expanduser())


def as_the_user_knows_it(message: str, source: Source, path: Path) -> str:
    """With addresses in a bucket, and not those of their local copies."""
    if not isinstance(source, PathSource) or not is_remote(source.path):
        return message
    address = source.path.rstrip("/")
    return message.replace(str(root_of(path)), address if path.is_dir() else address.rpartition("/")[0])


def episodes_in(
    source: Source, path: Path, settings: Ingest, cache: Path, with_failed: bool = False
) -> Iterator[Found]:
    """In the same order on every call. `cache` keeps what OCR reads. Failed episodes have steps only `with_failed`."""
    if isinstance(source, DemoSource):
        yield from (partial(replace, recording) for recording in demo_recordings(source))
        return
    if isinstance(source, EnvironmentSource):
        yield from solved_episodes(source)
        return
    if stored.is_dataset(path):
        yield from stored.read(path)
        return
    origin = Origin(source, root_of(path), settings.limits, cache, path.is_dir(), with_failed)
    for reader, files in _readable(source, path, settings).items():
        yield from reader.read(files, origin)


def opened(found: Found, source: Source) -> Recording:
    """The episode, under the name and in the split that its source's settings give."""
    if isinstance(found, InputError):
        raise found
    recording = found()
    if not isinstance(source, PathSource):
        return recording
    return replace(recording, source=source.name or recording.source, split=source.split or recording.split)


def _readable(source: PathSource, path: Path, settings: Ingest) -> dict[Reader, list[Path]]:
    """The files to read. Pictures are screens only in a folder that holds no episodes, since a log has pictures too."""
    files = [file for file in source_files(path) if not stored.is_own_list(file)]
    # The first that fits a file reads it. A plug-in goes before ours, which would take its `.jsonl` for a step log.
    names = sorted(plugins.names("reader"), key=lambda name: plugins.is_ours(plugins.module_of("reader", name)))

    def fitting(*chosen: str) -> dict[Reader, list[Path]]:
        formats: list[Reader] = [configured("reader", name, settings.plugins) for name in chosen]
        found: dict[Reader, list[Path]] = {}
        for file in files:
            if reader := next((each for each in formats if each.fits(file)), None):
                found.setdefault(reader, []).append(file)
        return found

    if episodes := fitting(*(name for name in names if name not in ("droidbot", "screens"))):
        warn_of_unread_logs(sorted(set(files).difference(*episodes.values())))
        return episodes
    lack = (
        f"{source.path} holds no AndroidControl shard, step log (*.jsonl), "
        "or episode of AITZ, GUI-Odyssey, mobilerun or MobileWorld"
    )
    if not path.is_dir():
        raise InputError(f"{lack}; to read screenshots as screens, name their folder. {OTHER_LOGS}")
    if states := fitting("droidbot"):
        warn_of_unread_logs(sorted(set(files).difference(*states.values())))
        return states
    if not (pictures := fitting("screens")):
        raise InputError(f"{lack}, and no screenshot. {OTHER_LOGS}")
    check_holds_no_log(source.path, files)
    say(f"{source.path} holds no log, so tasks are written for its {sum(map(len, pictures.values()))} screenshots")
    return pictures


def choose(episodes: Iterable[Found], source: PathSource, settings: Ingest, workers: int | None) -> dict[int, int]:
    """How many steps to take, by an episode's place in the source. One that is not listed is taken whole.

    Episodes are taken in the order of a hash of their ids, so a larger sample holds a smaller one. The last is cut
    short, which leaves no hole in a history.
    """
    surveyed = on_all_cores(partial(_survey, source, settings), episodes, workers)
    found = [(*each, at) for at, each in enumerate(track(surveyed, f"survey {source.path}")) if each]
    left = {split: quota for split, quota in source.sample if quota is not None}
    taken = {}
    for _, split, length, at in sorted(found):
        if split in left:
            taken[at] = min(length, left[split])
            left[split] -= taken[at]
    return taken


def _survey(source: PathSource, settings: Ingest, found: Found) -> tuple[float, Split, int] | None:
    """None for an unparseable record or a failed episode, which are counted when the source is read in earnest."""
    try:
        recording = opened(found, source)
    except InputError:
        return None
    if recording.failed:
        return None
    return draw(settings.seed, "sample", recording.episode), split_of(recording, settings), len(recording.steps)


def register_reader(pattern: str) -> Callable[[Function], Function]:
    """Make a function from a file's path to step-log lines the reader of the files that match a glob pattern."""

    def decorate(function: Function) -> Function:
        for each in inspect.signature(function).parameters.values():
            if each.kind is each.KEYWORD_ONLY and each.default is each.empty:
                raise InputError(f"give the reader's setting {each.name!r} a default, since every ingest asks a reader")

        def lines(path: Path, settings: Mapping[str, object]) -> Iterator[tuple[str, dict[str, Any]]]:
            try:
                for number, line in enumerate(function(path, **settings), 1):
                    yield f"{path}, entry {number}", dict(line)
            except Exception as error:  # a damaged file can make a reader raise anything
                cause = f"{type(error).__name__}: {error!s:.200}"
                raise InputError(f"{path}: the reader {function.__name__!r} failed ({cause})") from None

        def read(path: Path, origin: Origin, **settings: Any) -> Iterator[Found]:
            return episodes_of([(path, lines(path, settings))], origin)

        def build(**settings: Any) -> Reader:
            return Reader(lambda path: path.match(pattern), file_by_file(partial(read, **settings)))

        register("reader", function.__name__, function, build)
        return function

    return decorate
