import sys
from functools import partial

import pytest

from faithful_agent import read_elements
from faithful_agent.core import playing
from faithful_agent.core.agent import Observation, Question
from faithful_agent.core.environment import Lost, seed_of
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.params import validate_params
from tests.builders import ingest
from tests.worlds import Rows, opened, registered


def solved(task, seed):
    seen, steps = (yield from playing.reset(task, seed)), 0
    while isinstance(seen, Question):
        right, *_ = yield from playing.solve(seen)
        seen, steps = (yield from playing.step(seen, right.action)), steps + 1
    return seen, steps


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda self: self.closed.wait(), "step took over 0.3 s"),
        (lambda self: 1 / 0, "step raised ZeroDivisionError"),
        (lambda self: read_elements("<hier", self.observe().screenshot), "step raised"),
        (lambda self: sys.exit(0), "step raised SystemExit"),
        (lambda self: Observation(b"\x89PNG", "Tap"), "damaged"),
    ],
)
def test_a_task_starts_again_after_a_fault_and_is_lost_only_if_that_lasts(fault, cause):
    faults, made = {1: 2, 2: 3}, []

    class Flaky(Rows):
        timeout_seconds = 0.3

        def reset(self, task, seed):
            self.seed = seed
            made.append(self)
            return super().reset(task, seed)

        def step(self, action):
            if len(self.left) == 1 and faults.get(self.seed):
                faults[self.seed] -= 1
                return fault(self)
            return super().step(action)

    with opened(Flaky) as world:
        first, retried, lost, last = world.run([partial(solved, "two", seed) for seed in range(4)])
    assert first == retried == last == (True, 2)
    assert isinstance(lost, Lost)
    assert cause in lost.cause
    assert all(each.closed.is_set() for each in made)


def test_an_environment_that_stays_down_stops_the_run():
    class Down(Rows):
        def reset(self, task, seed):
            raise ConnectionError("no device")

    with opened(Down) as world, pytest.raises(TransientError, match=r"5 tasks in a row.*no device"):
        list(world.run([partial(solved, "one", seed) for seed in range(50)]))


def test_many_attempts_at_one_bad_seed_do_not_stop_the_run():
    class Spoilt(Rows):
        def reset(self, task, seed):
            if seed == 0:
                raise ConnectionError
            return super().reset(task, seed)

    with opened(Spoilt) as world:
        *lost, last = world.run([*[partial(solved, "one", 0)] * 8, partial(solved, "one", 1)])
    assert ([type(each) for each in lost], last) == ([Lost] * 8, (True, 1))


def test_a_step_that_returns_what_gymnasium_does_is_told_what_to_return():
    class Gym(Rows):
        def step(self, action):
            return self.observe(), 0.0, False, False, {}

    with opened(Gym) as world, pytest.raises(InputError, match="must return an Observation or, at the end, True"):
        list(world.run([partial(solved, "one", 0)]))


def test_a_source_records_the_solver_on_trained_tasks_with_each_splits_own_seeds(tmp_path):
    with registered() as name:
        counts = {"train_episodes": 3, "validation_episodes": 1, "test_episodes": 2}
        steps = ingest(
            tmp_path / "out", {"type": name, "app": "Mine", "setback_share": 1, **counts}, drop_near_duplicates=False
        )
    episodes = {(step.split, *step.episode.split("-")) for step in steps}
    assert episodes == {
        (split, task, str(seed_of(split, task, number)))
        for split, count in (("train", 3), ("validation", 1), ("test", 2))
        for task in ("one", "two")
        for number in range(count)
    }
    assert {(step.source, step.app, step.action.kind) for step in steps} == {("rows", "Mine", "click")}
    assert all(step.history[0].name in ("Back", "wait") for step in steps if step.episode.startswith("one"))


@pytest.mark.parametrize(
    ("source", "message"),
    [({"type": "rowz"}, "did you mean 'rows'"), ({"type": "rows", "ap": "Mine"}, "did you mean 'app'")],
)
def test_a_misspelt_source_is_refused(source, message):
    with registered(), pytest.raises(InputError, match=message):
        validate_params({"ingest": {"sources": [source]}})
