"""The demo phone as an environment: each seed is a phone of its own, and a task starts at its launcher."""

from typing import Any

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.agent import Observation
from faithful_agent.core.environment import register_environment
from faithful_agent.core.seeding import generator
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.text import fold
from faithful_agent.data.demo.draw import draw_screen
from faithful_agent.data.demo.phone import (
    APPS,
    LAUNCHER,
    LIST_TAB,
    OPEN,
    QUERIES,
    SEARCH,
    State,
    advance,
    make_phone,
    widgets,
)


@register_environment
class Demo:
    tasks = ("open", "search")
    max_steps = 6  # a task takes at most three
    instances = 48

    def reset(self, task: str, seed: int) -> Observation:
        rng = generator("demo", task, seed)
        self._phone = phone = make_phone(f"task-{seed}", rng.choice(list(APPS)), long_list=False)
        wordings: tuple[str, ...]
        if task == "search":
            wordings, self._end = SEARCH, State("search", query=rng.choice(QUERIES))
        else:
            wordings, self._end = OPEN, State("page", page=rng.choice(phone.items))
        self._goal = rng.choice(wordings).format(app=phone.app, label=self._end.page or self._end.query)
        self._state = State("launcher")
        return self._observe()

    def step(self, action: dict[str, Any]) -> Observation | bool:
        """A task is done by what the screen shows, whatever a detour has left behind on other screens."""
        taken, app = Action.from_json(action), self._phone.app
        icons = [each for each in widgets(self._phone, self._state) if each.role == "icon" and each.label == app]
        is_named = taken.kind == "open" and fold(taken.text or "") == fold(app)
        opens = is_named or any(taken.tap and icon.box.holds(taken.tap) for icon in icons)
        self._state = state = State("list") if opens else advance(self._phone, self._state, taken)
        shown = State(state.view, page=state.page, query=fold(state.query) if state.view == "search" else "")
        return shown == self._end or self._observe()

    def solve(self) -> list[dict[str, Any]]:
        opening, view = Action("open", text=self._phone.app).to_json(), self._state.view
        if view == "launcher":
            return [opening, self._tap(self._phone.app)]
        if view == "list":
            return [self._tap(self._end.page or "Search")]
        if view == self._end.view == "search":
            return [Action("type", text=self._end.query).to_json()]
        return [*([self._tap(LIST_TAB)] if view == "switches" else []), BACK.to_json(), opening]

    def _tap(self, label: str) -> dict[str, Any]:
        box = next(widget.box for widget in widgets(self._phone, self._state) if widget.label == label)
        return {**Action("click", box.centre).to_json(), "target": box}

    def _observe(self) -> Observation:
        shown, app = widgets(self._phone, self._state), LAUNCHER if self._state.view == "launcher" else self._phone.app
        elements = [widget.element.to_json() for widget in shown]
        return Observation(encode(draw_screen(shown, self._phone.theme)), self._goal, app=app, elements=elements)
