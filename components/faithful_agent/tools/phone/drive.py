"""An agent works a phone toward one goal, behind the guard and under a person's eyes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.agent import Answer, Observation, question_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.store import screenshots
from faithful_agent.core.text import one_line
from faithful_agent.core.tree import on_screen
from faithful_agent.data.recorder import Episode, Recorder
from faithful_agent.tools.guard.verdict import OnStop, has_moved, judge
from faithful_agent.tools.phone.device import CannotPerformError, Device, HiddenScreenError
from faithful_agent.tools.phone.screen import Snapshot, snapshot
from faithful_agent.tools.phone.terminal import agrees, ask, show

_LOOKS, _PAUSE = 3, 1.0  # at a black screen, which may be an app that is starting, and the seconds between them


class _StopError(Exception):
    """The task cannot go on. The message says why."""


@dataclass
class Drive:
    goal: str
    device: Device
    agent: Callable[[Observation], Answer]
    max_steps: int
    confirms: bool  # whether each action waits for a yes
    on_stop: OnStop
    cache: Path | None
    _history: list[dict[str, Any]] = field(default_factory=list)

    def run(self, recorder: Recorder) -> bool:
        """Whether the person says that the goal was reached. Only then does the log supply labels."""
        try:
            with recorder.episode() as episode:
                show(self._steps(episode))
                succeeded = bool(self._history and agrees("Was the goal reached?"))
                episode.outcome = "success" if succeeded else "failure"
        finally:
            if self._history and episode.folder.exists():
                show(f"Recorded as a {episode.outcome} in {episode.folder}")
        return succeeded

    def _steps(self, episode: Episode) -> str:
        """Gives how the task has ended."""
        try:
            for number in range(1, self.max_steps + 1):
                seen = self._look()
                show(f"Step {number}: {_summary(seen)}")
                if (action := self._step(seen, episode)) and _ends(action):
                    return "The task has ended."
        except _StopError as stop:
            return f"Stopped: {stop}."
        return f"Stopped at the limit of {self.max_steps} steps (--max-steps)."

    def _step(self, seen: Snapshot, episode: Episode) -> Action | None:
        """The action, if one was taken."""
        elements = [element.to_json() for element in on_screen(seen.hierarchy.elements, seen.size)]
        observation = Observation(
            seen.screenshot, self.goal, history=tuple(self._history), app=seen.hierarchy.app, elements=elements
        )
        answer, action = self._decide(observation, seen)
        if not self._take(action, seen):
            return None
        said = Answer(action=action.to_json(), thought=answer.thought, text=answer.text)
        episode.add(observation, said, hierarchy=seen.dump)
        self._history.append({"action": said.action, "screenshot": seen.screenshot, "text": said.text})
        return action

    def _look(self) -> Snapshot:
        """A page that arrives during the dump gets a second look, or it would pass for one that never rests."""
        failures = 0
        while True:
            try:
                seen = snapshot(self.device)
                return seen if seen.is_still else snapshot(self.device)
            except HiddenScreenError as error:
                failures += 1
                if failures % _LOOKS:
                    time.sleep(_PAUSE)
                else:
                    _leave_to_the_person(str(error), "Get past this screen")

    def _decide(self, observation: Observation, seen: Snapshot) -> tuple[ParsedAnswer, Action]:
        """The answer to act on, and its action: the agent's, or the guard's in its place."""
        said = self.agent(observation)
        if said.thought:
            show(f"  Thought: {one_line(said.thought)}")
        if said.action is None:
            raise _StopError(f"the answer holds no action (is --dialect right?): {said.text:.500}")
        proposed = Action.from_json(said.action, seen.size)
        show(f"  Action:  {proposed}")
        try:
            proposed.check_fits(seen.size)
        except InputError as error:
            raise _StopError(str(error).partition(";")[0]) from None  # the rest is advice about logs
        verdict = judge(
            question_of(observation),
            ParsedAnswer(said.text, said.thought, proposed, target=said.target),
            on_stop=self.on_stop,
            cache=self.cache,
        )
        action = verdict.answer.action or proposed
        if verdict.stops:
            show(f"  Guard:   withheld, as {verdict.reason}. Instead: {action.name}")
        elif verdict.outcome != "no_tap":
            show(f"  Guard:   {verdict.outcome}, as {verdict.reason}")
        return verdict.answer, action

    def _take(self, action: Action, seen: Snapshot) -> bool:
        if _ends(action):
            return True
        if action.kind == "ask_user":
            self._put_to_the_person(action)
            return True
        if self.confirms and not (reply := agrees("  Do it?")):
            raise _StopError("nobody confirms the action (see --yes)" if reply is None else "the action was declined")
        if self._is_stale(action, seen):
            show("  Not done: the screen has changed since the agent saw it.")
            return False
        try:
            self.device.perform(action)
        except CannotPerformError as error:
            _leave_to_the_person(str(error), "Do it")
        return True

    def _put_to_the_person(self, action: Action) -> None:
        """A reply joins the goal, which every kind of agent reads, and which the log's later steps rest on."""
        reply = ask("  Reply, or work the phone yourself and press Enter:")
        if reply is None:
            raise _StopError("the question has no answer")
        if reply:
            self.goal += f" (Asked {action.text or 'for help'!r}, the user said: {reply})"

    def _is_stale(self, action: Action, seen: Snapshot) -> bool:
        """Thinking and confirming take time, in which a dialog may open or the phone be turned."""
        try:
            now = screenshots.decode(self.device.screenshot())
        except HiddenScreenError:
            return True
        if has_moved(action, seen.before, seen.image):  # by itself, as a video does
            return bool(action.coordinate) and now.size != seen.size
        return has_moved(action, seen.image, now)


def _ends(action: Action) -> bool:
    return bool(action.status) or action.kind == "answer"


def _summary(seen: Snapshot) -> str:
    if not seen.dump:
        return "no hierarchy, so the picture alone is used"
    labels = ", ".join(dict.fromkeys(one_line(element.text) for element in seen.hierarchy.elements if element.text))
    return f"{seen.hierarchy.app or 'the screen'} shows {labels:.100}"


def _leave_to_the_person(cause: str, request: str) -> None:
    show(f"  Needs you: {cause}.")
    if not agrees(f"  {request} on the phone yourself. Done?"):
        raise _StopError(cause)
