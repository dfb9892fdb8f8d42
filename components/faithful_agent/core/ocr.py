"""Reading a screenshot's text with RapidOCR's models: offline, on one core a call, and the same on every call."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rapidfuzz.distance import Indel

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.steps import Element
from faithful_agent.core.store.files import Memo
from faithful_agent.core.text import one_line, unaccented, words

NEAR_MATCH = 0.8  # the likeness from which two texts may be one label, misread

# Lines are found in a small copy of the picture, and then read at full size.
_SEARCHED_PIXELS = 450_000  # of a phone's screen
_LARGEST_PHONE, _LONGEST_PHONE = 4_700_000, 2.5  # in pixels, and in widths
_LARGE_SCALE = 0.5  # on a larger screen the letters need not be larger
_STRIP_PIXELS, _OVERLAP = 1_200_000, 64  # of the copy; memory grows with what is searched at once
_FINDING: dict[str, Any] = {"thresh": 0.3, "box_thresh": 0.5, "unclip_ratio": 1.6, "use_dilation": True}
_LINE_HEIGHT, _LEAST_LINE_WIDTH = 48, 64  # as a line is read
_SMALLEST_SIDE = 8  # pixels
_LEAST_CONFIDENCE = 0.5
_UNKNOWN_LETTERS = re.compile("[\u1ea0-\u1ef9]")  # of Vietnamese; the model reads "Gửi" as "Gi"
_FINDER, _READER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"


def read_text(image: Image.Image, cache_dir: Path | None = None, region: Box | None = None) -> tuple[Element, ...]:
    """The lines of text in an RGB picture, top first, with boxes in its pixels. A region costs its share of the whole.

    `cache_dir` is `runtime.cache`. The key is the pixels, so an edit that was read before it was stored is found too.
    """
    page = Page(image, cache_dir, region)
    return tuple(page.read(page.boxes))


class Page:
    """The `boxes` of a picture's lines. Reading them is most of the work, so each is read only when it is asked for."""

    def __init__(self, image: Image.Image, cache_dir: Path | None = None, region: Box | None = None) -> None:
        size = Size(*image.size)
        region = size.box.intersection(region or size.box)
        self._image, self._memo = image, Memo(cache_dir / "ocr") if cache_dir else None
        self._texts: dict[Box, str | None] = {}
        if min(region.width, region.height) >= _SMALLEST_SIDE:
            part = image if region == size.box else image.crop(region)
            self._key = self._memo and [hashlib.sha256(part.tobytes()).hexdigest(), size, region, _recipe()]
            if self._memo and (kept := self._memo.get(self._key)) is not None:
                self._texts = {Box(*box): text for box, text in kept}
            else:
                self._texts = {_moved(box, region.left, region.top): None for box in _find_lines(part, _scale(size))}
                self._keep()
        self.boxes = list(self._texts)

    def read(self, boxes: Iterable[Box]) -> list[Element]:
        """Those of them that are legible."""
        boxes = list(boxes)
        if unread := [box for box in boxes if self._texts[box] is None]:
            self._texts |= {box: _read_line(self._image.crop(box).tobytes(), box.width, box.height) for box in unread}
            self._keep()
        return [Element(box, text) for box in boxes if (text := self._texts[box])]

    def _keep(self) -> None:
        if self._memo:
            self._memo.put(self._key, list(self._texts.items()))


def lies_on(line: Box, element: Box) -> bool:
    """OCR may run one line through several elements."""
    shared = line.intersection(element)
    return 2 * shared.height > min(line.height, element.height) and 2 * shared.width > min(line.width, element.width)


def can_read(text: str) -> bool:
    """Whether its letters are Latin, Chinese or Japanese. The models know no Cyrillic, Arabic, Korean or Thai."""
    return all(char < "\u0250" or "\u3040" <= char <= "\u9fff" for char in unaccented(text) if char.isalpha())


def legible_words(text: str) -> list[str]:
    """The words as far as OCR is sure to get them."""
    return words(text if text.isascii() else unaccented(_UNKNOWN_LETTERS.sub("", text)))


def likeness(first: str, second: str) -> float:
    """From 0 to 1, without case, accents, punctuation or spaces, which OCR often gets wrong."""
    return _likeness("".join(legible_words(first)), "".join(legible_words(second)))


def likeness_within(label: str, text: str) -> float:
    """How like the label is the best run of the text's words. OCR joins neighbours, and reads icons as letters."""
    named, parts = legible_words(label), legible_words(text)
    lengths = range(max(len(named) - 2, 1), len(named) + 2)
    runs = {"".join(parts), *("".join(parts[at : at + length]) for at in range(len(parts)) for length in lengths)}
    return max(_likeness("".join(named), run) for run in runs)


