"""RFT on outcomes, with the tiny model, in an environment that has no solver."""

import shutil
import signal
from dataclasses import replace
from functools import partial

import pytest
import torch

from faithful_agent import Observation, guae
from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.errors import TransientError
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.store.dataset import DATASET, write_steps
from faithful_agent.core.store.files import read_records
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.workspace import paths
from faithful_agent.engine.checkpoint import save_checkpoint, weights_of
from faithful_agent.engine.loading import trained_policy
from faithful_agent.method import rft
from faithful_agent.method.outcomes import attempt_groups, training_tasks, validate_on_tasks
from faithful_agent.pipeline.wiring import call_stage
from tests.colours import Colours, small_policy
from tests.tiny import question
from tests.worlds import opened, registered

SCREENS = {action.button: encode(question("", colour).image()) for action, colour in ((BACK, "red"), (HOME, "blue"))}


class Corridor:
    """Two screens, each red or blue by the seed. Only at the end does it tell whether both buttons were right."""

    tasks, instances = ("walk",), 64

    def reset(self, task, seed):
        self.wanted, self.pressed = [list(SCREENS)[seed >> at & 1] for at in (2, 3)], []
        return self.step(None)

    def step(self, action):
        self.pressed += [action.get("button")] if action else []
        if len(self.pressed) == 2:
            return self.pressed == self.wanted
        return Observation(SCREENS[self.wanted[len(self.pressed)]], "Turn on Wi-Fi")


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A policy that has been taught both buttons equally, on both screens and after either."""
    folder = tmp_path_factory.mktemp("undecided")
    task, policy, size = Colours(folder), small_policy(), question("").size
    steps = [
        replace(step, episode=f"{step.episode}{action}{history}", action=action, history=history, size=size)
        for step in task.steps
        for action in (BACK, HOME)
        for history in ((), (BACK,), (HOME,))
    ]
    task.teach(policy, steps, batch_size=12, epochs=80)
    save_checkpoint(folder / "checkpoint", policy)
    return folder / "checkpoint"


def run_stage(folder, start, monkeypatch, watch=lambda step: None, **settings):
    """What was logged, by step."""

    class Tracked:
        def log(self, step, metrics):
            rows.setdefault(step, {}).update(metrics)
            watch(step)

    rows = {}
    if not folder.exists():
        folder.mkdir()
        monkeypatch.chdir(folder)
        for dataset in paths.DATASETS:
            dataset.mkdir(parents=True)
            write_steps(dataset, [])
            DATASET.write(dataset)
        shutil.copytree(start, paths.CHECKPOINTS["sft"])
    shape = {"batch_size": 4, "rollouts": 8, "validation_tasks": 16, "min_gain": None, "learning_rate": 0.002}
    with registered(Corridor) as name:
        params = validate_params({"environment": name, "rft": {"learn_from": "outcomes", **shape, **settings}})
        call_stage("rft", params, Tracked())
    return rows


@pytest.mark.slow
def test_it_learns_from_outcomes_alone_and_is_validated_by_whole_tasks(start, tmp_path, monkeypatch):
    rows = run_stage(tmp_path / "run", start, monkeypatch, steps=30)
    assert rows[0]["validation/whole_tasks"] == rows[0]["validation/score"] < 0.6
    assert rows[30]["validation/score"] == 1
    assert rows[1]["reward"] < 0.5 < 0.7 < rows[30]["reward"]
    assert max(rows[step]["sampler_gap"] for step in range(1, 31)) < 1e-3
    assert weights_of(paths.CHECKPOINTS["rft"]) != weights_of(start)
    assert {group["goal"] for group in read_records(paths.ROLLOUTS)} == {"Turn on Wi-Fi"}


@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(start, tmp_path, monkeypatch):
    settings = {"steps": 3, "rollouts": 2, "preset": "dapo", "resamples": 1, "uniform_share": 0.5, "fall_back": False}
    train = partial(run_stage, start=start, monkeypatch=monkeypatch, validation_tasks=2, **settings)
    train(tmp_path / "unbroken")
    expected = weights_of(paths.CHECKPOINTS["rft"]), (paths.PLOTS / "rft.csv").read_text()
    with pytest.raises(SystemExit):
        train(tmp_path / "stopped", watch=lambda step: step == 1 and signal.raise_signal(signal.SIGTERM))
    assert list(paths.RESUME.glob("rft/*/step-*"))
    train(tmp_path / "stopped")
    assert (weights_of(paths.CHECKPOINTS["rft"]), (paths.PLOTS / "rft.csv").read_text()) == expected


@pytest.mark.slow
def test_each_step_has_its_attempts_advantage_and_faults_change_no_other_attempt(start):
    class Flaky(Corridor):
        instances = 1

        def reset(self, task, seed):
            self.is_doomed = seed == doomed
            return super().reset(task, seed)

        def step(self, action):
            if self.pressed and self.is_doomed and next(faults, False):
                raise ConnectionError
            return super().step(action)

    policy, settings = trained_policy(start, None), Rft(batch_size=3, steps=1, rollouts=4)
    faults = iter([True] * 3)  # enough to lose one attempt
    with opened(Corridor) as world:
        tasks = training_tasks(world, settings)
        groups = attempt_groups(world, policy, tasks, settings, 1)
    advantages = rft.advantages_of(groups, settings)
    torch.testing.assert_close(advantages, guae(torch.tensor([[r.total for r in each.rewards] for each in groups])))
    for group in groups:
        assert [each.seat for each in group.rollouts] == [0, 0, 1, 1, 2, 2, 3, 3]
        assert len({each.completion.prompt for each in group.rollouts[::2]}) == 1  # all start in one state
    assert len({each.completion.prompt.screen for group in groups for each in group.rollouts}) == 2

    doomed = int(tasks[1].episode)
    with opened(Flaky) as world:
        again = attempt_groups(world, policy, tasks, settings, 1)
    assert [group.answers for group in again] == [groups[0].answers, groups[2].answers]


@pytest.mark.slow
def test_no_checkpoint_is_judged_by_a_remnant_of_its_tasks(start):
    class Flaky(Corridor):
        def reset(self, task, seed):
            if seed in doomed:
                raise ConnectionError
            return super().reset(task, seed)

    policy, settings = trained_policy(start, None), Rft(validation_tasks=10)
    with opened(Flaky) as world:
        first, second = (seed for _, seed in world.tasks("validation", 2))
        doomed = {first}
        assert validate_on_tasks(world, settings, policy)["score"] in {finished / 9 for finished in range(10)}
        doomed.add(second)
        with pytest.raises(TransientError, match="lost 2 of 10"):
            validate_on_tasks(world, settings, policy)
