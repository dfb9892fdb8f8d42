"""A training's saved state. DVC deletes a stage's outputs before it runs, so this lives apart from them.

    <home>/<hash of the inputs>/inputs.json
                                step-12.8/  resume.json with the backend's state, after step 12 and validation 8
                                finished/   resume.json alone, in place of that, once the training is over
                                best-8/     the checkpoint that has done best so far

resume.json holds a checksum of the state beside it and of the best checkpoint.
The order of the data, the learning rate and every random draw follow from the seed, the iteration's number and, in
RFT, the curriculum's state, which resume.json holds from version 2 on.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from faithful_agent.core.errors import InputError
from faithful_agent.core.progress import say
from faithful_agent.core.store.files import digest, write_json
from faithful_agent.core.store.formats import Format
from faithful_agent.engine import ranks

RESUME = Format("resume", version=2)
_STORED_NAMES = {"iteration": "step", "best_iteration": "best_step"}


@dataclass
class Progress:
    """An iteration is one batch, with all its updates. Parameters, curves and messages call it a step."""

    iteration: int = 0
    updates: int = 0
    validated: int = 0  # the last iteration whose validation is done
    best_iteration: int | None = None  # 0 is the checkpoint that the training started from
    best_score: float | None = None
    curve: list[dict[str, float]] = field(default_factory=list)  # a row for each iteration, and for a validated start
    seconds: float = 0  # of the iterations alone: no loading, validation or saving
    curriculum: dict[str, Any] = field(default_factory=dict)
    examples: list[dict[str, Any]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {_STORED_NAMES.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Version 1 ends with the curve."""
        names = {_STORED_NAMES.get(each.name, each.name): each.name for each in fields(cls)}
        return cls(**{names[name]: value for name, value in stored.items()})


class Saves:
    def __init__(self, home: Path, inputs: Mapping[str, object]) -> None:
        """`inputs` is all that the result depends on."""
        self._inputs = json.loads(json.dumps(inputs))
        self.folder = home / hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]
        self._checksums: dict[str, str] = {}  # by folder name

    def best(self, iteration: int | None) -> Path:
        return self.folder / f"best-{iteration}"

    def open(self) -> tuple[Progress, Path | None]:
        """How far the training with these inputs has come, and the folder of that save."""
        if ranks.is_first():
            self._make_way()
        ranks.meet()
        latest = _latest(self.folder)
        if latest is None:
            return Progress(), None
        stored = RESUME.read(latest)
        self._checksums = stored.get("checksums", {})  # the first release wrote none
        progress = Progress.from_json(stored["progress"])
        self.check(latest, self.best(progress.best_iteration))
        return progress, latest

    def check(self, *folders: Path) -> None:
        """Damaged weights would load without complaint. All processes must call this."""
        known = [folder for folder in folders if folder.name in self._checksums and ranks.is_first()]
        if damaged := ranks.joined([each for each in known if _checksum(each) != self._checksums[each.name]]):
            raise InputError(
                f"{damaged[0]} is damaged: it is not what the training saved. Restore it from a backup, or delete "
                f"{self.folder} to train anew"
            )

    def save(self, progress: Progress, write: Callable[[Path], None] | None) -> None:
        """The new save counts once it has its name, and only then do older ones go. Without `write` it is the last."""
        saved = self.folder / (f"step-{progress.iteration}.{progress.validated}" if write else "finished")
        scratch = saved.with_name(f"partial-{saved.name}")  # over NFS, a reused name could still mean the last save
        if ranks.is_first():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
        ranks.meet()
        if write:
            write(scratch)
        ranks.meet()
        if ranks.is_first():
            best = self.best(progress.best_iteration)
            # An earlier best checkpoint keeps its checksum, since a new one would vouch for any damage since.
            self._checksums = {
                saved.name: _checksum(scratch),
                best.name: self._checksums.get(best.name) or _checksum(best),
            }
            RESUME.write(scratch, progress=progress.to_json(), checksums=self._checksums)
            _flush(scratch, best)
            scratch.rename(saved)
            for folder in set(filter(Path.is_dir, self.folder.iterdir())) - {saved, best}:
                shutil.rmtree(folder)
        ranks.meet()

    def drop_others(self) -> None:
        for other in self._others():
            _remove(other)

    def _make_way(self) -> None:
        """The last save under other inputs stays until this training ends, in case they were changed by mistake."""
        saved = [other for other in self._others() if _latest(other) and not other.suffix]
        saved.sort(key=lambda other: other.stat().st_mtime)
        for other in sorted(set(self._others()) - set(saved[-1:]), reverse=True):
            _remove(other)
        if saved and not _latest(self.folder) and not (saved[-1] / "finished").exists():
            theirs = json.loads((saved[-1] / "inputs.json").read_bytes())
            changed = sorted(name for name in theirs | self._inputs if theirs.get(name) != self._inputs.get(name))
            say(f"Starting anew: the interrupted training had other inputs ({', '.join(changed)}).")
        write_json(self.folder / "inputs.json", self._inputs)

    def _others(self) -> list[Path]:
        return [other for other in self.folder.parent.glob("*/") if other != self.folder]


def _latest(folder: Path) -> Path | None:
    if (folder / "finished").exists():
        return folder / "finished"
    return max(folder.glob("step-*"), key=lambda save: [*map(int, save.name[5:].split("."))], default=None)


def _checksum(folder: Path) -> str:
    return digest(folder, leave_out=RESUME.path(folder).name) if folder.is_dir() else ""


def _remove(folder: Path) -> None:
    """Renamed first, so that what a kill leaves of it is never taken for a save."""
    doomed = folder.with_suffix(".old")
    shutil.rmtree(folder.rename(doomed) if folder != doomed else doomed)


def _flush(*folders: Path) -> None:
    """To the disk itself, or a power cut could leave the name without the contents."""
    for file in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
