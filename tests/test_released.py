"""What earlier releases stored still opens whole. The files in released/ are never rewritten."""

import json
import shutil
import subprocess
import sys

import pytest

from faithful_agent import Contract
from faithful_agent.core.actions import BACK, HOME, Action
from faithful_agent.core.identity import key_of
from faithful_agent.core.settings.params import load_params
from faithful_agent.core.store.dataset import DATASET, held_out_families, left_out, read_steps, trained_families
from faithful_agent.core.store.screenshots import Screenshots, encode
from faithful_agent.engine.loading import load_policy_agent
from faithful_agent.evaluate.report.masking import AS_RECORDED
from faithful_agent.pipeline.tracking.parent import answers_in
from tests.builders import ROOT, ROWS, click, ingest, picture
from tests.colours import Colours

RELEASED = ROOT / "tests/released"
ASK = """
import sys, mlflow
model = mlflow.pyfunc.load_model(sys.argv[1])
print(*model.predict({"screenshot": open(sys.argv[2], "rb").read(), "goal": sys.argv[3]}).action)
"""


@pytest.mark.parametrize("version", [1, 2])
def test_a_dataset(version):
    datasets = tuple(RELEASED / f"dataset-{version}" / part for part in ("recorded", "traps"))
    tap, typing, trap, control = read_steps(*datasets)
    assert (tap.id, tap.app, tap.subsplits, tap.elements, tap.target) == (
        "log/e/0",
        "Réglages",
        ("IDD",),
        ROWS,
        ROWS[0].box,
    )
    assert (typing.action, typing.history) == (Action("type", text="你好"), (click(200, 140),))
    assert (trap.id, trap.action, trap.edited, control.action) == (
        "log/e/0/occlusion-trap",
        BACK,
        ROWS[0].box,
        tap.action,
    )
    assert (trap.mark, trap.target_gone, control.mark, control.target_gone) == ("patch", True, "patch", False)
    assert (trained_families(*datasets), held_out_families(*datasets)) == (["occlusion", "goal_shift"], [])
    assert Screenshots(datasets).image(trap.screenshot).crop(ROWS[0].box) != picture().crop(ROWS[0].box)
    assert left_out(*datasets) == ({"log/bad/0": "excluded"} if version > 1 else {})


def test_a_dataset_whose_steps_say_how_they_are_judged():
    task, removal, moved = read_steps(RELEASED / "dataset-3/recorded", RELEASED / "dataset-3/traps")
    assert (task.generated, task.target, removal.action, removal.mark) == (True, ROWS[0].box, BACK, "gap")
    assert [each.action.direction for each in removal.also_right] == ["up", "down", "left", "right"]
    assert [(step.target_gone, step.always_strict) for step in (removal, moved)] == [(True, False), (False, True)]


def assert_is_the_recorded_episode(steps, dataset):
    twice, drag, *_, asking = steps
    assert [str(step.action) for step in steps] == [
        *("double_tap at 200, 140", "drag down", 'key "volume_up"', "Recents", "swipe up", 'ask_user "Which network?"')
    ]
    assert (twice.goal, twice.app, twice.instruction) == ("Turn on Wi-Fi, 打开", "Réglages", "Tap it twice")
    assert (twice.thought, twice.elements, twice.target) == ("It is there.", ROWS, ROWS[0].box)
    assert (drag.app, drag.elements[1:], drag.can_open) == ("com.example.clock", ROWS[:1], False)
    assert (drag.action.coordinate2, asking.history) == ((200, 440), tuple(step.action for step in steps[:-1]))
    assert Screenshots((dataset,)).image(twice.screenshot).size == twice.size == (400, 800)
    assert DATASET.read(dataset)["counts"]["failed_episodes"] == 1


def test_a_dataset_with_the_actions_of_real_agents_and_a_step_that_is_only_history():
    datasets = RELEASED / "dataset-4/recorded", RELEASED / "dataset-4/traps"
    *episode, tap, end, trap, _ = read_steps(*datasets)
    assert_is_the_recorded_episode(episode, datasets[0])
    assert (end.history, left_out(*datasets)) == (
        (tap.action, Action("type", text="tea")),
        {"mobilerun/run/1": "history_only"},
    )
    assert (trap.origin, trap.action, trap.edited) == (episode[0].id, BACK, (6, 94, 394, 186))
    assert [each.action for each in trap.also_right] == [Action("wait")]


