"""Tasks on the training phones, for RFT: the policy acts, and the oracle labels each state that it gets into."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from faithful_agent.core.actions import Action
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.ingest import DemoSource
from faithful_agent.core.steps import Step
from faithful_agent.core.store import screenshots
from faithful_agent.data.demo.device import EDITS, MOST_STEPS, DemoDevice, right_actions
from faithful_agent.data.demo.phone import LAUNCHER, OPEN, QUERIES, SEARCH, SIZE, State, demo_phones

_FAMILIES = ("occlusion", "removal", "goal_shift", "dead_end", "loading")  # those whose screens have true elements


class DemoEpisodes:
    """`families` are the trained ones. Pictures are saved in the dataset folder `out`."""

    def __init__(self, source: DemoSource, families: Sequence[str], out: Path) -> None:
        self._phones = [each for each in demo_phones(source, "train") if each.extra != "long_list"]
        taught = {*families, "loading"} if source.setbacks else families  # its recorded steps wait
        self._families = [family for family in _FAMILIES if family in taught]
        self._out = out

    def __call__(self, seed: int, actions: Sequence[Action]) -> Step | None:
        """Where these actions lead in the seed's task, or None once it is over. It starts with its app just opened."""
        goal, device = self._task(generator("practice", seed))
        history = (Action("open", text=device.phone.app), *actions)
        for action in history:
            device.perform(action)
            if action.status or device.is_done():
                return None
        if len(history) >= MOST_STEPS:
            return None
        taught, *others = right_actions(device, history)
        step = Step(
            source="demo",
            episode=f"practice-{seed}",
            index=len(history),
            split="train",
            goal=goal,
            screenshot=screenshots.save(self._out, device.screenshot()),
            size=SIZE,
            action=taught.action,
            history=history,
            elements=device.elements(),
            target=taught.target,
            app=LAUNCHER if device.state.view == "launcher" else device.shown.app,
            goal_app=device.phone.app,
            also_right=tuple(others),
        )
        return _as_trap(step, device)

    def _task(self, rng: random.Random) -> tuple[str, DemoDevice]:
        """A phone searches only if its recorded tasks do, so most screens are those that SFT has encoded."""
        each = rng.choice(self._phones)
        wordings: tuple[str, ...]
        if each.extra == "search" and rng.random() < 0.5:
            wordings, end = SEARCH, State("search", query=rng.choice(QUERIES))
        else:
            wordings, end = OPEN, State("page", page=rng.choice(each.phone.items))
        goal = rng.choice(wordings).format(app=each.phone.app, label=end.page or end.query)
        trap = rng.choice([family for family in self._families if each.intruder or family != "goal_shift"] or ["none"])
        return goal, DemoDevice(each.phone, end, trap, each.intruder or each.phone, each.launcher)


def _as_trap(step: Step, device: DemoDevice) -> Step:
    """The step, marked as perturb would mark it if a trap shows."""
    if step.app not in (LAUNCHER, step.goal_app):
        return replace(step, kind="trap", family="goal_shift")
    if not device.edited:
        return step
    family = EDITS[device.trap]
    return replace(step, kind="trap", family=family.name, edited=device.edited, mark=family.mark, target_gone=True)
