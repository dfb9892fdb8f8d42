"""A question's screen: the host prepares it, the device encodes it, and a cache on disk keeps it where that pays."""

import hashlib
import inspect
import os
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from faithful_agent.core.agent import Question
from faithful_agent.core.errors import InputError
from faithful_agent.core.parallel import on_threads
from faithful_agent.core.settings.model import Model
from faithful_agent.core.steps import Element
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.files import file_digest, write_bytes
from faithful_agent.engine import architectures, attention, layers, vision
from faithful_agent.engine.architectures import Architecture, vision_modules
from faithful_agent.engine.forest import Screen

# Encoded screens on disk, shared by all stages. Past the size limit, the least recently used go first.
#
# A screen is stored only where that pays. A GPU makes a large model's tens of megabytes faster than a disk takes them.

_LOW_WATER = 0.9  # evicting in bulk spares a listing of the folder on every write
_RECOUNT = 0.01  # other processes write too, so the folder is counted again after this share of the limit
_DISK_BYTES_PER_SECOND = 200e6  # to write them once and read them back
_CHECKSUM = "checksum"


class VisionCache:
    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._bytes = self._counted = 0
        self._make_room(0)

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str, encode: Callable[[], Screen]) -> Screen:
        """`key` names everything that the screen depends on. A damaged entry is encoded again."""
        path = self._path(key)
        with suppress(FileNotFoundError, SafetensorError):
            tensors = load(path.read_bytes())
            if _CHECKSUM in tensors and tensors.pop(_CHECKSUM).tolist() == [_checksum(tensors)]:
                os.utime(path)
                return Screen(tensors.pop("ids"), tensors.pop("positions"), tensors)
        start = time.perf_counter()
        screen = encode()
        size = sum(tensor.nbytes for tensor in screen.features.values())
        if size < min(self._max_bytes / 2, (time.perf_counter() - start) * _DISK_BYTES_PER_SECOND):
            tensors = {"ids": screen.ids, "positions": screen.positions, **screen.features}
            content = save({**tensors, _CHECKSUM: torch.tensor([_checksum(tensors)])})
            if self._bytes + len(content) > min(self._max_bytes, self._counted + _RECOUNT * self._max_bytes):
                self._make_room(len(content))
            write_bytes(path, content)
            self._bytes += len(content)
        return screen

    def _path(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.safetensors"

    def _make_room(self, needed: int) -> None:
        entries = []
        for path in self._folder.glob("*.safetensors"):
            with suppress(FileNotFoundError):  # another process may be evicting too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._bytes = sum(size for _, size, _ in entries)
        if self._bytes + needed > self._max_bytes:
            for _, size, path in sorted(entries):
                if self._bytes + needed <= _LOW_WATER * self._max_bytes:
                    break
                path.unlink(missing_ok=True)
                self._bytes -= size
        self._counted = self._bytes


def _checksum(tensors: dict[str, Tensor]) -> int:
    """Of their names, shapes and types too. safetensors itself would read a stretch of zeros as numbers."""
    return zlib.crc32(save(tensors))


# The host prepares a screen ahead of time where a GPU would wait.

_MOST_AHEAD = 32  # screens of one call; each has tens of megabytes of pixels
_THREADS = 4

_View = tuple[str, tuple[Element, ...]]  # a screenshot and its elements, which decide how a prompt opens


@dataclass(frozen=True)
class _Prepared:
    view: _View
    opening: str
    processed: Mapping[str, Any] | None  # None where the cache has the screen


class Screens:
    def __init__(
        self,
        model: Any,
        processor: Any,
        architecture: Architecture,
        settings: Model,
        before_text: str,
        opening: Callable[[Question], str],
        cache: VisionCache | None,
    ) -> None:
        self._model = model
        self._processor = processor
        self._architecture = architecture
        self._settings = settings
        self._before_text = before_text
        self._opening = opening
        self._cache = cache
        self._encoder = self._describe_encoder() if cache else ""
        self._pool = ThreadPoolExecutor(_THREADS)
        self._ahead: dict[str, Future[_Prepared]] = {}
        self._last_asked: set[str] = set()

    def look_ahead(self, questions: Sequence[Question]) -> None:
        """Starts on their screens and returns at once. What the call before the last one left unused is dropped."""
        asked = dict(islice(_by_screenshot(questions).items(), _MOST_AHEAD))
        for name in self._ahead.keys() - self._last_asked - asked.keys():
            self._ahead.pop(name).cancel()
        self._last_asked = set(asked)
        for name, question in asked.items():
            if name not in self._ahead:
                self._ahead[name] = self._pool.submit(self._prepare, question)

    def of(self, questions: Sequence[Question]) -> list[tuple[Screen, str]]:
        """For each, the screen and the text with which its prompt opens."""
        screens: dict[str, Screen] = {}
        openings: dict[_View, str] = {}
        for name, question in _by_screenshot(questions).items():
            processed = None
            if name in self._ahead:
                prepared = self._ahead.pop(name).result()
                openings[prepared.view], processed = prepared.opening, prepared.processed
            screens[name] = self._screen(question, processed)
        if self._settings.reads_text:  # OCR has the cores that torch has, which waits meanwhile
            unread = {view: each for each in questions if (view := self._view(each)) not in openings}
            openings |= zip(unread, on_threads(self._opening, unread.values(), torch.get_num_threads()), strict=True)
        return [(screens[each.screenshot], openings.get(self._view(each), "")) for each in questions]

    def _view(self, question: Question) -> _View:
        return question.screenshot, question.elements if self._settings.elements else ()

    def _screen(self, question: Question, processed: Mapping[str, Any] | None) -> Screen:
        is_shared = self._architecture.shares_prefixes

        def encode() -> Screen:
            return vision.encode(self._model, processed or self._process(question), is_shared)

        screen = self._cache.get(self._encoder + question.screenshot, encode) if self._cache else encode()
        return replace(screen, is_shared=is_shared)

    def _prepare(self, question: Question) -> _Prepared:
        is_cached = self._cache and self._cache.has(self._encoder + question.screenshot)
        return _Prepared(self._view(question), self._opening(question), None if is_cached else self._process(question))

    def _process(self, question: Question) -> Mapping[str, Any]:
        image, start = question.image(), self._processor.tokenizer.bos_token
        has_start = start and self._before_text.startswith(start)
        try:
            processed: Mapping[str, Any] = self._processor(
                text=self._before_text,
                images=[image],
                add_special_tokens=not has_start,  # as transformers does in a chat
                padding=False,  # which would change the tokenizer under the other threads
                return_tensors="pt",
                **self._architecture.image_options(self._processor, self._settings.max_pixels),
            )
        except ValueError as error:
            raise InputError(f"the model cannot read a screenshot of {image.width}x{image.height}: {error}") from None
        return processed

    def _describe_encoder(self) -> str:
        """All that a screen's features depend on, besides the screenshot."""
        tower = [weight for part in vision_modules(self._model) for weight in part.parameters()]
        code = [
            file_digest(Path(inspect.getfile(part)))
            for part in (Screens, architectures, attention, layers, vision, screenshots)
        ]
        libraries = [version(name) for name in ("torch", "torchvision", "transformers", "pillow")]
        sizing = self._architecture.image_options(self._processor, self._settings.max_pixels)
        model = self._settings.name, self._settings.revision, sizing, self._before_text
        return repr((model, [weight.dtype for weight in tower[:1]], self._model.device.type, code, libraries))


def _by_screenshot(questions: Sequence[Question]) -> dict[str, Question]:
    return {question.screenshot: question for question in questions}
