"""The small JSON file that says what a stored folder is and in which version, and what to say if it is damaged."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithful_agent.core.errors import InputError
from faithful_agent.core.store.files import write_json

_OUTPUTS = re.compile(r"^    outs:\n((?:    [ -].*\n)+)", re.MULTILINE)
_PATH = re.compile(r"- path: (.+)")


def remedy(path: Path) -> str:
    """DVC holds the outputs of a workspace's stages, and not what `ingest --out` or an audit has stored."""
    path = path.absolute()
    for folder in path.parents:
        for output in _outputs(folder / "dvc.lock"):
            if path.is_relative_to(folder / output):
                return f"restore it with `dvc checkout --force {output}`"
    return "run the command that made it again"


def _outputs(lock: Path) -> list[str]:
    """Read as text, since a registered model has no YAML parser to count on."""
    text = lock.read_text(errors="replace") if lock.is_file() else ""
    return [path for block in _OUTPUTS.findall(text) for path in _PATH.findall(block)]


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.json"

    def write(self, folder: Path, **details: object) -> None:
        write_json(self.path(folder), {"format_version": self.version, **details})

    def read(self, folder: Path) -> dict[str, Any]:
        path = self.path(folder)
        try:
            manifest: dict[str, Any] = json.loads(path.read_bytes())
            is_newer = manifest["format_version"] > self.version
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is no stored {self.name}: it has no {path.name}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged; {remedy(path)}") from None
        if is_newer:
            raise InputError(
                f"{folder} has {self.name} format version {manifest['format_version']}, and this release reads up to "
                f"{self.version}; upgrade faithful-agent"
            )
        return manifest
