"""Choosing a source's episodes before any screenshot is stored."""

from collections.abc import Iterable
from functools import partial

from faithful_agent.core.errors import InputError
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import track
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.steps import Split
from faithful_agent.data.episodes import split_of
from faithful_agent.data.recording import Found
from faithful_agent.data.sources import opened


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