def _likeness(ours: str, theirs: str) -> float:
    return round(Indel.normalized_similarity(ours, theirs), 6) if ours and theirs else 0.0


def _scale(size: Size) -> float:
    """A scrolled screenshot is many screens long, with letters of the usual size."""
    area = min(size) * min(max(size), _LONGEST_PHONE * min(size))
    return min(math.sqrt(_SEARCHED_PIXELS / area), 1) if area <= _LARGEST_PHONE else _LARGE_SCALE


def _moved(box: Box, across: int, down: int) -> Box:
    return Box(box.left + across, box.top + down, box.right + across, box.bottom + down)


def _find_lines(image: Image.Image, scale: float) -> Iterator[Box]:
    small = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)), Image.Resampling.BILINEAR)
    pixels, rows = np.asarray(small), max(_STRIP_PIXELS // small.width, _OVERLAP)
    for top in range(0, small.height, rows):
        start = max(top - _OVERLAP, 0)
        for corners in _outlines(pixels[start : top + rows + _OVERLAP]) + np.array([0, start]):
            edges = (round(float(edge) / scale) for edge in (*corners.min(axis=0), *corners.max(axis=0)))
            box = Box(*edges).intersection(Size(*image.size).box)
            if box.area and top <= corners[:, 1].mean() < top + rows:
                yield box


# The models are run directly. RapidOCR's own loop gives the same lines, but is slower to start and for each line.


def _outlines(pixels: NDArray[np.uint8]) -> NDArray[np.int32]:
    """The four corners of each line, in reading order."""
    height, width = (round(side / 32) * 32 for side in pixels.shape[:2])
    if not height or not width or (pixels == pixels[0, 0]).all():
        return np.zeros((0, 4, 2), dtype=np.int32)
    from rapidocr.ch_ppocr_det import TextDetector
    from rapidocr.ch_ppocr_det.utils import DBPostProcess

    outlines, _ = DBPostProcess(**_FINDING)(_run(_FINDER, _prepared(pixels, width, height)), pixels.shape[:2])
    return np.reshape(TextDetector.sorted_boxes(outlines), (-1, 4, 2))


@lru_cache(maxsize=512)
def _read_line(pixels: bytes, width: int, height: int) -> str:
    """One at a time, so that no line's reading depends on another. An edited screen repeats most of its lines."""
    scaled = _LINE_HEIGHT * (width / height)
    padded = max(int(scaled), _LEAST_LINE_WIDTH)
    drawn = min(math.ceil(scaled), padded)
    line = _prepared(np.frombuffer(pixels, np.uint8).reshape(height, width, 3), drawn, _LINE_HEIGHT)
    (chances,) = _run(_READER, np.pad(line, [(0, 0), (0, 0), (0, 0), (0, padded - drawn)]))
    best = chances.argmax(axis=1)
    # Each column votes for a character or for none, and neighbours that agree mean it once.
    (columns,) = np.nonzero((best != 0) & (np.diff(best, prepend=0) != 0))
    if not len(columns) or chances[columns, best[columns]].mean() < _LEAST_CONFIDENCE:
        return ""
    return one_line("".join(_alphabet()[at] for at in best[columns]))


def _prepared(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.float32]:
    """A batch of one, blue first, from -1 to 1."""
    import cv2

    cv2.setNumThreads(1)
    planes = np.ascontiguousarray(cv2.resize(pixels, (width, height)).transpose(2, 0, 1)[None, ::-1], dtype=np.float32)
    return planes / np.float32(127.5) - np.float32(1)


def _run(model: str, batch: NDArray[np.float32]) -> Any:
    session = _session(model)
    return session.run(None, {session.get_inputs()[0].name: batch})[0]


@cache
def _alphabet() -> list[str]:
    return ["", *_session(_READER).get_modelmeta().custom_metadata_map["character"].splitlines(), " "]


@cache
def _recipe() -> list[object]:
    """All but the pixels that a reading depends on."""
    sizes = [_SEARCHED_PIXELS, _LARGEST_PHONE, _LONGEST_PHONE, _LARGE_SCALE, _STRIP_PIXELS, _LEAST_LINE_WIDTH]
    return [version("rapidocr"), version("onnxruntime"), _FINDER, _READER, _FINDING, sizes, _LEAST_CONFIDENCE]


@cache
def _session(model: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as it is imported; otherwise it reports to Microsoft
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    file = files("rapidocr") / "models" / model
    if not file.is_file():
        raise InputError(f"the OCR model {file} is missing; run `pip install --force-reinstall 'rapidocr==3.10.*'`")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would take fresh memory for each new shape, and most shapes are new
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
