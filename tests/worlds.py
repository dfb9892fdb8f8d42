"""A toy environment: four rows, of which the goal names two to tap in turn. Its faults are set by the test."""

import random
import threading
from contextlib import contextmanager

from faithful_agent import Observation, register_environment
from faithful_agent.core.environment import World
from faithful_agent.core.plugins import REGISTERED
from faithful_agent.core.settings.ingest import EnvironmentChoice
from faithful_agent.core.store.screenshots import encode
from tests.builders import ROWS, picture


class Rows:
    tasks, held_out = ("one", "two", "three"), ("three",)
    max_steps, instances = 6, 4

    def __init__(self, *, app: str = "Settings"):
        self.app, self.closed = app, threading.Event()

    def reset(self, task, seed):
        self.left = random.Random(seed).sample(ROWS[:3], self.tasks.index(task) + 1)
        self.goal = "Tap " + ", then ".join(row.text for row in self.left)
        return self.observe()

    def observe(self):
        image = picture()
        image.paste("blue", (0, 700, 100 * len(self.left), 760))
        return Observation(encode(image), self.goal, app=self.app, elements=[row.to_json() for row in ROWS])

    def step(self, action):
        if action["action"] != "click":
            return self.observe()
        row, (_, y) = self.left.pop(0), action["coordinate"]
        return row.box.top <= y <= row.box.bottom and (not self.left or self.observe())

    def solve(self):
        return {"action": "click", "coordinate": list(self.left[0].box.centre)}

    def close(self):
        self.closed.set()


@contextmanager
def registered(written=Rows):
    """Gives its name."""
    name = register_environment(written).__name__.lower()
    try:
        yield name
    finally:
        del REGISTERED["environment", name]


@contextmanager
def opened(written=Rows):
    with registered(written) as name, World(EnvironmentChoice(type=name)) as world:
        yield world