def test_a_dataset_with_states_a_labelled_trap_and_a_tree_that_keeps_what_is_covered():
    tap, labelled, covered = read_steps(RELEASED / "dataset-6/recorded", RELEASED / "dataset-6/traps")
    switch, *_, tab, field = tap.elements
    assert (switch.checked, switch.name, tab.selected, tab.checked) == (False, "wifi_row", True, None)
    assert (field.editable, field.focused, field.described) == (True, True, True)
    assert (labelled.kind, labelled.trap, labelled.also_right[0].action.kind) == ("trap", "absent", "wait")
    assert (switch in covered.listed, switch in covered.elements) == (True, False)


def test_a_recorders_log(tmp_path):
    assert_is_the_recorded_episode(ingest(tmp_path / "out", RELEASED / "recorder-1"), tmp_path / "out")


def test_a_runs_answers_still_find_their_steps():
    steps, answers = read_steps(*sorted((RELEASED / "dataset-3").iterdir())), answers_in(RELEASED / "answers-1")["rft"]
    assert [answers[key_of(step)].action for step in steps] == [click(200, 140), Action("ask_user"), None]


def test_a_runs_answers_tell_the_right_password_from_a_wrong_one():
    steps, answers = list(read_steps(*sorted((RELEASED / "dataset-5").iterdir()))), answers_in(RELEASED / "answers-2")
    rft, sft = ([answers[model][key_of(step)].action for step in steps] for model in ("rft", "sft"))
    assert rft == [click(200, 140), Action("type", text=AS_RECORDED), BACK, click(200, 140)]
    assert sft == [None, Action("type", text="[password]"), None, None]


def test_a_contract_that_gives_the_screens_text():
    contract, screenshot = Contract(RELEASED / "contract-2"), encode(picture())
    request = contract.request(screenshot, "Go")
    text = request["messages"][0]["content"][1]["text"]
    assert (text[:8], '"Bluetooth"' in text, text[-8:], request["max_tokens"]) == ("Screen:\n", True, "Goal: Go", 24)
    assert contract.parse("There.\ntap 50 17", screenshot)["action"] == click(202, 140).to_json()


def test_a_contract_that_lists_the_elements():
    elements = [ROWS[1].to_json() | {"checked": True}]
    request = Contract(RELEASED / "contract-3").request(encode(picture()), "Go", elements=elements)
    assert "Bluetooth (on)" in request["messages"][0]["content"][1]["text"]


def test_a_checkpoint(tmp_path):
    assert Colours(tmp_path).actions(load_policy_agent(RELEASED / "checkpoint-1")) == [BACK, HOME]


def test_a_checkpoint_whose_think_block_is_closed(tmp_path):
    agent = load_policy_agent(RELEASED / "checkpoint-2")
    assert agent.policy.tokens.decode(agent.policy.tokens.after_text).endswith("<think>\n\n</think>\n\n")
    assert Colours(tmp_path).actions(agent) == [BACK, HOME]


def test_a_checkpoint_that_reads_elements(tmp_path):
    agent = load_policy_agent(RELEASED / "checkpoint-3")
    assert agent.policy.settings.elements
    assert Colours(tmp_path).actions(agent) == [BACK, HOME]


def test_a_registered_model_with_our_code_and_with_its_own(tmp_path, command):
    shutil.unpack_archive(RELEASED / "model-1.zip", tmp_path / "model")
    task = Colours(tmp_path)
    screenshot, goal = task.stored.path(task.steps[1].screenshot), task.steps[1].goal
    acted = command("act", "--model", "model", "--screenshot", screenshot, "--goal", goal)[1]
    served = subprocess.run([sys.executable, "-c", ASK, "model", screenshot, goal], capture_output=True, check=True)
    assert json.loads(acted)["action"] == json.loads(served.stdout.splitlines()[-1]) == HOME.to_json()


def test_a_key_that_the_parameters_lack_takes_the_default(tmp_path):
    lines = (ROOT / "params.yaml").read_text().splitlines()
    (file := tmp_path / "params.yaml").write_text("\n".join(line for line in lines if "  min_gain:" not in line))
    assert load_params(file).rft.min_gain == 0.02
    assert load_params(RELEASED / "params-1.yaml").rft.min_gain == 0.02
