"""MiniWoB++ in a headless browser: some of the tasks that AndroidWorld lists as fit for a phone."""

from typing import Any

from faithful_agent.core.actions import Action
from faithful_agent.core.agent import Observation
from faithful_agent.core.environment import register_environment
from faithful_agent.data.web.page import Page
from faithful_agent.data.web.solvers import SOLVERS


@register_environment
class MiniWoB:
    tasks = tuple(SOLVERS)
    held_out = ("click-collapsible-2", "enter-password", "navigate-tree", "social-media")
    max_steps = 10  # a solver takes at most nine
    instances = 8

    def __init__(self) -> None:
        self._page = Page()

    def reset(self, task: str, seed: int) -> Observation:
        self._solver = SOLVERS[task]
        self._page.open(task, seed)
        first = self._page.look()
        assert isinstance(first, Observation)
        return first

    def step(self, action: dict[str, Any]) -> Observation | bool:
        self._page.act(Action.from_json(action))
        return self._page.look()

    def solve(self) -> list[dict[str, Any]]:
        return [each.to_json() for each in self._solver(self._page)]

    def close(self) -> None:
        self._page.close()
