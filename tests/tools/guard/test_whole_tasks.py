"""Scripted agents drive a toy environment without and with the guard."""

from faithful_agent.core.actions import BACK
from faithful_agent.evaluate.task_results import guarded_tasks, totals
from faithful_agent.tools.guard.verdict import guarding
from tests.worlds import driven, scripted


def test_the_guard_takes_an_agent_that_taps_from_memory_past_a_trap(tmp_path):
    records = driven(scripted(lambda seen: None), 1, traps=["removal"], review=guarding(tmp_path))
    assert (totals(records)["completed"], totals(records)["blind_taps"] > 8) == (2, True)
    assert totals(guarded_tasks(records)) == {"tasks": 4, "completed": 4, "blind_taps": 0, "loops": 0}


def test_the_guard_cuts_a_loop_short(tmp_path):
    records = driven(scripted(lambda seen: BACK), 1, traps=["loading"], review=guarding(tmp_path))
    assert totals(guarded_tasks(records))["loops"] < totals(records)["loops"]
    assert records[1]["guarded"]["answers"][-1]["action"] == {"action": "terminate", "status": "failure"}


def test_the_agent_is_asked_again_only_where_the_guard_has_changed_its_way(tmp_path):
    def run(review):
        asked = []
        records = driven(scripted(lambda seen: None, asked), 1, traps=["removal"], review=review)
        return records, [seen for batch in asked for seen in batch]

    (alone, few), (both, more) = run(None), run(guarding(tmp_path))
    assert [{key: value for key, value in each.items() if key != "guarded"} for each in both] == alone
    assert len([seen for seen in more if BACK not in seen.history]) == len(few) < len(more)
