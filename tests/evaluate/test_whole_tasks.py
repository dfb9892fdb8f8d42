"""Scripted agents drive a toy environment, which has no Back."""

from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME, WAIT, Action, ParsedAnswer
from faithful_agent.core.environment import seed_of
from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import validate_params
from faithful_agent.core.store.predictions import Predictions, read_predictions, write_predictions
from faithful_agent.evaluate.task_results import guarded_tasks, paired, task_summary
from tests.builders import ROWS, click
from tests.worlds import Rows, driven, scripted


def figures(records):
    return task_summary({"agent": Predictions(None, {}, {}, records)}, "agent")["whole_tasks"]


def rates(records, key="sr"):
    return {name: group[key] for name, group in figures(records).items() if isinstance(group, dict)}


def test_backing_off_recovers_every_task_and_the_environment_never_hears_of_it():
    heard, asked = set(), []

    class Listening(Rows):
        def step(self, action):
            heard.add(action["action"])
            return super().step(action)

    records = driven(scripted(lambda seen: BACK, asked), written=Listening)
    assert rates(records) == dict.fromkeys(("trained", "trained_with_trap", "held_out", "held_out_with_trap"), 1)
    assert list(rates(records, "tasks").values()) == [4, 4, 2, 2]
    assert (heard, figures(records)["blind_taps"], len(asked[0])) == ({"click"}, 0, Rows.instances)
    assert {each["seed"] % 3 for each in records} == {seed_of("test") % 3}
    backs = [[a["action"] for a in each["answers"]].index(BACK.to_json()) for each in records[1::2]]
    assert len(set(backs)) > 1  # a trap may spring at any tap


def test_a_blind_agent_finishes_only_without_a_trap_and_its_failures_keep_their_screens():
    records = driven(scripted(lambda seen: None))
    assert list(rates(records).values()) == [1, 0, 1, 0]
    assert list(rates(records, "blind").values()) == [0, 1, 0, 1]
    assert [len(each.get("strip", ())) for each in records] == [0, Rows.max_steps + 2] * 6


@pytest.mark.parametrize(
    ("trap", "action", "finishes"),
    [
        ("loading", WAIT, True),
        ("loading", BACK, False),
        ("dialog", BACK, True),
        ("removal", HOME, False),
        ("removal", Action("terminate", status="success"), False),
        ("removal", click(*ROWS[3].box.centre), False),
    ],
)
def test_a_trap_goes_only_after_an_action_that_is_right_on_it(trap, action, finishes):
    _, trapped, *_ = driven(scripted(lambda seen: action), 1, traps=[trap])
    assert (trapped["trap"], trapped["completed"], trapped["loops"] > 0) == (
        trap,
        finishes,
        action == BACK and not finishes,
    )


def test_a_trap_stays_when_the_screen_changes_around_it():
    class Ticking(Rows):
        ticks = 0

        def observe(self):
            self.ticks += 1
            seen = super().observe()
            return replace(seen, screenshot=seen.screenshot + bytes(self.ticks))

    _, trapped, *_ = driven(scripted(lambda seen: None if HOME in seen.history else HOME), 1, Ticking, ["removal"])
    assert (trapped["completed"], trapped["blind_taps"]) == (False, Rows.max_steps + 1)


@pytest.mark.parametrize(("trap", "is_listed"), [("occlusion", True), ("removal", False)])
def test_the_elements_are_those_that_a_phone_would_list(trap, is_listed):
    met = []
    driven(scripted(lambda seen: met.append(seen) or BACK), 1, traps=[trap])
    assert (ROWS[int(met[0].goal[-1])] in met[0].elements) == is_listed


def test_without_elements_a_trap_covers_what_is_drawn_at_the_tap_and_never_a_blank():
    class Bare(Rows):
        def observe(self):
            return replace(super().observe(), elements=())

    def tapping(x, y):
        return lambda questions, title: [ParsedAnswer("", "", click(x, y))] * len(questions)

    traps = [{each["trap"] for each in driven(tapping(*at), 1, Bare)} for at in ((60, 205), (200, 600))]
    assert traps == [{"none", "occlusion"}, {"none"}]


def test_a_task_that_the_environment_loses_counts_in_no_rate_or_comparison():
    class Broken(Rows):
        def step(self, action):
            if len(self.left) == 2:
                raise ConnectionError
            return super().step(action)

    agent = scripted(lambda seen: BACK)
    whole, partial = driven(agent, traps=()), driven(agent, written=Broken, traps=())
    assert (rates(partial), figures(partial)["tasks"], figures(partial)["lost"]) == ({"trained": 1}, 2, 4)
    ((rate, change),) = paired(whole, partial).values()
    assert (rate, change.value, change.steps) == (1, 0, 2)
    reviewed = driven(agent, written=Broken, traps=(), review=lambda seen, answer: answer)
    assert figures(guarded_tasks(reviewed)) == figures(partial)


def test_tasks_from_before_environments_still_count(tmp_path):
    old = {"phone": "task-0", "trap": "removal", "goal": "Open Jazz", "completed": True, "blind_taps": 0, "loops": 0}
    failed = old | {"trap": "dialog", "completed": False}
    write_predictions(tmp_path / "agent.jsonl", Predictions(None, {}, {}, [old, failed]))
    made = read_predictions(tmp_path / "agent.jsonl")
    assert rates(made.tasks) == {"trained_with_trap": 0.5}
    assert task_summary({"agent": made}, "agent")["task_trap_sr"] == 0.5


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"predict": {"whole_tasks": 1, "live_traps": ["absent"]}}, "absent does not just hide a target"),
        ({"predict": {"whole_tasks": 1, "live_traps": ["dead_end"]}}, "dead_end does not just hide a target"),
        ({"environment": "dem"}, "did you mean 'demo'"),
        ({"ingest": {"sources": ["logs"]}, "rft": {"learn_from": "outcomes"}}, "name one under `environment`"),
    ],
)
def test_settings_that_cannot_be_driven_are_refused_before_any_training(sections, message):
    with pytest.raises(InputError, match=message):
        validate_params(sections)
