"""One rule, which sees only what a prompt shows, must agree with the training steps and with the solver."""

import random
import re

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.environment import World
from faithful_agent.core.geometry import Point
from faithful_agent.core.matching import matches
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.demo.phone import APPS, SIZE
from faithful_agent.data.environments.demo import Demo
from faithful_agent.evaluate.whole_tasks import drive
from faithful_agent.method.practice import Practice

WAIT = Action("wait")


def rule(goal, elements, history):
    labels = {element.text: element.box for element in elements}
    app = next((word for word in re.findall(r"\w+", goal) if word in APPS), None)
    wanted = re.sub(rf"^In {app}, | in {app}$", "", goal).split()[-1].strip('"')
    label = "Search" if "search" in goal.lower() else wanted
    if labels.keys() >= APPS.keys():
        return Action("open", text=app)
    if app and app not in labels:
        return HOME
    if "Loading" in labels:
        return WAIT
    if f"About {label}" in labels:
        return Action("terminate", status="success")
    if "Keyboard" in labels and label == "Search":
        return Action("type", text=wanted)
    if label in labels:
        return Action("click", labels[label].centre)
    if [action.name for action in history[-3:]] == ["open", "Back", "open"]:
        return Action("terminate", status="failure")
    return swipe("up", SIZE) if "More" in labels else BACK


def test_one_rule_is_right_on_every_step_and_trap(demo):
    steps = list(read_steps(*demo))
    assert {step.family for step in steps} == {None, "occlusion", "removal", "goal_shift", "absent", "dead_end"}
    assert [step.id for step in steps if not matches(rule(step.goal, step.elements, step.history), step)] == []


def test_that_rule_completes_every_whole_task_by_way_of_taught_situations(demo):
    def situation(history, action):
        return *(each.name for each in history), action.name

    def answer(questions, title):
        actions = [rule(each.goal, each.elements, each.history) for each in questions]
        met.update(situation(each.history, action) for each, action in zip(questions, actions, strict=True))
        return [ParsedAnswer("", "", action) for action in actions]

    met = set()
    results = drive(answer, validate_params({"predict": {"live_traps": ["removal"]}}).whole_tasks(12))
    assert {(each["trap"], each["completed"], each["loops"], each["blind_taps"]) for each in results} == {
        ("none", True, 0, 0),
        ("removal", True, 0, 0),
    }
    assert met <= {situation(step.history, step.action) for step in read_steps(*demo)}


def test_the_solver_finishes_a_task_after_any_mistakes():
    rng, phone = random.Random(0), Demo()
    taps = [Action("click", Point(x, y)) for x in (90, 270) for y in (120, 200, 360, 600)]
    mistakes = [*taps, BACK, HOME, WAIT, Action("type", text="lake"), Action("open", text="Nothing")]
    for seed in range(30):
        phone.reset(phone.tasks[seed % 2], seed)
        planned = [phone.solve()[0], *(each.to_json() for each in rng.choices(mistakes, k=3))]
        assert any(phone.step(planned.pop(0) if planned else phone.solve()[0]) is True for _ in range(8))


def test_practice_labels_its_states_as_recorded_steps_do(tmp_path):
    fresh = validate_params({"rft": {"recovery_share": 0.5}}).fresh(set())
    with World(fresh.environment) as world:
        replay, reached = Practice(world, fresh.live_traps, tmp_path), []
        for seed in range(8):
            actions = []
            while step := replay(seed, actions):
                assert step.history == tuple(actions)
                assert matches(rule(step.goal, step.elements, step.history), step)
                assert Screenshots((tmp_path,)).image(step.screenshot).size == SIZE
                reached.append(step)
                actions.append(step.action)
        assert {step.family for step in reached} == {None, "occlusion", "removal"}
        assert Practice(world, fresh.live_traps, tmp_path)(0, []) == reached[0]
