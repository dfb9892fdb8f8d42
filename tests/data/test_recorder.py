import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from types import SimpleNamespace

import numpy
import pytest

from faithful_agent import Answer, Observation
from faithful_agent.core.actions import BACK
from faithful_agent.core.errors import InputError
from faithful_agent.core.store.dataset import DATASET, check_replaceable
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


def test_no_step_is_taught_with_a_history_that_lacks_a_refused_action(tmp_path):
    with Recorder(tmp_path / "logs").episode() as episode:
        episode.add(seen(), {"action": "wait"})
        with pytest.raises(InputError):
            episode.add(seen(), {"action": "pinch"})
        for _ in range(2):
            episode.add(seen(screenshot=encode(picture(ROWS[1:]))), BACK.to_json())
    assert [step.action.name for step in stored(tmp_path)] == ["wait"]
    assert DATASET.read(tmp_path / "out")["counts"]["history_only"] == 2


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


WITH_FEW_LIBRARIES = """
import sys
from importlib.metadata import packages_distributions

needed = {"faithful_agent", "PIL", "defusedxml", "lazy_loader", "pydantic", "pydantic_core"}
needed |= {"annotated_types", "typing_extensions", "typing_inspection"}  # by pydantic
sys.modules.update(dict.fromkeys(packages_distributions().keys() - needed - sys.stdlib_module_names - {"__main__"}))
from faithful_agent import Observation, Recorder

with Recorder(sys.argv[1]).episode() as episode:
    episode.add(Observation(sys.stdin.buffer.read(), "Wait"), {"action": "wait"}, hierarchy=sys.argv[2])
"""


def test_it_runs_with_four_libraries(tmp_path):
    subprocess.run([sys.executable, "-c", WITH_FEW_LIBRARIES, tmp_path / "logs", DUMP], input=PNG, check=True)
    assert [(step.goal, step.app) for step in stored(tmp_path)] == [("Wait", "com.example.clock")]


def test_a_split_a_day_and_a_step_that_is_left_out(tmp_path):
    before = date.today().isoformat()
    with Recorder(tmp_path / "logs").episode(split="test") as episode:
        with pytest.raises(InputError, match="no step -1"):
            episode.leave_out()
        episode.add(seen(), BACK.to_json())
        episode.leave_out()
        episode.add(seen(), {"action": "wait"})
    (wait,) = ingest(tmp_path / "out", tmp_path / "logs", test_share=0)
    assert (wait.split, wait.history, wait.day in (before, date.today().isoformat())) == ("test", (BACK,), True)
    with pytest.raises(InputError, match="not 'dev'"), Recorder(tmp_path).episode(split="dev"):
        pass


def test_a_full_disk_costs_only_the_step_that_it_stops(tmp_path):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with Recorder(tmp_path / "logs").episode() as episode:
        episode.add(seen(), {"action": "wait"})
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        try:
            episode.add(seen(), BACK.to_json())
            with pytest.raises(OSError, match="too large"):
                episode.add(seen(screenshot=encode(picture(ROWS[1:]))), TAP)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert [step.action.name for step in stored(tmp_path)] == ["wait", "Back"]
    assert [file.read_bytes() for file in episode.folder.glob("*.png*")] == [PNG]


def test_git_takes_no_log_and_no_dataset_and_still_the_users_files(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "agent.py").touch()
    for folder in (tmp_path, tmp_path / "logs"):
        record(Recorder(folder), "Log in")
    for _ in range(2):
        check_replaceable(tmp_path / "out")
        stored(tmp_path)
    taken = subprocess.check_output(["git", "-C", tmp_path, "ls-files", "--others", "--exclude-standard"], text=True)
    assert taken.split() == ["agent.py"]


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    done = []
    phone = SimpleNamespace(is_done=lambda: done[1:], screenshot=lambda: PNG, hierarchy=lambda: DUMP, do=done.append)
    example = (ROOT / "docs/data.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    exec(example, {"phone": phone, "agent": lambda seen: TAP, "goal": "Turn on Wi-Fi"})
    assert [(step.index, step.target) for step in stored(tmp_path)] == [(0, ROWS[0].box), (1, ROWS[0].box)]
