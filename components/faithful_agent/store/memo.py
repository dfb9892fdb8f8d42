"""Results that cost money or hours, kept in a file each under a hash of their question. A kill loses none."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faithful_agent.store.atomic import write_json


@dataclass(frozen=True)
class Memo:
    folder: Path

    def path(self, question: object) -> Path:
        name = hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()[:32]
        return self.folder / name[:2] / f"{name}.json"

    def get(self, question: object) -> Any:
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave a file empty
            return json.loads(self.path(question).read_bytes())
        return None

    def put(self, question: object, result: object) -> None:
        write_json(self.path(question), result)
