"""Reading every source into one stored dataset."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import say, track
from faithful_agent.core.settings.ingest import DemoSource, Ingest, PathSource, Sample, Source
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import (
    DATASET,
    LEFT_OUT,
    SET_ASIDE,
    drop_unused_screenshots,
    leave_out,
    read_table,
    write_steps,
)
from faithful_agent.core.store.files import keep_out_of_git, new_folder, write_records
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.blind_taps import CAUSES, blind_taps
from faithful_agent.data.episodes import store_episode
from faithful_agent.data.frames import check_not_on_grid, doubt_about_taps, grid_reach, tap_evidence
from faithful_agent.data.leaks import in_trained_apps, near_duplicates
from faithful_agent.data.listing import check_exists, is_remote
from faithful_agent.data.recording import HISTORY_ONLY, Found, Note
from faithful_agent.data.screen_text import with_screen_text
from faithful_agent.data.sources import as_the_user_knows_it, choose, episodes_in, on_disk, opened
from faithful_agent.data.tasks.teacher import with_instructions

_OWN_NAMES = "give each source its own `name`"
_PLACE = re.compile(r"^.*?: ((step|entry) \d+: )?")
_PARTICULARS = re.compile(r"'[^']*'|\S*[/\\]\S*[^\s:]|\d+")
_MOST_LISTED, _MOST_CAUSES = 50, 10


@dataclass(frozen=True)
class _Episode:
    id: str
    steps: list[Step]
    place: str = ""
    failed: bool = False
    frame_is_assumed: bool = False
    notes: tuple[Note, ...] = ()
    taps: Counter[str] = field(default_factory=Counter)  # see `tap_evidence`
    succeeded: bool = False
    history_only: dict[str, str] = field(default_factory=dict)  # the reason, by step id


@dataclass
class _Ledger:
    counts: Counter[str] = field(default_factory=Counter)
    bad: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # by episode id
    failed: set[str] = field(default_factory=set)
    succeeded: set[str] = field(default_factory=set)
    first_notes: dict[str, str] = field(default_factory=dict)  # by kind
    history_only: dict[str, dict[str, str]] = field(default_factory=dict)  # by episode id


def ingest_sources(settings: Ingest, runtime: Runtime, out: Path, moves_to: Path | None = None) -> dict[str, int]:
    """`moves_to` is where the user will find the dataset, if not in `out`."""
    for source in settings.sources:  # before another's download, which can take hours
        if isinstance(source, PathSource) and not is_remote(source.path):
            check_exists(Path(source.path).expanduser())
    ledger = _Ledger()
    counts, bad = ledger.counts, ledger.bad
    with new_folder(out) as dataset:
        keep_out_of_git(dataset)
        steps = (step for source in settings.sources for step in _steps(source, settings, runtime, dataset, ledger))
        write_steps(dataset, with_instructions(steps, settings, runtime, dataset, counts))
        _drop_failed_elsewhere(dataset, ledger)
        if len(bad) > settings.max_bad_records or (bad and not ledger.places):
            raise _refusal(bad)
        if not ledger.places:
            raise InputError(
                "the sources hold no step of a successful episode and no screen with a readable control, "
                "or their `sample` takes none"
            )
        for kind, message in ledger.first_notes.items():
            others = f" ({counts[kind] - 1} more episodes are like it)" if counts[kind] > 1 else ""
            say(f"warning: {message}{others}")
        if bad:
            _set_aside(bad, dataset, (moves_to or out) / SET_ASIDE)
            drop_unused_screenshots(dataset)
        unused = _leaks(settings, dataset, runtime.workers)
        unused |= {step: why for episode in ledger.places for step, why in ledger.history_only[episode].items()}
        leave_out(dataset, unused)
        counts.update(_step_counts(dataset, unused, (moves_to or out) / LEFT_OUT))
        counts.update(+Counter(episodes=len(ledger.places), failed_episodes=len(ledger.failed), bad_records=len(bad)))
        families = _families(dataset, unused)
        DATASET.write(dataset, counts=dict(sorted(counts.items())), set_aside=_causes(bad), families=sorted(families))
    splits = ", ".join(f"{counts[f'{split}_steps']} {split}" for split in ("train", "validation", "test"))
    say(
        f"ingest: {counts['episodes']} episodes; steps: {splits}; failed episodes left out: {counts['failed_episodes']}"
    )
    if families:
        say(f"traps among them: {', '.join(f'{count} {family}' for family, count in sorted(families.items()))}")
    return dict(counts)


def _steps(source: Source, settings: Ingest, runtime: Runtime, dataset: Path, ledger: _Ledger) -> Iterator[Step]:
    reach: list[int] = []
    taps: Counter[str] = Counter()
    with on_disk(source, runtime) as path:
        taken: dict[int, int] = {}
        if isinstance(source, PathSource) and source.sample != Sample():
            taken = choose(episodes_in(source, path, settings, runtime.cache), source, settings, runtime.workers)
            ledger.counts["episodes_not_sampled"] += sum(not length for length in taken.values())
        found = enumerate(episodes_in(source, path, settings, runtime.cache))
        wanted = ((each, taken.get(at)) for at, each in found if taken.get(at) != 0)
        stored = on_all_cores(partial(_store, source, settings, dataset, runtime.cache), wanted, runtime.workers)
        for episode in track(stored, "ingest episodes"):
            if isinstance(episode, str):
                ledger.bad.append(as_the_user_knows_it(episode, source, path))
            elif episode.failed:
                ledger.failed.add(episode.id)
            elif not episode.steps:
                ledger.counts["screens_without_tasks"] += 1
            elif episode.id in ledger.places:
                twice = f"{episode.place}: episode {episode.id} also stands in {ledger.places[episode.id]}"
                ledger.bad.append(as_the_user_knows_it(f"{twice}; remove one, or {_OWN_NAMES}", source, path))
            else:
                ledger.places[episode.id] = episode.place
                ledger.history_only[episode.id] = episode.history_only
                if episode.succeeded:
                    ledger.succeeded.add(episode.id)
                for note in episode.notes:
                    ledger.counts[note.kind] += 1
                    ledger.first_notes.setdefault(note.kind, as_the_user_knows_it(note.message, source, path))
                taps.update(episode.taps)
                reach += grid_reach(episode.steps) if episode.frame_is_assumed else ()
                yield from episode.steps
    if isinstance(source, PathSource):
        check_not_on_grid(reach, source.path)
        if doubt := doubt_about_taps(taps):
            say(f"warning: {source.path}: {doubt}. Give points in pixels of the screenshot, or set `coordinates`")


def _store(
    source: Source, settings: Ingest, dataset: Path, cache: Path, job: tuple[Found, int | None]
) -> _Episode | str:
    """An episode with its screenshots stored, or what is wrong with it."""
    found, length = job
    try:
        recording = opened(found, source)
        name = f"{recording.source}/{recording.episode}"
        if not recording.steps:
            return _Episode(name, [], failed=recording.failed)
        is_drawn_by_us = isinstance(source, DemoSource)  # so its elements and taps are right
        recording = recording if is_drawn_by_us else with_screen_text(recording, settings, cache, length)
        steps = store_episode(recording, settings, dataset, length)
    except InputError as error:
        return str(error)
    unused = {at: HISTORY_ONLY for at, step in enumerate(recording.steps[:length]) if step.history_only}
    if not is_drawn_by_us:
        unused |= blind_taps(steps, lambda step: Screenshots((dataset,)).image(step.screenshot), unused)
    taps: Counter[str] = Counter()
    for step, recorded in zip(steps, recording.steps, strict=False):
        taps.update(tap_evidence(step, recorded.hierarchy_scale))
    notes = (*recording.notes, *_cut_history(steps, settings.limits.history_actions))
    return _Episode(
        name,
        steps,
        recording.steps[0].place,
        frame_is_assumed=recording.frame_is_assumed,
        notes=notes,
        taps=taps,
        succeeded=recording.succeeded,
        history_only={steps[at].id: reason for at, reason in unused.items()},
    )


def _cut_history(steps: list[Step], most: int) -> Iterator[Note]:
    if len(steps) > most + 1 and not steps[-1].generated:
        yield Note(
            "episodes_over_history_limit",
            f"episode {steps[0].episode_id} has {len(steps)} steps, each of which keeps only the last {most} actions "
            "as its history (ingest.limits.history_actions)",
        )


def _drop_failed_elsewhere(dataset: Path, ledger: _Ledger) -> None:
    """The outcome comes with an episode's last step, which may stand in another source than its first."""
    failed = ledger.failed - ledger.succeeded
    if stored := sorted(failed & ledger.places.keys()):
        say(
            f"warning: {len(stored)} episodes, such as {stored[0]} in {ledger.places[stored[0]]}, are left out because "
            f"another file says that they failed. If those are other episodes, change their ids or {_OWN_NAMES}"
        )
        write_steps(dataset, (step for step in read_table(dataset) if step.episode_id not in failed))
        drop_unused_screenshots(dataset)
        for name in stored:
            del ledger.places[name]


