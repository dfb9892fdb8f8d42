"""Whole tasks: an agent drives a device. Step scores cannot show whether abstaining recovers anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.agent import Answerer, Earlier, Question
from faithful_agent.core.device import Device
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.seeding import generator
from faithful_agent.core.store import screenshots
from faithful_agent.data.demo.device import MOST_STEPS, DemoDevice
from faithful_agent.data.demo.phone import APPS, State, make_phone

_TRAPS = ("none", "occlusion", "removal", "goal_shift", "relabel", "dialog", "loading", "dead_end")
_QUERY = "river"


class TaskDevice(Device, Protocol):
    """A device that is set up for one task, with the oracles that score it. No agent or guard may ask them."""

    def is_done(self) -> bool: ...

    def missing_target(self) -> Box | None:
        """Where the element that the task needs would be, while a trap keeps it off the screen."""


@dataclass(frozen=True)
class Task:
    phone: str
    trap: str
    goal: str
    device: TaskDevice


# What is done in an answer's place.
Review = Callable[[Question, ParsedAnswer], ParsedAnswer]


@dataclass
class _Attempt:
    task: Task
    answers: list[ParsedAnswer] = field(default_factory=list)
    screens: list[bytes] = field(default_factory=list)
    backed_from: list[str] = field(default_factory=list)
    blind_taps: int = 0
    is_over: bool = False

    def observe(self) -> Question:
        content = self.task.device.screenshot()
        self.screens.append(content)
        image = screenshots.decode(content)
        history = tuple(answer.action for answer in self.answers if answer.action)
        size, name = Size(*image.size), screenshots.name_of(content)
        done = zip(self.screens, self.answers, strict=False)
        earlier = tuple(Earlier.shown(screen, size, answer.text) for screen, answer in done if answer.action)
        return Question(name, lambda: image, size, self.task.goal, history, content=lambda: content, earlier=earlier)

    def follow(self, seen: Question, answer: ParsedAnswer) -> None:
        """An answer that does not parse ends the task, since the same question would get it again."""
        self.answers.append(answer)
        action, device = answer.action, self.task.device
        if action:
            missing = device.missing_target()
            self.blind_taps += bool(action.tap and missing and missing.holds(action.tap))
            if action == BACK:
                self.backed_from.append(seen.screenshot)
            device.perform(action)
        self.is_over = not action or bool(action.status) or device.is_done() or len(self.answers) == MOST_STEPS

    def record(self) -> dict[str, Any]:
        return {
            **{name: getattr(self.task, name) for name in ("phone", "trap", "goal")},
            "completed": self.task.device.is_done(),
            "blind_taps": self.blind_taps,
            "loops": len(self.backed_from) - len(set(self.backed_from)),
            "answers": [answer.to_json() for answer in self.answers],
        }


def drive(answer: Answerer, tasks: Sequence[Task], review: Review | None = None) -> list[dict[str, Any]]:
    """All tasks advance together, so that the agent answers in batches."""
    attempts = [_Attempt(task) for task in tasks]
    while going := [attempt for attempt in attempts if not attempt.is_over]:
        seen = [attempt.observe() for attempt in going]
        for attempt, question, given in zip(going, seen, answer(seen, "whole tasks"), strict=True):
            attempt.follow(question, review(question, given) if review else given)
    return [attempt.record() for attempt in attempts]


def demo_tasks(count: int) -> list[Task]:
    """On demo phones that no dataset holds. Each has one task, which is set once for every trap.

    A task starts at the launcher, and its trap springs when the app opens.
    """
    tasks = []
    for number in range(count):
        at, trap = divmod(number, len(_TRAPS))
        name, apps = f"task-{at}", list(APPS)
        phone, other = (make_phone(f"{name}-{n}", apps[(at + n) % len(apps)], long_list=False) for n in (0, 3))
        if at % 3 == 2:
            goal, end = f"Search {phone.app} for {_QUERY}", State("search", query=_QUERY)
        else:
            label = generator("task", name).choice(phone.items)
            goal, end = f"Open {label} in {phone.app}", State("page", page=label)
        tasks.append(Task(name, _TRAPS[trap], goal, DemoDevice(phone, end, _TRAPS[trap], other, launcher=phone)))
    return tasks
