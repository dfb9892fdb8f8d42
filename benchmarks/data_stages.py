"""Time and memory of ingest, perturb and annotate on generated AndroidControl shards of two sizes.

Ingest is set against the least that any reader must do: decompress the shards and decode each step's image once.

`--shapes` measures something else: step logs that are large in one way, each at a size and at ten times that size.
"""

import argparse
import gzip
import io
import json
import multiprocessing
import random
import struct
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import psutil
from data_shapes import SHAPES
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.settings.annotate import Annotate
from faithful_agent.core.settings.ingest import Ingest, PathSource
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.data.tfrecord import Example, Forest, masked_crc
from faithful_agent.pipeline.stages import annotate, perturb

_SIZE, _ROWS, _STEPS_PER_EPISODE, _LOOKS = (1080, 2400), 12, 6, 12
_SHARD = "source/shard.tfrecord.gz"
_WORDS = [
    "Orders",
    "Albums",
    "Traffic",
    "Privacy",
    "Alarms",
    "Drafts",
    "Routes",
    "Backup",
    "Garden",
    "Videos",
    "Water",
    "News",
]
_APPS = ["Harbor", "Quill", "Tundra", "Zephyr"]


def _row(at: int) -> tuple[int, int, int, int]:
    return 40, 700 + 135 * at, 1040, 820 + 135 * at


@cache
def _screen(look: int) -> tuple[bytes, bytes]:
    """A photo over a list, and its tree of five nodes a row: about 800 kB and 60 elements."""
    rng, forest = random.Random(look), Forest()
    image = Image.new("RGB", _SIZE, (240, 240, 244))
    image.paste(Image.frombytes("RGB", (270, 100), rng.randbytes(270 * 100 * 3)).resize((1080, 300)), (0, 300))
    canvas, window = ImageDraw.Draw(image), forest.windows.add(type=1)
    for at, label in enumerate(rng.sample(_WORDS, _ROWS)):
        left, top, right, bottom = _row(at)
        canvas.rounded_rectangle(_row(at), 20, "white")
        canvas.text((left + 140, top + 30), label, "black", ImageFont.load_default(52))
        for part in range(5):
            bounds = {"left": left + 30 * part, "top": top + 5 * part, "right": right - 90 * part, "bottom": bottom}
            package, text = f"com.{_APPS[look % len(_APPS)].lower()}.app".encode(), label.encode() * (part == 4)
            window.tree.nodes.add(bounds=bounds, package=package, text=text, clickable=not part, visible=True)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue(), forest.SerializeToString()


def _distinct(png: bytes, name: str) -> bytes:
    """The same pixels in a file of its own. No stage can tell, and it spares encoding thousands."""
    chunk = io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"tEXt", f"name\0{name}".encode())
    return png[:33] + chunk.getvalue() + png[33:]


def _record(number: int) -> bytes:
    rng, example = random.Random(number), Example()
    app = number % len(_APPS)
    screens = [_screen(rng.randrange(app, _LOOKS, len(_APPS))) for _ in range(_STEPS_PER_EPISODE + 1)]
    taps = [{"action_type": "click", "x": 540, "y": _row(rng.randrange(_ROWS))[1] + 60} for _ in screens[1:]]
    features: dict[str, list[Any]] = {
        "episode_id": [number],
        "goal": [f"Find entry {number} in {_APPS[app]}".encode()],
        "screenshots": [_distinct(png, f"{number} {at}") for at, (png, _) in enumerate(screens)],
        "accessibility_trees": [tree for _, tree in screens],
        "screenshot_widths": [_SIZE[0]] * len(screens),
        "screenshot_heights": [_SIZE[1]] * len(screens),
        "actions": [json.dumps(tap).encode() for tap in taps],
        "step_instructions": [b""] * len(taps),
    }
    for name, values in features.items():
        feature = example.features.feature.add(key=name.encode()).value
        (feature.int64_list if isinstance(values[0], int) else feature.bytes_list).value.extend(values)
    payload = example.SerializeToString()
    length = struct.pack("<Q", len(payload))
    framed = length + struct.pack("<I", masked_crc(length)) + payload + struct.pack("<I", masked_crc(payload))
    return gzip.compress(framed, compresslevel=1)


