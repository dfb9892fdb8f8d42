"""A source in an object store: which objects it has, and how to fetch one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.files import is_hidden
from faithful_agent.data.listing import is_companion, may_be_log

_LONGEST_NAME = 240  # bytes; a file system's 255, less the suffix of an unfinished download


@dataclass(frozen=True)
class Object:
    key: str
    etag: str
    size: int


class BucketSource(ABC):
    """`scheme://bucket/prefix` is read as a folder is, and a single key as a file is, with the neighbours it needs."""

    def __init__(self, address: str) -> None:
        scheme, _, path = address.partition("://")
        self.bucket, _, key = path.partition("/")
        self.key = key.strip("/")
        self._root = f"{scheme.lower()}://{self.bucket}"
        self.address = f"{self._root}/{self.key}"
        self.abandoned = Event()  # asks downloads on other threads to end

    @abstractmethod
    def download(self, wanted: Object, file: Path) -> None:
        """`file` may hold what an earlier try fetched of this very version."""

    @abstractmethod
    def listing(self, prefix: str) -> Iterator[Object]:
        """In the order of their keys."""

    def objects(self) -> list[Object]:
        found = self._below(self.key and f"{self.key}/") or self._with_neighbours()
        if not found:
            raise InputError(f"the source {self.address} holds no object; check its spelling")
        keys = {each.key for each in found}
        for key in keys:
            parts = key.split("/")
            folders = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
            is_unfit = any(part in ("", ".", "..") or len(part.encode()) > _LONGEST_NAME for part in parts)
            if is_unfit or not keys.isdisjoint(folders):
                raise InputError(
                    f"{self._root}/{key} cannot be a file: a part of its key is empty, only dots, over "
                    f"{_LONGEST_NAME} bytes or an object itself; rename it"
                )
        return found

    def _with_neighbours(self) -> list[Object]:
        first = next(self.listing(self.key), None)
        if first is None or first.key != self.key:
            return []
        file = Path(self.key)
        folder = self.key.removesuffix(file.name)
        return [
            each
            for each in self._below(folder)
            if may_be_log(file) or each.key == self.key or is_companion(each.key.removeprefix(folder), file)
        ]

    def _below(self, prefix: str) -> list[Object]:
        return [
            each
            for each in self.listing(prefix)
            if not each.key.endswith(("/", "_$folder$"))  # markers of folders
            and not any(map(is_hidden, each.key.removeprefix(prefix).split("/")))
        ]
