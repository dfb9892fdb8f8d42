import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy
import pytest

from faithful_agent import Answer, Observation
from faithful_agent.core.actions import BACK
from faithful_agent.core.errors import InputError
from faithful_agent.core.store.dataset import DATASET
from faithful_agent.core.store.screenshots import Screenshots, encode
from faithful_agent.data.recorder import Recorder
from tests.builders import ROOT, ROWS, click, ingest, picture

PNG = encode(picture())
TAP = click(200, 140).to_json()
DUMP = """<hierarchy><node package="com.example.clock" bounds="[0,0][400,800]">
<node text="Wi-Fi" clickable="true" bounds="[20,100][380,180]"/></node></hierarchy>"""


def seen(goal="Turn on Wi-Fi", screenshot=PNG, **more):
    return Observation(screenshot, goal, **more)


def record(recorder, goal):
    with recorder.episode() as episode:
        episode.add(seen(goal), TAP)
        episode.add(seen(goal), BACK.to_json())


def stored(folder):
    return ingest(folder / "out", {"path": str(folder / "logs"), "split": "train"})


def test_what_the_agent_saw_and_said_is_what_ingest_stores(tmp_path):
    with Recorder(tmp_path / "logs").episode() as episode:
        first = seen("打开 Wi-Fi\u2028", app="Settings", elements=[vars(row) for row in ROWS], instruction="Tap it")
        episode.add(first, Answer(action={"action": "tap", "coordinate": numpy.array([200, 140])}, thought="There."))
        episode.add(seen(), Answer(action=None, text="garbled"))
        episode.add(seen(can_open=False, elements=[vars(ROWS[1])]), BACK.to_json(), hierarchy=DUMP)
    tap, back = stored(tmp_path)
    assert (tap.episode, tap.goal, tap.app, tap.elements) == (episode.folder.name, "打开 Wi-Fi", "Settings", ROWS)
    assert (tap.action, tap.target, tap.thought, tap.instruction) == (click(200, 140), ROWS[0].box, "There.", "Tap it")
    assert (back.history, back.app, back.elements[1:], back.can_open) == (
        (tap.action,),
        "com.example.clock",
        ROWS[:1],
        False,
    )
    assert Screenshots((tmp_path / "out",)).path(tap.screenshot).read_bytes() == PNG


def record_until_killed(folder, name):
    recorder = Recorder(folder)
    for number in range(3):
        record(recorder, f"{name} {number}")
    with recorder.episode() as episode:
        episode.add(seen("unfinished"), TAP)
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_killed_writers_leave_what_they_had_finished(tmp_path):
    process = multiprocessing.get_context("fork").Process
    writers = [process(target=record_until_killed, args=(tmp_path / "logs", name)) for name in "ab"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [-signal.SIGKILL] * 2
    assert sorted((step.goal, step.index) for step in stored(tmp_path)) == [
        (f"{name} {number}", index) for name in "ab" for number in range(3) for index in range(2)
    ]


def test_threads_share_a_recorder(tmp_path):
    recorder, goals = Recorder(tmp_path / "logs"), [f"task {number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, [recorder] * 8, goals))
    assert sorted(step.goal for step in stored(tmp_path)) == sorted(goals * 2)


def test_a_failed_or_interrupted_episode_is_counted_and_supplies_no_labels(tmp_path):
    record(recorder := Recorder(tmp_path / "logs"), "done")
    with recorder.episode() as episode:
        episode.add(seen(), TAP)
        episode.outcome = "failure"
    with pytest.raises(KeyboardInterrupt), recorder.episode() as episode:  # noqa: PT012
        episode.add(seen(), TAP)
        raise KeyboardInterrupt
    with recorder.episode():
        pass
    assert {step.goal for step in stored(tmp_path)} == {"done"}
    assert DATASET.read(tmp_path / "out")["counts"]["failed_episodes"] == 2
    assert len(list((tmp_path / "logs").iterdir())) == 3


@pytest.mark.parametrize(
    ("observation", "action", "cause"),
    [
        (seen(), click(900, 140).to_json(), "off the 400x800 screenshot"),
        (seen(), {"action": "click", "coordinate": [0.5, 0.2]}, "looks normalised"),
        (seen(), {"action": "type", "text": "\ud83d"}, "not valid UTF-8"),
        (seen(), {"action": "type", "text": object()}, "cannot hold"),
        (seen(), "tap the row", "an action is an object"),
        (seen(" "), TAP, "the goal is empty"),
        (seen(screenshot=PNG[:200]), TAP, "damaged or cut off"),
        (seen(screenshot="shot.png"), TAP, "bytes of an image file"),
        (seen(elements=[{"text": "Wi-Fi"}]), TAP, "elements.0.box"),
        (seen(elements=[{"box": [0.1, 0.1, 0.9, 0.2]}]), TAP, "looks normalised"),
    ],
)
def test_a_bad_step_is_refused_at_once_and_spoils_nothing(tmp_path, observation, action, cause):
    with Recorder(tmp_path / "logs").episode() as episode:
        with pytest.raises(InputError, match=f"step 0: .*{cause}"):
            episode.add(observation, action)
        episode.add(seen(), TAP)
    assert [step.action for step in stored(tmp_path)] == [click(200, 140)]


def test_what_a_phone_takes_does_not_stop_the_agent(tmp_path):
    with Recorder(tmp_path / "logs").episode() as episode:
        for end in ([200, -100], [200, 700]):
            swipe = {"action": "swipe", "coordinate": [200, 700], "coordinate2": end}
            episode.add(seen(elements=None), Answer(action=swipe, thought="Half \ud83d", text="\ud83d"))
    far, still = stored(tmp_path)
    assert (far.action.coordinate2, far.thought, str(still.action)) == ((200, 0), "Half ?", "long_press at 200, 700")


def test_arguments_of_the_wrong_type_are_named(tmp_path):
    with Recorder(tmp_path).episode() as episode:
        with pytest.raises(InputError, match="starts with Observation"):
            episode.add(PNG, TAP)
        with pytest.raises(InputError, match="the XML itself"):
            episode.add(seen(), TAP, hierarchy=tmp_path / "dump.xml")


def test_a_failed_dump_costs_only_the_hierarchy(tmp_path):
    with Recorder(tmp_path / "logs").episode() as episode, pytest.warns(UserWarning, match="without its hierarchy"):
        episode.add(seen(elements=[vars(ROWS[0])]), TAP, hierarchy="ERROR: could not get idle state.")
    assert [step.elements for step in stored(tmp_path)] == [ROWS[:1]]


def test_what_would_be_lost_in_silence_is_refused(tmp_path):
    with Recorder(tmp_path).episode() as episode, pytest.raises(InputError, match="not False"):
        episode.outcome = False
    with pytest.raises(InputError, match="has ended"):
        episode.outcome = "failure"
    with pytest.raises(InputError, match="has ended"):
        episode.add(seen(), TAP)


def test_it_is_light_to_import():
    code = "import sys, faithful_agent.data.recorder; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "mlflow", "pyarrow", "onnxruntime"} & set(modules)


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    done = []
    phone = SimpleNamespace(is_done=lambda: done[1:], screenshot=lambda: PNG, hierarchy=lambda: DUMP, do=done.append)
    example = (ROOT / "docs/logs.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    exec(example, {"phone": phone, "agent": lambda seen: TAP, "goal": "Turn on Wi-Fi"})
    assert [(step.index, step.target) for step in stored(tmp_path)] == [(0, ROWS[0].box), (1, ROWS[0].box)]
