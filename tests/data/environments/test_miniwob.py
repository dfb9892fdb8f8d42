"""MiniWoB++ in a real browser."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest

from faithful_agent.core.actions import BACK, HOME, Action, swipe
from faithful_agent.core.agent import question_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box
from faithful_agent.core.listing import listing
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.environments.miniwob import MiniWoB
from faithful_agent.data.web.page import SIZE
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.evaluate.whole_tasks import drive
from faithful_agent.pipeline.preflight.estimates import measure
from tests.builders import click, ingest
from tests.colours import Colours, small_policy
from tests.smoke import eventually
from tests.worlds import registered

needs_a_browser = pytest.mark.skipif(not shutil.which("chromedriver"), reason="Chromium's driver is not installed")


@pytest.fixture(scope="module")
def web():
    with closing(MiniWoB()) as environment:
        yield environment


def processes_of(environment):
    """The driver, the browser, and then the browser's own."""
    driver = psutil.Process(environment._page._browser._service.process.pid)
    return [driver, *driver.children(recursive=True)]


def have_ended(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def tap_on(seen, label):
    box = next(each["box"] for each in seen.elements if label in (each.get("text"), each.get("name")))
    return click(*box.centre).to_json()


def solved(environment, seen):
    """Each screen with the action that the solver took on it, and the verdict."""
    moves = []
    while not isinstance(seen, bool) and len(moves) < environment.max_steps:
        moves.append((seen, environment.solve()[0]))
        seen = environment.step(moves[-1][1])
    return moves, seen


@pytest.mark.slow
@needs_a_browser
@pytest.mark.parametrize("task", MiniWoB.tasks)
def test_a_solver_finishes_its_task_by_taps_on_what_a_prompt_lists(web, task):
    moves, verdict = solved(web, web.reset(task, 0))
    assert verdict is True
    for seen, action in moves:
        if "target" in action:
            question = question_of(seen)
            entries = listing(question.elements, question.image())
            assert any(Box(*action["target"]).holds(entry.box.centre) for entry in entries)


@pytest.mark.slow
@needs_a_browser
def test_a_seed_gives_the_same_bytes_and_a_senseless_action_changes_nothing(web):
    first, _ = solved(web, web.reset("email-inbox", 0))
    assert web.reset("email-inbox", 1) != first[0][0]
    seen = web.reset("email-inbox", 0)
    for action in (BACK, HOME, Action("type", text='"); x'), click(9000, 9), swipe("left", SIZE), swipe("down", SIZE)):
        assert web.step(action.to_json()) == seen
    assert solved(web, seen) == (first, True)


@pytest.mark.slow
@needs_a_browser
def test_the_solver_mends_mistakes(web):
    seen = web.reset("email-inbox", 0)  # Audrey's mail is to be forwarded
    for label in ("Cora", "Forward", "forward-sender"):
        seen = web.step(tap_on(seen, label))
    assert solved(web, seen)[1] is True
    web.step(tap_on(web.reset("enter-text", 0), "tt"))
    assert solved(web, web.step(Action("type", text="wrong").to_json()))[1] is True


@pytest.mark.slow
@needs_a_browser
def test_a_part_of_the_reward_is_no_success(web):
    seen = web.reset("click-checkboxes", 13)
    boxes = [each for each in seen.elements if each.get("checked") is False]
    assert 0 < sum(each["text"] in seen.goal for each in boxes) < len(boxes) / 2  # so most are right as they are
    assert web.step(tap_on(seen, "Submit")) is False


@pytest.mark.slow
@needs_a_browser
def test_closing_ends_a_browser_that_hangs():
    with closing(MiniWoB()) as environment, ThreadPoolExecutor(1) as pool:
        environment.reset("click-button", 0)
        processes = processes_of(environment)
        processes[1].suspend()
        stuck = pool.submit(environment.step, BACK.to_json())
        environment.close()
        assert stuck.exception()
    assert eventually(lambda: have_ended(processes), seconds=60)


@pytest.mark.slow
@needs_a_browser
def test_a_browser_that_is_killed_mid_task_costs_no_episode_and_no_verdict(tmp_path):
    class Fragile(MiniWoB):
        """Each task has one page, which the tiny model can learn by heart."""

        tasks, held_out, instances = ("click-collapsible", "click-option"), (), 1

        def reset(self, task, seed):
            self.taken = 0
            return super().reset(task, 0)

        def step(self, action):
            self.taken += 1
            if self.taken == 2 and kills:
                killed.append(processes_of(self))
                kills.pop()
                killed[-1][1].kill()
            return super().step(action)

    kills, killed = [True], []
    with registered(Fragile) as name:
        counts = {"train_episodes": 1, "validation_episodes": 0, "test_episodes": 0, "setback_share": 0}
        steps = ingest(tmp_path / "recorded", {"type": name, **counts}, taps_are_real=True)
        assert [(step.index, step.action.kind) for step in steps] == [(0, "click"), (1, "click")] * 2

        policy, school = small_policy(max_answer_tokens=16), Colours(tmp_path)
        school.stored = Screenshots((tmp_path / "recorded",))
        school.teach(policy, [replace(step, thought="So") for step in steps], learning_rate=0.01, epochs=200)

        kills.append(True)
        settings = validate_params({"environment": name, "predict": {"live_traps": []}}).whole_tasks(2)
        records = drive(PolicyAgent(policy).answer, settings)
    assert [(each["task"], each.get("completed"), len(each["answers"])) for each in records] == [
        ("click-collapsible", True, 2),
        ("click-option", True, 2),
    ]
    assert len(killed) == 2
    assert eventually(lambda: all(map(have_ended, killed)), seconds=60)


@pytest.mark.parametrize("lacking", ["browser", "package"])
def test_check_tells_how_to_get_what_is_missing(lacking, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    if lacking == "package":
        monkeypatch.setitem(sys.modules, "miniwob", None)
    params = validate_params({"ingest": {"sources": [{"type": "miniwob"}]}})
    with pytest.raises(InputError, match="install chromium-driver" if lacking == "browser" else r"agent\[miniwob\]"):
        measure(params.ingest.sources[0], params.runtime)
