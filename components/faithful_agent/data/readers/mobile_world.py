"""MobileWorld's logs: a folder for each task, with `traj.json`, `result.txt` and `screenshots/<task>-0-<step>.*`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from faithful_agent.core import spellings
from faithful_agent.core.actions import BACK, HOME, OPPOSITE, WAIT, Action
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.store.text import READ_ERRORS, open_text
from faithful_agent.core.text import words
from faithful_agent.data.listing import PICTURES
from faithful_agent.data.recording import (
    Found,
    Note,
    Origin,
    Record,
    RecordedStep,
    Recording,
    check_source_holds,
    failed_recording,
    file_by_file,
    read_at,
    read_json,
    register_format,
    screenshot_size,
    stroke,
    validate,
)

_SCORE = re.compile(r"^\s*score:\s*(\d+(?:\.\d*)?)\s*$", re.MULTILINE | re.IGNORECASE)
_PASS_MARK = 0.99  # as in MobileWorld's log viewer
_ENDINGS = ("answer", "finished", "status")
_THOUGHT = re.compile(r"\s*(?:<think(?:ing)?>(.*?)</think|Thought:(.*?)^Action:)", re.DOTALL | re.MULTILINE)
_PLAIN_ACTIONS = {
    "navigate_back": BACK,
    "navigate_home": HOME,
    "keyboard_enter": Action("system_button", button="Enter"),
    "wait": WAIT,
}
# Some of its agents log a status as an answer in these words.
_STATUS_ANSWERS = {"task finished": "success", "success": "success", "task failed": "failure"}
_ACHIEVED = ("complete", "completed", "success", "done", "finished")  # a `goal_status`; any other is a failure
_GAVE_UP = re.compile(r"(task )?(fail(ed|ure)?|infeasible|impossible|incomplete)\b")

_Keyword = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class _Action(Record):
    action_type: _Keyword = "unknown"
    x: int | None = None
    y: int | None = None
    start_x: int | None = None
    start_y: int | None = None
    end_x: int | None = None
    end_y: int | None = None
    text: str | None = None
    app_name: str | None = None
    direction: _Keyword | None = None
    goal_status: str | None = None


class _Row(Record):
    task_goal: str
    step: int
    action: _Action
    prediction: Any = None
    ask_user_response: str | None = None  # the reply to the step before


class _Run(Record):
    traj: list[_Row]


class _Log(Record):
    run: _Run | None = Field(None, alias="0")


def is_trajectory(path: Path) -> bool:
    """By its neighbours, so that a damaged one is reported and not passed over."""
    if path.name != "traj.json":
        return False
    return any(path.with_name(name).exists() for name in ("result.txt", "marked_screenshots")) or bool(_pictures(path))


def read(path: Path, origin: Origin) -> Iterator[Found]:
    if "_backup_" not in path.parent.name:  # an earlier try, which the harness has moved aside
        check_source_holds(path.parent, origin)
        yield partial(_recording, path, origin)


def _recording(path: Path, origin: Origin) -> Recording:
    folder, pictures = path.parent, _pictures(path)
    task = next((picture.stem.rpartition("-0-")[0] for picture in pictures.values()), folder.name)
    name = task if folder == origin.root else folder.relative_to(origin.root).as_posix()
    score = _score(path.with_name("result.txt"))
    read_steps = partial(_with_steps, path, name, task, pictures, origin)
    succeeded = any(_claims_success(row.action) for row in _rows(path)[-1:]) if score is None else score > _PASS_MARK
    return read_steps() if succeeded else failed_recording("mobile_world", name, origin, read_steps)


def _rows(path: Path) -> list[_Row]:
    with read_at(path):
        run = validate(_Log, read_json(path)).run
    return run.traj if run else []


def _with_steps(path: Path, name: str, task: str, pictures: dict[str, Path], origin: Origin) -> Recording:
    rows = _rows(path)
    if (found := [row.step for row in rows]) != list(range(1, len(found) + 1)):
        raise InputError(f"{path}: expected steps 1 to {len(found)} in order, found {found!s:.200}")
    steps, notes = [], []
    replies: list[str] = []
    for row in rows:
        place = f"{path}, step {row.step}"
        if row.action.action_type == "mcp":
            cause = "no prompt would show the result of this tool call, so the episode ends before it"
            notes.append(Note("episodes_cut_short", f"{place}: {cause}"))
            break
        replies += filter(None, [row.ask_user_response])  # or later steps would type what nobody told them
        with read_at(place):
            picture = pictures.get(str(row.step), path.parent / f"screenshots/{task}-0-{row.step}.png")
            size = screenshot_size(picture, origin.limits)
            if action := _action(row.action, size):
                goal = "\n".join([row.task_goal, *replies])
                steps.append(RecordedStep(place, goal, picture, action, thought=_thought(row.prediction), size=size))
    if not steps:
        return Recording("mobile_world", name, [], failed=True)
    return Recording("mobile_world", name, steps, notes=tuple(notes), task=task)


def _pictures(log: Path) -> dict[str, Path]:
    """By step. Those in `marked_screenshots/` show the tap."""
    files = sorted(log.parent.glob("screenshots/[!.]*-0-*"))
    return {file.stem.rpartition("-")[2]: file for file in files if file.suffix.lower() in PICTURES}


def _score(result: Path) -> float | None:
    if not result.exists():
        return None
    with suppress(*READ_ERRORS), open_text(result) as file:
        if score := _SCORE.search(file.read(2**16)):
            return float(score[1])
    raise InputError(f"{result}: it has no line such as `score: 1.0`")


def _claims_success(last: _Action) -> bool:
    """Otherwise the agent gave up, or the run has crashed."""
    return last.action_type in _ENDINGS and _status(last) != "failure"


def _status(ending: _Action) -> str | None:
    """None for an answer to a question."""
    said = " ".join(words(ending.text or ""))
    if ending.action_type == "answer":
        return _STATUS_ANSWERS.get(said)
    if ending.goal_status:
        return "success" if spellings.word(ending.goal_status) in _ACHIEVED else "failure"
    return "failure" if _GAVE_UP.match(said) else "success"


def _thought(prediction: object) -> str | None:
    found = _THOUGHT.match(prediction) if isinstance(prediction, str) else None
    return (found[1] or found[2]) if found else None


def _action(given: _Action, size: Size) -> Action | None:
    """What the harness does with it, which may be nothing."""
    kind, point = given.action_type, [given.x, given.y]
    ours: dict[str, object]
    match kind:
        case "click" | "long_press" | "double_tap":
            ours = {"action": kind, "coordinate": point}
        case "swipe":
            ours = {"action": kind, "finger": given.direction or "up", "coordinate": None if None in point else point}
        case "scroll":  # from the middle, whatever its point; up and down are the view's, left and right the finger's
            way = given.direction or "down"
            ours = {"action": "swipe", "finger": OPPOSITE[way] if way in ("up", "down") else way}
        case "drag":  # run as a swipe, and the name under which an agent's two-point swipes are logged
            if given.start_x is None or given.start_y is None or given.end_x is None or given.end_y is None:
                raise InputError("a drag needs start_x, start_y, end_x and end_y")
            return stroke(Point(given.start_x, given.start_y), Point(given.end_x, given.end_y), size)
        case _ if kind in _ENDINGS and (status := _status(given)):
            ours = {"action": "terminate", "status": status}
        case "input_text" | "answer" if given.text is not None and not given.text.strip():
            return None
        case "input_text" | "answer" | "ask_user":
            ours = {"action": "type" if kind == "input_text" else kind, "text": given.text}
        case "open_app":
            ours = {"action": "open", "text": given.app_name}
        case "unknown" | "error_env":
            return None
        case _ if kind in _PLAIN_ACTIONS:
            return _PLAIN_ACTIONS[kind]
        case _:
            raise InputError(f"unknown action_type {kind!r:.60}")
    return Action.from_json(ours, size)


register_format("mobile_world", is_trajectory, file_by_file(read))
