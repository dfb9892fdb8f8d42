"""All that a run will need, tried before hours are spent. Each check says what it found, or raises."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from dvc.repo import Repo
from huggingface_hub import constants as hub
from rich.filesize import decimal

from faithful_agent.core.chat.client import GREETING, Client
from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.settings.ingest import PathSource, Source
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import zero_config
from faithful_agent.core.store.files import Memo
from faithful_agent.engine.base_model import TINY, pin
from faithful_agent.pipeline.flows.launch import check_server
from faithful_agent.pipeline.preflight.devices import Devices
from faithful_agent.pipeline.preflight.estimates import (
    Extent,
    copies_of_weights,
    disk_needs,
    measure,
    weights_size,
    workload,
)
from faithful_agent.pipeline.preflight.trial import tried
from faithful_agent.pipeline.runners.launcher import check_deepspeed
from faithful_agent.serving.connection import DATABASE, configured_uri, connect, patiently


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_problem: bool = False


@dataclass
class _Weights:
    size: int = 0
    disk_needs: list[tuple[Path, float]] = field(default_factory=list)


def findings(params: Params, runner: str, with_training: bool = False) -> Iterator[Finding]:
    """A problem stops no later check, so one pass shows them all."""
    params = params.model_copy(update={"runtime": params.runtime.model_copy(update={"outage_seconds": 0})})
    extents: list[Extent] = []
    model = _Weights()
    devices: list[Devices] = []
    annotate = params.annotate
    teachers = params.ingest.teacher_model, annotate.teacher.model if annotate.annotator == "teacher" else None
    checks: list[tuple[str, Callable[[], str]]] = [
        ("parameters", lambda: f"valid, from the {params.profile} profile"),
        *(("source", partial(_source, source, params, extents)) for source in params.ingest.sources),
        ("model", lambda: _model(params, model)),
        *(("teacher", partial(_teacher, params, name)) for name in dict.fromkeys(teachers) if name),
        ("MLflow", lambda: _mlflow(params)),
        ("DVC remote", _remote),
        ("Prefect", _prefect),
        ("devices", lambda: _devices(params, runner, model, devices)),
        ("DeepSpeed", lambda: _deepspeed(params, devices)),
        ("steps", lambda: workload(extents, params).text),
        ("disk", lambda: _disk([*disk_needs(extents, params), *model.disk_needs])),
    ]
    if with_training:
        checks.append(("training", lambda: tried(runner, workload(extents, params), params)))
    for subject, check in checks:
        try:
            yield Finding(subject, redacted(check(), os.environ))
        except (InputError, TransientError, PermissionError) as error:
            yield Finding(subject, redacted(str(error), os.environ), is_problem=True)


def _source(source: Source, params: Params, extents: list[Extent]) -> str:
    extents.append(extent := measure(source, params.runtime))
    name = source.path if isinstance(source, PathSource) else "the demo phone" if source.type == "demo" else source.type
    return f"{name}: {decimal(extent.size)}, about {extent.steps:,} steps"


def _model(params: Params, weights: _Weights) -> str:
    from faithful_agent.engine.architectures import architecture_of
    from faithful_agent.engine.loading import base_config, caveats

    Prompter.of(params.model)  # refuses a dialect that cannot write a screen's text
    model = pin(params.model)
    notes = "".join(f". It {caveat}" for caveat in caveats(architecture_of(base_config(model))))
    if model.name in TINY:
        return model.name + notes
    size, is_here = weights_size(model)
    weights.size = size
    weights.disk_needs.append((Path(), size * copies_of_weights(params)))
    if not is_here:
        weights.disk_needs.append((Path(hub.HF_HUB_CACHE), size))
    amount = decimal(size) if size else "an unknown size, which the disk estimate lacks"
    return f"{model.name} at {model.revision}, {amount}" + ("" if is_here else ", to be downloaded") + notes


def _teacher(params: Params, model: str) -> str:
    """One greeting, which tries address, key and model."""
    connection = params.runtime.teacher.model_copy(update={"retries": 0})
    with TemporaryDirectory() as scratch, Client(connection, model, Memo(Path(scratch))) as client:
        reply = client.ask(
            "check", lambda: GREETING, params.annotate.teacher.max_tokens, params.annotate.teacher.temperature
        )
    if reply.fault == "failed":
        raise TransientError(f"{connection.url} answers only some requests ({reply.text})")
    return f"{model} answers at {connection.url}"


def _mlflow(params: Params) -> str:
    uri = configured_uri(params.runtime)
    if not uri:
        return f"{DATABASE} in the workspace"
    client = connect(params.runtime)
    patiently(lambda: client.get_experiment_by_name(params.runtime.experiment), params.runtime)
    return uri


def _remote() -> str:
    name = None
    try:
        with Repo() as repo:
            if not (name := repo.config["core"].get("remote")):
                return "none, so data and checkpoints stay on this disk alone"
            remote = repo.cloud.get_remote(name)
            # A folder is made by the first push, and a bucket is not.
            root = remote.path.partition("/")[0] if remote.fs.protocol == "s3" else None
            if not remote.fs.exists(root or remote.path) and root:
                raise FileNotFoundError(f"there is no bucket {root!r}, or these keys may not see it")
    except Exception as error:  # each kind of remote has errors of its own
        raise InputError(f"DVC cannot use {f'the remote {name!r}' if name else 'this workspace'}: {error}") from None
    return str(name)


def _prefect() -> str:
    return check_server() or "no server; `faithful-agent run` needs none"


def _devices(params: Params, runner: str, weights: _Weights, found: list[Devices]) -> str:
    found.append(devices := Devices.of(runner))
    devices.check_enough(weights.size, params.runtime.deepspeed)
    return f"{devices} ({runner} runner)"


def _deepspeed(params: Params, devices: list[Devices]) -> str:
    if not params.runtime.deepspeed.is_on:
        return "off, so one process trains"
    check_deepspeed(params.runtime.deepspeed, is_installed=all(each.has_deepspeed for each in devices))
    stage = zero_config(params.runtime.deepspeed)["zero_optimization"]["stage"]
    return f"ZeRO-{stage}" + ("" if devices else "; whether it is installed is unknown until the devices answer")


def _disk(needs: list[tuple[Path, float]]) -> str:
    needed: Counter[int] = Counter()
    places: dict[int, Path] = {}
    for folder, size in needs:
        existing = next(place for place in (folder.absolute(), *folder.absolute().parents) if place.exists())
        places.setdefault(existing.stat().st_dev, existing)
        needed[existing.stat().st_dev] += int(size)
    free = {device: shutil.disk_usage(place).free for device, place in places.items()}
    text = "; ".join(f"up to {decimal(needed[d])} of the {decimal(free[d])} free at {places[d]}" for d in places)
    if any(needed[device] > free[device] for device in places):
        raise InputError(f"a first run takes {text}. Free some, or lower runtime.vision_cache_gb or move its cache_dir")
    return text