def _leaks(settings: Ingest, dataset: Path, workers: int | None) -> dict[str, str]:
    copies = near_duplicates(dataset, workers) if settings.drop_near_duplicates else ()
    seen = in_trained_apps(dataset) if settings.split_by == "app" else ()
    return dict.fromkeys(seen, "trained_app") | dict.fromkeys(copies, "near_duplicate")


def _step_counts(dataset: Path, unused: dict[str, str], listed_in: Path) -> Counter[str]:
    counts = Counter(unused.values())
    left_out: Counter[tuple[str, str]] = Counter()
    for step in read_table(dataset, outline=True):
        is_used = int(step.id not in unused)
        counts.update({"steps": is_used, f"{step.split}_steps": is_used, "guessed_targets": int(step.target_guessed)})
        if step.generated:
            counts["generated_steps"] += 1
        if not is_used:
            left_out[step.split, unused[step.id]] += 1
    for (split, reason), count in sorted(left_out.items()):
        meaning = f" ({CAUSES[reason]}), and kept only as history" if reason in CAUSES else ""
        say(f"{count} {split} steps are left out as {reason}{meaning}; see {listed_in}")
    return counts


def _families(dataset: Path, unused: dict[str, str]) -> Counter[str]:
    """The traps of each family that the gate will ask for. Screens that are only trained on add no such family."""
    counts: Counter[str] = Counter()
    gated = set()
    for step in read_table(dataset, outline=True):
        if step.family and step.id not in unused:
            counts[step.family] += 1
            if step.split == "test" or not step.generated:
                gated.add(step.family)
    return Counter({family: counts[family] for family in gated})


def _refusal(bad: list[str]) -> InputError:
    lines = bad[:_MOST_LISTED]
    if unlisted := bad[_MOST_LISTED:]:
        lines += [f"and {len(unlisted)} more, chiefly:", _tally(unlisted)]
    if len(bad) > 1:
        lines.append(f"{len(bad)} bad records. Mend them, or set them aside with ingest.max_bad_records")
    return InputError("\n".join(lines))


def _set_aside(bad: list[str], dataset: Path, listed_in: Path) -> None:
    write_records(dataset / SET_ASIDE, ({"reason": reason, "cause": _cause(reason)} for reason in bad))
    say(f"warning: {len(bad)} bad records were set aside with their episodes; see {listed_in}\n{_tally(bad)}")


def _causes(bad: list[str]) -> dict[str, int]:
    """The most common first."""
    return dict(Counter(map(_cause, bad)).most_common())


def _tally(bad: list[str]) -> str:
    return "\n".join(f"  {count} {cause}" for cause, count in list(_causes(bad).items())[:_MOST_CAUSES])


def _cause(message: str) -> str:
    """A bad record's message without its place, its remedy and its particulars, so that like ones add up."""
    return _PARTICULARS.sub("_", _PLACE.sub("", message).partition(";")[0])[:100]
