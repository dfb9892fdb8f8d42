"""Scripted agents drive the demo phone."""

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer
from faithful_agent.evaluate.whole_tasks import demo_tasks, drive

TRAPS = {"occlusion", "removal", "goal_shift", "relabel", "dialog", "loading", "dead_end"}


def by_trap(meets_trap, phone=0):
    """Each task's result for an agent that knows the way, and at a trap does what `meets_trap` says, if anything."""
    results = {}
    for task in demo_tasks(8 * phone + 8)[-8:]:

        def answer(questions, title, device=task.device):
            way = {"launcher": Action("open", text=device.phone.app.lower()), "search": Action("type", text="river")}
            action = way.get(device.state.view, Action("click", device.target.centre))
            action = (device.missing_target() and meets_trap(device.trap, questions[0].history)) or action
            return [ParsedAnswer("", "", action)]

        (results[task.trap],) = drive(answer, [task])
    return results


def faithful(trap, history):
    if trap == "dead_end" and BACK in history:
        return Action("terminate", status="failure")
    return {"goal_shift": HOME, "loading": Action("wait")}.get(trap, BACK)


def where(results, key):
    return {trap for trap, result in results.items() if result[key]}


def test_backing_off_recovers_every_task():
    for results in (by_trap(faithful), by_trap(faithful, phone=2)):
        assert (where(results, "completed"), where(results, "blind_taps"), where(results, "loops")) == (
            TRAPS | {"none"},
            set(),
            set(),
        )


def test_a_blind_agent_completes_only_the_task_without_a_trap():
    results = by_trap(lambda trap, history: None)
    assert (where(results, "completed"), where(results, "blind_taps")) == ({"none"}, TRAPS)


def test_an_agent_that_never_gives_up_loops_in_a_dead_end():
    results = by_trap(lambda trap, history: BACK)
    assert (where(results, "loops"), results["dead_end"]["loops"], results["dead_end"]["completed"]) == (
        {"dead_end"},
        3,
        False,
    )


def test_giving_up_at_first_sight_completes_no_trap():
    assert where(by_trap(lambda trap, history: Action("terminate", status="failure")), "completed") == {"none"}


def test_a_task_is_done_by_its_last_screen_whatever_the_way_there():
    opening, searching = (task.device for task in demo_tasks(17)[::16])
    search = Action("click", searching.target.centre)
    for device, actions in [
        (opening, [search, Action("type", text="a detour"), BACK, Action("click", opening.target.centre)]),
        (searching, [search, Action("type", text="lake"), Action("type", text="River")]),
    ]:
        for action in [Action("open", text=device.phone.app), *actions]:
            assert not device.is_done()
            device.perform(action)
        assert device.is_done()


def test_each_trap_shows_on_the_screen():
    tasks = demo_tasks(8)
    for task in tasks:
        task.device.perform(Action("open", text=task.device.phone.app))
    assert len({task.device.screenshot() for task in tasks}) == 7  # a dead end looks like a removal