def _floor(folder: Path, workers: int | None) -> None:
    with gzip.open(folder / _SHARD) as shard:
        while header := shard.read(12):
            example = Example.FromString(shard.read(struct.unpack("<QI", header)[0] + 4)[:-4])
            (images,) = (each.value.bytes_list.value for each in example.features.feature if each.key == b"screenshots")
            for png in images[:-1]:  # the last has no action
                Image.open(io.BytesIO(png)).load()


def _ingest(folder: Path, workers: int | None) -> None:
    source = PathSource(path=str(folder / "source"))
    ingest_sources(Ingest(sources=[source], ocr="never"), Runtime(workers=workers), folder / "recorded")


def _ingest_on_one_core(folder: Path, workers: int | None) -> None:
    _ingest(folder, 1)


def _perturb(folder: Path, workers: int | None) -> None:
    perturb.run(Perturb(), set(), folder / "recorded", folder / "traps", folder / "held", folder / "traps.png", workers)


def _annotate(folder: Path, workers: int | None) -> None:
    datasets = folder / "recorded", folder / "traps"
    annotate.run(Annotate(), Runtime(workers=workers), datasets, folder / "replies", folder / "thoughts.jsonl")


def _measured(work: Callable[[Path, int | None], None], folder: Path, workers: int | None) -> tuple[float, float]:
    """Seconds, and the peak MB of this process and its workers together."""
    process, done, peaks = psutil.Process(), Event(), [0]

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                peaks.append(sum(each.memory_info().rss for each in (process, *process.children())))

    Thread(target=watch).start()
    start = time.perf_counter()
    try:
        work(folder, workers)
    finally:
        done.set()
    return time.perf_counter() - start, max(peaks) / 1e6


def _apart(work: Callable[[Path, int | None], None], folder: Path, workers: int | None) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        return apart.submit(_measured, work, folder, workers).result()


def _shards(sizes: list[int], workers: int | None) -> None:
    print(f"{'':20}{'steps':>7}{'seconds':>9}{'ms/step':>9}{'peak MB':>9}{'/ floor':>9}")
    for steps in sizes:
        with TemporaryDirectory() as scratch:
            Path(scratch, "source").mkdir()
            with Path(scratch, _SHARD).open("wb") as shard:
                shard.writelines(on_all_cores(_record, range(steps // _STEPS_PER_EPISODE), None))
            times = {}
            for work in (_floor, _ingest_on_one_core, _ingest, _perturb, _annotate):
                times[work], peak = _apart(work, Path(scratch), workers)
                name, seconds = work.__name__.strip("_"), times[work]
                ratio = f"{seconds / times[_floor]:9.2f}" if "ingest" in name else ""
                print(f"{name:20}{steps:7}{seconds:9.1f}{1000 * seconds / steps:9.1f}{peak:9.0f}{ratio}", flush=True)


def _shapes(names: list[str], scale: float) -> None:
    """On one core, so that starting workers hides no growth. Linear growth is ten times or less."""
    stages = {"ingest": _ingest, "perturb": _perturb, "annotate": _annotate}
    print(f"{'':26}{'size':>7}{'seconds':>9}{'peak MB':>9}{'growth':>9}")
    for name in names:
        shape, first = SHAPES[name], dict[str, float]()
        small = max(round(shape.size * scale), 2)
        for size in (small, 10 * small):
            with TemporaryDirectory() as scratch:
                shape.write(Path(scratch, "source"), size)
                for stage in shape.stages:
                    seconds, peak = _apart(stages[stage], Path(scratch), 1)
                    growth = f"{seconds / first[stage]:9.1f}" if stage in first else ""
                    first.setdefault(stage, seconds)
                    print(f"{name:16}{stage:10}{size:7}{seconds:9.2f}{peak:9.0f}{growth}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[600, 6000])
    parser.add_argument("--workers", type=int, help="one for each core unless given")
    parser.add_argument("--shapes", nargs="*", choices=list(SHAPES), help="all of them if none is named")
    parser.add_argument("--scale", type=float, default=1, help="of the shapes' sizes")
    options = parser.parse_args()
    if options.shapes is None:
        _shards(options.steps, options.workers)
    else:
        _shapes(options.shapes or list(SHAPES), options.scale)


if __name__ == "__main__":
    main()
