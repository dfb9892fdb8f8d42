"""The steps and traps of an audit. They are made again only when the sources or the code have changed."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import DemoSource, Ingest, PathSource, names_environment
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.settings.perturb import Perturb, Rates
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.audits import CACHE, DATASETS
from faithful_agent.core.store.dataset import (
    DATASET,
    LEFT_OUT,
    drop_unused_screenshots,
    leave_out,
    left_out,
    read_steps,
    read_table,
    write_steps,
)
from faithful_agent.core.store.files import new_folder, write_bytes
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.data.fingerprints import source_fingerprints
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.data.listing import is_remote
from faithful_agent.data.sources import on_disk
from faithful_agent.data.stored import is_dataset
from faithful_agent.method.traps.making import write_traps

# Fixed, whatever training's defaults become, so that audits compare and a threshold keeps its meaning.
# Nobody expects a dead end's answer of an agent that was not taught it.
_FURTHER = ("relabel", "dialog", "loading", "moved")
_FAMILIES = ("occlusion", "removal", "goal_shift", "absent", *_FURTHER)
_CONTROL_RATE = 0.6
_TRAPS_PER_FAMILY = 200  # roughly, before unfair ones are skipped
_COMPARED = 1000  # training steps of a source that no pipeline here reads, among which a test step's twin is sought
_STAMP = DATASETS[0].with_name("made-from.json")
_SETTINGS = "An audit takes no source settings. For those, audit what `faithful-agent ingest --split test` writes"


@dataclass(frozen=True)
class AuditData:
    sources: Sequence[str]
    max_steps: int
    pipeline: Ingest  # the workspace's, or the defaults
    test_only: bool

    def prepare(self, runtime: Runtime, out: Path, staged: Path) -> tuple[Path, ...]:
        """The datasets of `out` if they are up to date. New ones go to `staged`, as its report still needs the old."""
        settings = self._settings()
        sources = source_fingerprints(settings, runtime, out / CACHE / "source-hashes.json")
        code = code_fingerprint(__name__, settings.plugins_used(), {"trap": _FAMILIES}, settings.environments_used())
        reasons = _stored_leaks(settings, runtime)
        if self.test_only and any(_in_pipeline(name, self.pipeline) for name in self.sources):
            reasons |= left_out(paths.RECORDED)  # another of its sources may hold a test step's twin
        inputs = json.dumps([settings.model_dump(), self.max_steps, self.test_only, sources, code, reasons])
        stamp = hashlib.sha256(inputs.encode()).hexdigest()
        for folder in (out, staged):
            if (folder / _STAMP).exists() and (folder / _STAMP).read_bytes() == json.dumps(stamp).encode():
                return tuple(folder / dataset for dataset in DATASETS)
        (staged / _STAMP).unlink(missing_ok=True)
        recorded, traps = (staged / dataset for dataset in DATASETS)
        try:
            ingest_sources(settings, runtime, recorded, moves_to=out / DATASETS[0])
        except InputError as error:
            raise InputError(f"{error}\n{_SETTINGS}") from None
        if self.test_only:
            _keep_test_split(recorded)
        _leave_out_again(recorded, reasons)
        leave_out(recorded, left_out(recorded) | dict.fromkeys(_surplus(recorded, self.max_steps), "over_max_steps"))
        _write_traps(recorded, traps, runtime)
        write_bytes(staged / _STAMP, json.dumps(stamp).encode())
        return recorded, traps

    def _settings(self) -> Ingest:
        """With `test_only`, splits are made as the pipeline makes them. Otherwise an episode without one is test."""
        max_steps, pipeline, test_only = self.max_steps, self.pipeline, self.test_only
        whole = DemoSource(train_phones=0, validation_phones=0, setbacks=False)
        demo = whole.model_copy(update={"test_phones": min(-(-max_steps // whole.steps_per_phone), whole.test_phones)})
        sample = {"train": _COMPARED if test_only else max_steps, "validation": 0 if test_only else max_steps}

        def source(name: str) -> object:
            if names_environment(name):
                given = next(
                    (each.model_dump() for each in pipeline.environments() if each.type == name), {"type": name}
                )
                return given | {"train_episodes": 0, "validation_episodes": 0}
            own = _in_pipeline(name, pipeline) if test_only else None
            return own.model_dump() if own else {"path": name, "sample": sample | {"test": max_steps}}

        listed = [demo.model_dump() if name == "demo" else source(name) for name in self.sources]
        unsplit = {"validation_share": 0, "test_share": 1, "drop_near_duplicates": False, "plugins": pipeline.plugins}
        rules = pipeline.model_dump(exclude={"teacher_model"}) if test_only else unsplit  # nobody asked it to pay
        return validate_params({"ingest": rules | {"sources": listed}}).ingest


def log_settings(sources: Sequence[str], pipeline: Ingest, coordinates: str | None) -> Ingest:
    """For all that the sources record. One that the pipeline reads keeps its settings, such as its frame."""

    def source(name: str) -> object:
        own = _sources_of(pipeline).get(_place(name))
        given = own.model_dump(exclude={"sample"}) if own else {"path": name}
        return name if name == "demo" else given | ({"coordinates": coordinates} if coordinates else {})

    return validate_params({"ingest": pipeline.model_dump() | {"sources": list(map(source, sources))}}).ingest


def _in_pipeline(name: str, pipeline: Ingest) -> PathSource | None:
    """An episode's name, and so its split, can depend on the folder that is named."""
    ours, theirs = _place(name), _sources_of(pipeline)
    if ours not in theirs and (near := [at for at in theirs if at.is_relative_to(ours) or ours.is_relative_to(at)]):
        raise InputError(
            f"{name} overlaps the pipeline's source {theirs[near[0]].path}; name that, so that its split is the same"
        )
    return theirs.get(ours)


