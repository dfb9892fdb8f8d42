"""One rule, which sees only what a prompt shows, must agree with the training steps and with the oracle."""

import random
import re

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.geometry import Point
from faithful_agent.core.matching import matches
from faithful_agent.core.settings.ingest import DemoSource
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.data.demo.device import right_actions
from faithful_agent.data.demo.phone import APPS, SIZE
from faithful_agent.data.demo.practice import DemoEpisodes
from faithful_agent.evaluate.whole_tasks import demo_tasks, drive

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

    met, results = set(), []
    for task in demo_tasks(48):

        def answer(questions, title, task=task):
            history = questions[0].history
            action = rule(task.goal, task.device.elements(), history)
            assert action == right_actions(task.device, history)[0].action
            met.add(situation(history, action))
            return [ParsedAnswer("", "", action)]

        results += drive(answer, [task])
    assert {(each["completed"], each["loops"], each["blind_taps"]) for each in results} == {(True, 0, 0)}
    assert met <= {situation(step.history, step.action) for step in read_steps(*demo)}


def test_the_oracle_finishes_a_task_after_any_mistakes():
    rng = random.Random(0)
    taps = [Action("click", Point(x, y)) for x in (90, 270) for y in (120, 200, 360, 600)]
    mistakes = [*taps, BACK, HOME, WAIT, Action("type", text="lake"), Action("open", text="Nothing")]
    for task in (task for _ in range(10) for task in demo_tasks(24)):
        device, history = task.device, [Action("open", text=task.device.phone.app), *rng.choices(mistakes, k=3)]
        for action in history:
            device.perform(action)
        while not device.is_done():
            history.append(right_actions(device, history)[0].action)
            device.perform(history[-1])
            assert len(history) < 12, (task.trap, history)


def test_practice_labels_the_training_phones_as_recorded_steps_do(demo, tmp_path):
    replay = DemoEpisodes(DemoSource(train_phones=6), ["removal", "goal_shift", "dead_end"], tmp_path)
    reached = []
    for seed in range(16):
        actions = []
        while step := replay(seed, actions):
            assert step.action == rule(step.goal, step.elements, step.history)
            reached.append(step)
            actions.append(step.action)
    assert {step.family for step in reached} == {None, "removal", "goal_shift", "dead_end", "loading"}
    assert replay(0, []) == reached[0]
    splits = {step.screenshot: step.split for step in read_steps(*demo)}
    assert {splits.get(step.screenshot) for step in reached} - {None} == {"train"}
