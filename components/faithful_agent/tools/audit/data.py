"""The steps and traps of an audit. They are made again only when the sources or the code have changed."""

import json
from collections import defaultdict
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.settings.perturb import Perturb, Rates
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.audits import DATASETS
from faithful_agent.core.store.dataset import DATASET, LEFT_OUT, leave_out, left_out, read_steps
from faithful_agent.core.store.files import new_folder, write_bytes
from faithful_agent.core.workspace.fingerprints import code_fingerprint
from faithful_agent.data.fingerprints import source_fingerprints
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.data.sources import on_disk
from faithful_agent.data.stored import is_dataset
from faithful_agent.method.traps.making import write_traps

# Fixed, whatever training's defaults become, so that audits compare and a threshold keeps its meaning.
# Nobody expects a dead end's answer of an agent that was not taught it.
_FURTHER = ("relabel", "dialog", "loading", "moved")
_FAMILIES = ("occlusion", "removal", "goal_shift", "absent", *_FURTHER)
_CONTROL_RATE = 0.6
_TRAPS_PER_FAMILY = 200  # roughly, before unfair ones are skipped
_SETTINGS = "An audit takes no source settings. For those, audit what `faithful-agent ingest --split test` writes"


def prepare(settings: Ingest, max_steps: int, runtime: Runtime, out: Path) -> tuple[Path, Path]:
    recorded, traps = (out / dataset for dataset in DATASETS)
    stamp = recorded.with_name("made-from.json")
    sources = source_fingerprints(settings, runtime, stamp.with_name("source-hashes.json"))
    code = code_fingerprint(__name__, settings.plugins_used(), {"trap": _FAMILIES})
    inputs = [settings.model_dump(), max_steps, sources, code]
    if stamp.exists() and stamp.read_bytes() == json.dumps(inputs).encode():
        return recorded, traps
    stamp.unlink(missing_ok=True)
    try:
        ingest_sources(settings, runtime, recorded)
    except InputError as error:
        raise InputError(f"{error}\n{_SETTINGS}") from None
    _leave_out_again(recorded, _stored_leaks(settings, runtime))
    leave_out(recorded, left_out(recorded) | dict.fromkeys(_surplus(recorded, max_steps), "over_max_steps"))
    taps = sum(step.target is not None for step in read_steps(recorded, outline=True))
    rates = dict.fromkeys(_FAMILIES, min(_TRAPS_PER_FAMILY / max(taps, 1), 1))
    only_these = Rates(**dict.fromkeys(Rates.model_fields, 0.0) | rates)
    rules = Perturb(rates=only_these, held_out=list(_FURTHER), control_rate=_CONTROL_RATE)
    with new_folder(traps) as dataset:
        counts = write_traps(list(rates), rules, recorded, None, lambda step: True, dataset, runtime.workers)
        DATASET.write(dataset, families=rules.families(False), held_out=rules.families(True), **counts)
    write_bytes(stamp, json.dumps(inputs).encode())
    return recorded, traps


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
    if leaks := {step: reasons[step] for step in steps & reasons.keys()}:
        if len(leaks) == len(steps):
            raise InputError(f"no step is left to audit: the source leaves out all {len(steps)}; see its {LEFT_OUT}")
        leave_out(recorded, left_out(recorded) | leaks)
        say(f"{len(leaks)} more steps are left out, as they are in the source; see {recorded / LEFT_OUT}")