def _sources_of(pipeline: Ingest) -> dict[PurePath, PathSource]:
    return {_place(each.path): each for each in pipeline.sources if isinstance(each, PathSource)}


def _place(path: str) -> PurePath:
    return PurePath(path) if is_remote(path) else Path(path).expanduser().resolve()


def _keep_test_split(recorded: Path) -> None:
    if not any(read_table(recorded, "test", outline=True)):
        raise InputError(
            "--test-only leaves no step, as no episode falls in the test split. Add episodes, raise ingest.test_share, "
            "or leave the flag out if the agent was not trained on these"
        )
    write_steps(recorded, read_table(recorded, "test"))
    drop_unused_screenshots(recorded)


def _write_traps(recorded: Path, traps: Path, runtime: Runtime) -> None:
    taps = sum(step.target is not None for step in read_steps(recorded, outline=True))
    rates = dict.fromkeys(_FAMILIES, min(_TRAPS_PER_FAMILY / max(taps, 1), 1))
    only_these = Rates(**dict.fromkeys(Rates.model_fields, 0.0) | rates)
    rules = Perturb(rates=only_these, held_out=list(_FURTHER), control_rate=_CONTROL_RATE)
    with new_folder(traps) as dataset:
        counts = write_traps(list(rates), rules, recorded, None, lambda step: True, dataset, runtime.workers)
        DATASET.write(dataset, families=rules.families(False), held_out=rules.families(True), **counts)


def _surplus(recorded: Path, max_steps: int) -> list[str]:
    """The demo phone makes whole phones, and takes no sample. As in a sample, only the last episode is cut short."""
    groups = defaultdict(list)
    for step in read_steps(recorded, outline=True):
        groups[step.source, step.split].append((draw("sample", step.episode_id), step.index, step.id))
    return [name for group in groups.values() for *_, name in sorted(group)[max_steps:]]


def _stored_leaks(settings: Ingest, runtime: Runtime) -> dict[str, str]:
    """What a stored dataset leaves out, which a sample of it would not show again."""
    reasons: dict[str, str] = {}
    for source in settings.sources:
        with on_disk(source, runtime) as path:
            if isinstance(source, PathSource) and is_dataset(path):
                reasons |= left_out(path)
    return reasons


def _leave_out_again(recorded: Path, reasons: dict[str, str]) -> None:
    steps = {step.id for step in read_steps(recorded, outline=True)}
    leaks = {step: reasons[step] for step in steps & reasons.keys()}
    leave_out(recorded, left_out(recorded) | leaks)
    if len(leaks) == len(steps):
        raise InputError(f"no step is left to audit: all are left out, as {recorded / LEFT_OUT} says")
    if leaks:
        say(f"{len(leaks)} more steps are left out, as they are in the source")
