"""Reading a screenshot's text with RapidOCR: offline, on one core a call, and the same on every call."""

import hashlib
import math
import os
from difflib import SequenceMatcher
from functools import cache, lru_cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from PIL import Image

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.steps import Element
from faithful_agent.core.store.files import Memo
from faithful_agent.core.text import one_line, words

NEAR_MATCH = 0.8  # the likeness from which two texts may be one label, misread

_SEARCHED_PIXELS = 450_000  # lines are found in a picture of at most this size, and then read at full size
_SMALLEST_SIDE = 8  # pixels
_LEAST_CONFIDENCE = 0.5
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
_OPTIONS = {
    "Global.log_level": "error",
    "Global.use_cls": False,  # screenshots are upright
    "Global.use_preprocess_img": False,  # it would resize once more, and fail on a long thin picture
    "Det.limit_type": "max",
    "Det.limit_side_len": 2000,
    "Rec.rec_img_shape": [3, 48, 64],  # by default a short label is padded to 320 pixels, and costs as much
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
}


def read_text(image: Image.Image, cache_dir: Path | None = None, region: Box | None = None) -> tuple[Element, ...]:
    """The lines of text in an RGB picture, top first, with boxes in its pixels. A region costs its share of the whole.

    `cache_dir` is `runtime.cache`. The key is the pixels, so an edit that was read before it was stored is found too.
    """
    screen = Size(*image.size).box
    region = screen.intersection(region or screen)
    if min(region.width, region.height) < _SMALLEST_SIDE:
        return ()
    part = image.crop(region)
    if all(darkest == lightest for darkest, lightest in (band.getextrema() for band in part.split())):
        return ()
    memo = Memo(cache_dir / "ocr") if cache_dir else None
    key = [hashlib.sha256(part.tobytes()).hexdigest(), image.size, region, _recipe()]
    lines = memo.get(key) if memo else None
    if lines is None:
        boxes = _find_lines(part, min(math.sqrt(_SEARCHED_PIXELS / screen.area), 1))
        lines = [(box, text) for box in boxes if (text := _read_line(part.crop(box).tobytes(), box.width, box.height))]
        if memo:
            memo.put(key, lines)
    x, y = region.left, region.top
    return tuple(Element(Box(box[0] + x, box[1] + y, box[2] + x, box[3] + y), text) for box, text in lines)


def can_read(text: str) -> bool:
    """Whether its letters are Latin, Chinese or Japanese. The models know no Cyrillic, Arabic, Korean or Thai."""
    return all(char < "\u0250" or "\u3040" <= char <= "\u9fff" for char in text if char.isalpha())


def likeness(first: str, second: str) -> float:
    """From 0 to 1, without case, punctuation or spaces, which OCR often gets wrong."""
    ours, theirs = "".join(words(first)), "".join(words(second))
    return SequenceMatcher(None, ours, theirs, autojunk=False).ratio() if ours and theirs else 0.0


def likeness_within(label: str, text: str) -> float:
    """How like the label is the best run of the text's words. OCR joins neighbours, and reads icons as letters."""
    parts, longest = words(text), len(words(label)) + 1
    runs = (parts[at : at + length] for at in range(len(parts)) for length in range(max(longest - 3, 1), longest + 1))
    return max((likeness(label, run) for run in {text, *map(" ".join, runs)}), default=0.0)


def _find_lines(image: Image.Image, scale: float) -> list[Box]:
    small = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)), Image.Resampling.BILINEAR)
    found = getattr(_engine("Det")(small), "boxes", None)
    corners = [] if found is None else [(*quad.min(axis=0), *quad.max(axis=0)) for quad in found / scale]
    boxes = (Box(*(round(float(edge)) for edge in each)).intersection(Size(*image.size).box) for each in corners)
    return [box for box in boxes if box.area]


@lru_cache(maxsize=512)
def _read_line(pixels: bytes, width: int, height: int) -> str:
    """One at a time, so that no line's reading depends on another. An edited screen repeats most of its lines."""
    read = _engine("Rec")(Image.frombytes("RGB", (width, height), pixels))
    return one_line(read.txts[0]) if read.txts and read.scores[0] >= _LEAST_CONFIDENCE else ""


@cache
def _recipe() -> list[object]:
    """All but the pixels that a reading depends on."""
    return [version("rapidocr"), version("onnxruntime"), _MODELS, _OPTIONS, _SEARCHED_PIXELS, _LEAST_CONFIDENCE]


@cache
def _engine(task: str) -> Any:
    """For detection (Det) or recognition (Rec) alone."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as it is imported; otherwise it reports to Microsoft
    import cv2
    import onnxruntime
    from rapidocr import RapidOCR

    onnxruntime.disable_telemetry_events()
    cv2.setNumThreads(1)
    # Without a path, RapidOCR downloads a model that is missing or differs from its list.
    model = files("rapidocr") / "models" / _MODELS[task]
    if not model.is_file():
        raise InputError(f"the OCR model {model} is missing; run `pip install --force-reinstall 'rapidocr==3.10.*'`")
    tasks = {f"Global.use_{each.lower()}": each == task for each in _MODELS}
    return RapidOCR(params={**_OPTIONS, **tasks, f"{task}.model_path": str(model)})
