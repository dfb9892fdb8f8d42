"""A toy environment: four rows, of which the goal names some to tap in turn. A bar shows how many are left."""

import random
import threading
from contextlib import contextmanager

from faithful_agent import Observation, register_environment
from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.environment import World
from faithful_agent.core.plugins import REGISTERED
from faithful_agent.core.settings.ingest import EnvironmentChoice
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.store.screenshots import encode
from faithful_agent.evaluate.whole_tasks import drive
from tests.builders import ROWS, click, picture


class Rows:
    tasks, held_out = ("one", "two", "three"), ("three",)
    max_steps, instances = 6, 4

    def __init__(self, *, app: str = "Settings"):
        self.app, self.closed = app, threading.Event()

    def reset(self, task, seed):
        self.left = random.Random(seed).sample(ROWS[:3], self.tasks.index(task) + 1)
        self.goal = "Tap rows " + " ".join(str(ROWS.index(row)) for row in self.left)
        return self.observe()

    def observe(self):
        image = picture()
        image.paste("blue", (0, 10, 100 * len(self.left), 30))
        elements, instruction = [row.to_json() for row in ROWS], f"Tap {self.left[0].text}"
        return Observation(encode(image), self.goal, app=self.app, elements=elements, instruction=instruction)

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


def scripted(at_a_trap, asked=None):
    """It knows where the rows are, and reads how many are left. If the picture lacks one, `at_a_trap` gives the action.

    Where that gives None it taps all the same.
    """

    def act(seen):
        image = seen.image()
        left = sum(image.getpixel((x, 20))[0] == 0 for x in (50, 150, 250))
        row = ROWS[int(seen.goal.split()[-left])]
        is_hidden = image.crop(row.box).tobytes() != picture().crop(row.box).tobytes()
        action = (is_hidden and at_a_trap(seen)) or click(*row.box.centre)
        return ParsedAnswer("", f'I tap "{row.text}".' if action.tap else "", action)

    def answer(questions, title):
        if asked is not None:
            asked.append(questions)
        return list(map(act, questions))

    return answer


def driven(answer, count=4, written=Rows, traps=("occlusion", "removal"), review=None):
    with registered(written) as name:
        params = validate_params({"environment": name, "predict": {"live_traps": list(traps)}})
        return drive(answer, params.whole_tasks(count), review)


def finishing(count, of=40, trap="none"):
    """The records of an agent that finishes the first so many tasks."""
    common = {"task": "one", "held_out": False, "trap": trap, "blind_taps": 0, "loops": 0}
    return [{**common, "seed": seed, "completed": seed < count} for seed in range(of)]
