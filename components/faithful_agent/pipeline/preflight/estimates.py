"""How many steps a run will have and how much disk it will take, guessed from listings without reading any data."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError

from faithful_agent.core import plugins
from faithful_agent.core.environment import World
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.ingest import DemoSource, EnvironmentSource, PathSource, Source
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.data.buckets.mirror import bucket_source
from faithful_agent.data.listing import OTHER_LOGS, is_named_as_shard, is_remote, may_be_log, source_files
from faithful_agent.data.readers.screens import check_holds_no_log, is_picture
from faithful_agent.data.solved import first_screen
from faithful_agent.data.tasks.kinds import USUAL_TASKS
from faithful_agent.data.tfrecord import is_tfrecord
from faithful_agent.engine.base_model import local_folder

_BYTES_PER_DEMO_STEP = 4000
_BYTES_PER_SHARD_STEP = 600_000  # AndroidControl has 84,000 steps in 50 GB
_STEPS_PER_EPISODE = 4  # a guess, for an environment
_ADAPTER_SHARE = 0.02
_SUITABLE = 0.45  # the share of steps from which a family can make a trap, on the demo phone
_LINE_END, _LABELLED = re.compile(rb"\n"), re.compile(rb'"trap"\s*:\s*"\w')


@dataclass(frozen=True)
class Extent:
    steps: int
    size: int  # bytes
    fetched: int = 0  # bytes
    has_test_folder: bool = False
    labelled: int = 0  # of the steps, those that a log marks as traps


def measure(source: Source, runtime: Runtime) -> Extent:
    if isinstance(source, DemoSource):
        steps = source.steps_per_phone * (source.train_phones + source.validation_phones + source.test_phones)
        return Extent(steps, steps * _BYTES_PER_DEMO_STEP)
    if isinstance(source, EnvironmentSource):
        with World(source) as world:
            steps = len(world.trained) * sum(source.episodes().values()) * _STEPS_PER_EPISODE
            return Extent(steps, steps * len(first_screen(world)))
    if is_remote(source.path):
        sizes = {Path(each.key): each.size for each in bucket_source(source.path, runtime).objects()}
        logs: list[Path] = []
    else:
        sizes = {file: file.stat().st_size for file in source_files(Path(source.path).expanduser())}
        logs = [file for file in sizes if file.suffix == ".jsonl"]
    logged, labelled = (sum(_count(pattern, log) for log in logs) for pattern in (_LINE_END, _LABELLED))
    screens = [] if logged else _screens(source, list(sizes))
    steps = len(screens) * USUAL_TASKS if screens else _steps(sizes, logged)
    has_test_folder = any("test" in screen.parent.parts[-2:] for screen in screens)
    size, quotas = sum(sizes.values()), [quota for _, quota in source.sample]
    taken = steps if None in quotas else min(steps, sum(quotas))
    kept, labelled = (size * taken // steps, labelled * taken // steps) if steps else (size, 0)
    return Extent(taken, kept, size if is_remote(source.path) else 0, has_test_folder, labelled)


def _screens(source: PathSource, files: list[Path]) -> list[Path]:
    """A file for each screen that ingest will write tasks for. None where the source seems to hold episodes."""
    if states := [file for file in files if file.match("states/state_*.json")]:  # DroidBot's
        return states
    if not all(plugins.is_ours(plugins.module_of("reader", name)) for name in plugins.names("reader")):
        return []  # a plug-in may read any file
    is_local = not is_remote(source.path)
    if any(may_be_log(file) or is_named_as_shard(file) or (is_local and is_tfrecord(file)) for file in files):
        return []
    if not (pictures := list(filter(is_picture, files))):
        raise InputError(f"{source.path} seems to hold no AndroidControl shard, log or screenshot. {OTHER_LOGS}")
    check_holds_no_log(source.path, files)
    return pictures


def _steps(sizes: Mapping[Path, int], logged: int) -> int:
    """A step is a line of a log, or else a picture, or a share of a shard."""
    pictures = sum(map(is_picture, sizes))
    in_shards = sum(size for file, size in sizes.items() if is_named_as_shard(file)) / _BYTES_PER_SHARD_STEP
    return max(logged, pictures) + math.ceil(in_shards)


def _count(pattern: re.Pattern[bytes], log: Path) -> int:
    with log.open("rb") as file:
        return sum(len(pattern.findall(chunk)) for chunk in iter(lambda: file.read(2**20), b""))


@dataclass(frozen=True)
class Workload:
    text: str
    updates: int  # of SFT
    answers: int  # in validations and predictions


def workload(extents: list[Extent], params: Params) -> Workload:
    sources, perturb, gate = params.ingest.sources, params.perturb, params.registration.gate
    labelled, (train_share, test_share) = sum(extent.labelled for extent in extents), _shares(params)
    recorded = sum(extent.steps for extent in extents) - labelled
    rates = [perturb.rate(family) for family in perturb.families(held_out=False)]
    traps = round(recorded * _SUITABLE * sum(rates))
    caveat = ""
    if len(perturb.max_traps) >= len(sources) and (cap := sum(perturb.max_traps.values())) < traps:
        traps, caveat = cap, ", if perturb.max_traps names every source"
    controls = round(traps * (1 if perturb.train_controls else test_share)) if perturb.control_rate else 0
    families = [recorded * _SUITABLE * rate for rate in rates] + ([labelled] if labelled else [])
    traps += labelled  # which get no controls
    trained = (recorded + traps + (controls if perturb.train_controls else 0)) * train_share
    updates = math.ceil(params.sft.epochs * trained / params.sft.batch_size)
    prompts = params.rft.steps * params.rft.batch_size if params.rft.reinforces else 0
    rollouts = prompts * params.rft.rollouts
    is_short = recorded * test_share < gate.general_steps or traps * test_share < gate.trap_steps
    is_short = is_short or any(count * test_share < gate.family_steps for count in families)
    is_named = any(isinstance(each, PathSource) and (each.split == "test" or each.sample.test) for each in sources)
    if is_named or any(extent.has_test_folder for extent in extents):
        is_short = False  # the shares do not size such a test split
    text = (
        f"about {recorded:,} recorded, {traps:,} traps and {controls:,} controls; about {updates:,} SFT updates; "
        f"{params.rft.steps:,} RFT steps with {rollouts:,} rollouts in all{caveat}"
    )
    steps = recorded + traps + controls
    validated = sum(
        times * min(training.validation_steps, steps * (1 - train_share - test_share))
        for training, times in ((params.sft, params.sft.validations), (params.rft, params.rft.validations + 1))
    )
    answers = round(validated + 3 * steps * test_share * (2 if params.predict.blank_floor else 1))
    return Workload(f"{text}. The test split may be too small for the gate" if is_short else text, updates, answers)


def _shares(params: Params) -> tuple[float, float]:
    """Of the training and the test split."""
    ingest = params.ingest
    counts = [
        (each.train_phones, each.validation_phones, each.test_phones)
        if isinstance(each, DemoSource)
        else tuple(each.episodes().values())
        for each in ingest.sources
        if not isinstance(each, PathSource)
    ]
    if len(counts) < len(ingest.sources):
        return 1 - ingest.validation_share - ingest.test_share, ingest.test_share
    total = max(sum(map(sum, counts)), 1)
    return sum(each[0] for each in counts) / total, sum(each[2] for each in counts) / total


def weights_size(model: Model) -> tuple[int, bool]:
    """In bytes, or 0 if the hub does not say; and whether they are on this disk."""
    folder = local_folder(model) or Path(hf_hub_download(model.name, "config.json", revision=model.revision)).parent
    if files := list(folder.glob("*.safetensors")):
        return sum(file.stat().st_size for file in files), True
    with suppress(HfHubHTTPError, OSError):
        index = Path(hf_hub_download(model.name, "model.safetensors.index.json", revision=model.revision))
        return int(json.loads(index.read_bytes())["metadata"]["total_size"]), False
    with suppress(HfHubHTTPError, OSError):
        address = hf_hub_url(model.name, "model.safetensors", revision=model.revision)
        return get_hf_file_metadata(address).size or 0, False
    return 0, False


def copies_of_weights(params: Params) -> float:
    """A save is seven times the trained weights, and two overlap. Each stage's result stands three times."""
    trained = 1 if params.sft.tuning == "full" else _ADAPTER_SHARE
    return trained * (2 * 7 + 2 * 3)


def disk_needs(extents: list[Extent], params: Params) -> list[tuple[Path, float]]:
    """Bytes by folder, for a first run."""
    painted = [name for name in params.perturb.families(held_out=False) if name not in ("absent", "goal_shift")]
    edits = _SUITABLE * sum(map(params.perturb.rate, painted)) * 2  # a trap and a control
    datasets = sum(extent.size for extent in extents) * (1 + edits)
    mirror = sum(extent.fetched for extent in extents)
    # Each output stands twice, in its folder and in DVC's cache.
    return [(Path(), 2 * datasets), (params.runtime.cache, mirror + params.runtime.vision_cache_gb * 1e9)]
