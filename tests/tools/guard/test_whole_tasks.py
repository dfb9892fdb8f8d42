"""Scripted agents drive the demo phone without and with the guard."""

import pytest

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer
from faithful_agent.evaluate.results import guarded_tasks, task_totals
from faithful_agent.evaluate.whole_tasks import demo_tasks, drive
from faithful_agent.tools.guard.whole_tasks import drive_both_ways


def tasks_with(*traps):
    return [task for task in demo_tasks(8) if task.trap in traps]


def scripted(then, thought="", asked=None):
    """It opens the app at the start and after leaving it. Inside it, it does what `then` makes of the history."""
    opening = Action("open", text=demo_tasks(1)[0].device.phone.app)

    def answer(questions, title):
        if asked is not None:
            asked.extend(question.key(reads_elements=True) for question in questions)
        is_outside = [not each.history or each.history[-1] in (BACK, HOME) for each in questions]
        return [
            ParsedAnswer("", "", opening) if outside else ParsedAnswer("", thought, then(question.history))
            for question, outside in zip(questions, is_outside, strict=True)
        ]

    return answer


DEVICE = demo_tasks(1)[0].device
TAP = Action("click", DEVICE.target.centre)


@pytest.mark.parametrize(
    "then",
    [
        lambda history: BACK,
        lambda history: BACK if history[-1] == TAP else TAP,
        lambda history: BACK if history[-1].kind == "wait" else Action("wait"),
        lambda history: HOME if len(history) == 3 else BACK,
    ],
)
def test_no_loop_remains_behind_the_guard(then):
    records = drive_both_ways(scripted(then), tasks_with("dead_end", "removal"), None)
    assert task_totals(records)["loops"] > 0
    assert task_totals(guarded_tasks(records))["loops"] == 0


def test_the_guard_takes_an_agent_that_taps_from_memory_past_a_trap(tmp_path):
    agent = scripted(lambda history: TAP, f'I tap "{DEVICE.end.page}".')
    records = drive_both_ways(agent, tasks_with("none", "occlusion", "dead_end"), tmp_path)
    assert task_totals(records) == {"tasks": 3, "completed": 1, "blind_taps": 14, "loops": 0}
    assert task_totals(guarded_tasks(records)) == {"tasks": 3, "completed": 3, "blind_taps": 0, "loops": 0}


def test_the_agent_is_asked_again_only_where_the_guard_has_changed_its_way():
    alone, both = [], []
    expected = drive(scripted(lambda history: TAP, asked=alone), tasks_with("removal"))
    (record,) = drive_both_ways(scripted(lambda history: TAP, asked=both), tasks_with("removal"), None)
    guarded = record.pop("guarded")
    assert [record] == expected
    assert both[: len(alone)] == alone
    assert [answer["action"] for answer in guarded["answers"][1:2]] == [BACK.to_json()]
    assert len(both) - len(alone) == len(guarded["answers"]) - 2 > 0
