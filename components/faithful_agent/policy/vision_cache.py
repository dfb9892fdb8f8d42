"""Encoded screens on disk, shared by all stages. Past the size limit, the least recently used go first."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save

from faithful_agent.policy.prompts import Screen
from faithful_agent.store.atomic import write_bytes

_LOW_WATER = 0.9  # evicting in bulk spares a listing of the folder on every write


class VisionCache:
    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._bytes = 0
        self._evict(down_to=max_bytes)

    def get(self, key: str, encode: Callable[[], Screen]) -> Screen:
        """`key` names everything that the screen depends on."""
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.safetensors"
        with suppress(FileNotFoundError, SafetensorError):
            tensors = load(path.read_bytes())
            os.utime(path)
            return Screen(tensors.pop("ids"), tensors.pop("positions"), tensors)
        screen = encode()
        content = save({"ids": screen.ids, "positions": screen.positions, **screen.features})
        if len(content) <= self._max_bytes:
            if self._bytes + len(content) > self._max_bytes:
                self._evict(down_to=_LOW_WATER * self._max_bytes - len(content))
            write_bytes(path, content)
            self._bytes += len(content)
        return screen

    def _evict(self, down_to: float) -> None:
        entries = []
        for path in self._folder.glob("*.safetensors"):
            with suppress(FileNotFoundError):  # another process may be evicting too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._bytes = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if self._bytes <= down_to:
                break
            path.unlink(missing_ok=True)
            self._bytes -= size
