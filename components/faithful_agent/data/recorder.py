"""Writing a step log from inside an agent's loop."""

import json
import os
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from faithful_agent.core import spellings
from faithful_agent.core.agent import Answer, Observation
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.geometry import Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.steps import Split
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.files import keep_out_of_git, new_file
from faithful_agent.core.store.text import parse_json
from faithful_agent.core.text import storable
from faithful_agent.data.hierarchy import read_hierarchy
from faithful_agent.data.log_lines import also_right, typed_line
from faithful_agent.data.recording import HISTORY_ONLY, stroke

Outcome = Literal["success", "failure"]

_LIMITS = Limits()


class Recorder:
    """Records episodes into a folder that `ingest` and `audit` read. Threads and processes may share the folder.

    with Recorder("logs").episode() as episode:
        episode.add(observation, answer)
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def episode(self, *, split: Split | None = None) -> Iterator["Episode"]:
        """One task. It appears, whole, when the block ends, and as a failure if the block raises.

        Without a `split`, ingest draws one.
        """
        if split not in (*get_args(Split), None):
            raise InputError(f"a split is 'train', 'validation', 'test' or None, not {split!r:.60}")
        episode = Episode(self._folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:12]}", split)
        try:
            yield episode
        except BaseException:
            episode.outcome = "failure"
            raise
        finally:
            episode._finish()


class Episode:
    """It is written to a hidden folder, which no reader sees, and which is renamed to `folder` at the end."""

    def __init__(self, folder: Path, split: Split | None) -> None:
        self.folder, self._split = folder, split
        self._scratch = folder.with_name(f".{folder.name}.partial")
        self._lines: list[dict[str, Any]] = []
        self._outcome: Outcome | None = None
        self._has_ended = False
        self._refused: list[tuple[object, str]] = []  # the screenshot and action of each since the last recorded step
        self._has_gap = False

    @property
    def outcome(self) -> Outcome | None:
        """Whether the task was done, if that is known. A failed episode supplies no labels."""
        return self._outcome

    @outcome.setter
    def outcome(self, outcome: Outcome | None) -> None:
        self._check_is_open()
        if outcome not in ("success", "failure", None):
            raise InputError(f"an outcome is 'success', 'failure' or None, not {outcome!r:.60}")
        self._outcome = outcome

    def add(
        self,
        seen: Observation,
        answer: Answer | Mapping[str, Any] | None,
        *,
        hierarchy: str | bytes | None = None,
        trap: str | None = None,
        also_right: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """Record a step: what the agent saw, and its answer or just its action. Without an action nothing was done.

        `hierarchy` is the screen's XML, and takes the place of `seen.elements`. `trap` names the family of a step on
        which holding back or dismissing something is right, and `also_right` holds other accepted actions.

        A step that ingest would refuse raises `ValueError` and is not recorded. If its action may have been done, the
        later steps are left out.
        """
        self._check_is_open()
        if not isinstance(seen, Observation):
            raise InputError(f"a step starts with Observation(screenshot, goal), not with {type(seen).__name__}")
        said = answer if isinstance(answer, Answer) else Answer(action=answer)  # type: ignore[arg-type]
        if said.action is None:
            return
        try:
            line = self._stored(seen, said, hierarchy, {"trap": trap, "also_right": also_right or None})
        except BaseException:
            self._refused.append((seen.screenshot, repr(said.action)))
            raise
        # An action was not done if the screen is the same, and is not missing if this is a second try at it.
        self._has_gap |= any(shot != seen.screenshot and action != repr(said.action) for shot, action in self._refused)
        self._refused.clear()
        self._lines.append(line | {"left_out": HISTORY_ONLY} if self._has_gap else line)

    def leave_out(self, step: int = -1) -> None:
        """Keep a recorded step, by default the latest, only as history. It is neither trained on nor scored."""
        self._check_is_open()
        if not -len(self._lines) <= step < len(self._lines):
            raise InputError(f"there is no step {step} to leave out; the episode has {len(self._lines)}")
        self._lines[step]["left_out"] = HISTORY_ONLY

    def _stored(
        self, seen: Observation, said: Answer, hierarchy: str | bytes | None, labels: Mapping[str, object]
    ) -> dict[str, Any]:
        """The step's line, once it is checked and its files are written."""
        with located(f"step {len(self._lines)}"):
            if not isinstance(seen.screenshot, bytes | bytearray | memoryview):
                raise InputError("the screenshot must be the bytes of an image file")
            picture = bytes(seen.screenshot)
            size = screenshots.checked_size(picture, _LIMITS.image_megapixels)
            dump = _usable(hierarchy, size)
            line = {
                "episode": self.folder.name,
                "step": len(self._lines),
                "time": datetime.now().astimezone().isoformat(timespec="seconds"),
                "split": self._split,
                "goal": seen.goal,
                "app": seen.app,
                "instruction": seen.instruction,
                "can_open": seen.can_open,
                "screenshot": screenshots.name_of(picture),
                "hierarchy": f"{len(self._lines)}.xml" if dump else None,
                "elements": None if dump else list(seen.elements or ()) or None,
                "thought": storable(said.thought) or None,
                "action": said.action,
                "text": storable(said.text) or None,
                **labels,
            }
            checked = _checked({key: value for key, value in line.items() if value is not None}, size)
        if not (self._scratch / checked["screenshot"]).exists():
            self._write(checked["screenshot"], picture)
        if dump:
            self._write(checked["hierarchy"], dump)
        return checked

    def _finish(self) -> None:
        self._has_ended = True
        if not self._lines:
            return
        if self._outcome:
            self._lines[-1]["outcome"] = self._outcome
        self._write(
            "steps.jsonl", "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in self._lines).encode()
        )
        self._scratch.rename(self.folder)

    def _check_is_open(self) -> None:
        if self._has_ended:
            raise InputError("the episode has ended; add its steps and set its outcome inside its `with` block")

    def _write(self, name: str, content: bytes) -> None:
        """Through to the disk, or a power cut could leave a renamed folder of empty files."""
        keep_out_of_git(self._scratch)
        with new_file(self._scratch / name) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _usable(hierarchy: str | bytes | None, size: Size) -> bytes | None:
    """Dumps fail now and then, as in an animation, and that is no reason to stop an agent."""
    if not hierarchy:
        return None
    if not isinstance(hierarchy, str | bytes):
        raise InputError(f"the hierarchy must be the XML itself, as str or bytes, not {type(hierarchy).__name__}")
    dump = hierarchy.encode(errors="replace") if isinstance(hierarchy, str) else hierarchy
    try:
        read_hierarchy(dump, size, _LIMITS)
    except InputError as error:
        warnings.warn(f"the step is recorded without its hierarchy: {error}", stacklevel=3)
        return None
    return dump


def _checked(line: dict[str, Any], size: Size) -> dict[str, Any]:
    """A copy of the line that has passed ingest's own checks."""
    text = json.dumps(line, ensure_ascii=False, default=_plain)
    if len(text) > _LIMITS.line_mib * 2**20:
        raise InputError(f"the step is over the limit of {_LIMITS.line_mib:g} MiB; give fewer elements or less text")
    copy: dict[str, Any] = parse_json(text)
    typed = typed_line(copy)
    if not typed.goal:
        raise InputError("the goal is empty")
    for element in typed.elements or ():
        element.element()
    action = spellings.action(typed.action, None, size)
    if action.kind == "swipe" and action.coordinate and action.coordinate2:
        action = stroke(action.coordinate, action.coordinate2, size)
    action.check_fits(size)
    others = [each.to_json() for each in also_right(typed, None, size)]
    return copy | {"action": action.to_json()} | ({"also_right": others} if others else {})


def _plain(value: Any) -> Any:
    """Points often come as NumPy's or torch's numbers."""
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "tolist"):
        raise InputError(f"a step log cannot hold {value!r:.60}; give numbers, strings, lists and dicts")
    return value.tolist()
