"""All that a run will need, tried before hours are spent. Each check says what it found, or raises."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from dvc.repo import Repo
from huggingface_hub import constants as hub
from rich.filesize import decimal

from faithful_agent.core.chat.client import GREETING, Client
from faithful_agent.core.environment import World
from faithful_agent.core.errors import InputError, TransientError, redacted
from faithful_agent.core.prompt import Prompter
from faithful_agent.core.settings.ingest import EnvironmentChoice, PathSource, Source
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.runtime import zero_config
from faithful_agent.core.store.files import Memo
from faithful_agent.data.solved import first_screen
from faithful_agent.engine.base_model import TINY, pin
from faithful_agent.pipeline.flows.launch import check_server
from faithful_agent.pipeline.preflight.devices import Devices, tried
from faithful_agent.pipeline.preflight.estimates import (
    Extent,
    copies_of_weights,
    disk_needs,
    measure,
    weights_size,
    workload,
)
from faithful_agent.pipeline.runners.launcher import check_deepspeed
from faithful_agent.serving.connection import DATABASE, configured_uri, connect, patiently


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_problem: bool = False


def findings(params: Params, runner: str, with_training: bool = False) -> Iterator[Finding]:
    """A problem stops no later check, so one pass shows them all."""
    params = params.model_copy(update={"runtime": params.runtime.model_copy(update={"outage_seconds": 0})})
    for subject, check in _Checks(params, runner).in_order(with_training):
        try:
            yield Finding(subject, redacted(check(), os.environ))
        except (InputError, TransientError, PermissionError) as error:
            yield Finding(subject, redacted(str(error), os.environ), is_problem=True)


class _Checks:
    """Later ones go by what the earlier ones could find out."""

    def __init__(self, params: Params, runner: str) -> None:
        self._params, self._runner = params, runner
        self._extents: list[Extent] = []
        self._weights, self._to_download = 0, 0  # bytes
        self._devices: Devices | None = None

    def in_order(self, with_training: bool) -> Iterator[tuple[str, Callable[[], str]]]:
        params = self._params
        yield "parameters", lambda: f"valid, from the {params.profile} profile"
        for source in params.ingest.sources:
            yield "source", partial(self._source, source)
        if params.environment:
            yield "environment", partial(_environment, params, params.environment)
        yield "model", self._model
        annotating = params.annotate.teacher.model if params.annotate.annotator == "teacher" else None
        for teacher in dict.fromkeys([params.ingest.teacher_model, annotating]):
            if teacher:
                yield "teacher", partial(_teacher, params, teacher)
        yield "MLflow", partial(_mlflow, params)
        yield "DVC remote", _remote
        yield "Prefect", lambda: check_server() or "no server; `faithful-agent run` needs none"
        yield "devices", self._enough_devices
        yield "DeepSpeed", self._deepspeed
        yield "steps", lambda: workload(self._extents, params).text
        yield "disk", self._enough_disk
        if with_training:
            yield "training", lambda: tried(self._runner, workload(self._extents, params), params)

    def _source(self, source: Source) -> str:
        extent = measure(source, self._params.runtime)
        self._extents.append(extent)
        name = "the demo phone" if source.type == "demo" else source.type
        if isinstance(source, PathSource):
            name = source.path
        return f"{name}: {decimal(extent.size)}, about {extent.steps:,} steps"

    def _model(self) -> str:
        from faithful_agent.engine.architectures import architecture_of
        from faithful_agent.engine.loading import base_config, caveats

        Prompter.of(self._params.model)  # refuses a dialect that cannot write a screen's text
        model = pin(self._params.model)
        notes = "".join(f". It {caveat}" for caveat in caveats(architecture_of(base_config(model))))
        if model.name in TINY:
            return model.name + notes
        self._weights, is_here = weights_size(model)
        amount = decimal(self._weights) if self._weights else "an unknown size, which the disk estimate lacks"
        if not is_here:
            self._to_download = self._weights
            amount += ", to be downloaded"
        return f"{model.name} at {model.revision}, {amount}{notes}"

    def _enough_devices(self) -> str:
        self._devices = Devices.of(self._runner)
        self._devices.check_enough(self._weights, self._params.runtime.deepspeed)
        return f"{self._devices} ({self._runner} runner)"

    def _deepspeed(self) -> str:
        settings, devices = self._params.runtime.deepspeed, self._devices
        if not settings.is_on:
            return "off, so one process trains"
        check_deepspeed(settings, is_installed=devices is None or devices.has_deepspeed)
        stage = zero_config(settings)["zero_optimization"]["stage"]
        return f"ZeRO-{stage}" + ("" if devices else "; whether it is installed is unknown until the devices answer")

    def _enough_disk(self) -> str:
        needs = [*disk_needs(self._extents, self._params), (Path(), self._weights * copies_of_weights(self._params))]
        if self._to_download:
            needs.append((Path(hub.HF_HUB_CACHE), self._to_download))
        return _disk(needs)


def _environment(params: Params, choice: EnvironmentChoice) -> str:
    """No stage needs it before SFT is over."""
    with World(choice) as world:
        if params.fresh(set()).live_traps and not world.has_solver:
            raise InputError(f"rft.recovery_share needs a solver, and the environment {world.name} has no `solve`")
        first_screen(world)
    return f"{choice.type} starts"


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
