"""The example environment, through a real adb server."""

from importlib import import_module

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.plugins import REGISTERED
from faithful_agent.core.settings.params import validate_params
from faithful_agent.evaluate.whole_tasks import drive
from tests.builders import ROOT


def test_the_example_drives_two_devices_and_takes_their_verdict(plug, monkeypatch):
    def settings(android):
        def cmd(service, _, *value):
            android.inputs_before = len(android.inputs) if value else android.inputs_before
            is_on = service == "connectivity" and len(android.inputs) > android.inputs_before
            return 0, b"enabled\n" if is_on else b"off\n", b""

        return cmd

    def answer(questions, title):
        taps = [Action("click", question.elements[-1].box.centre) for question in questions]
        done = Action("terminate", status="success")
        return [ParsedAnswer("", "", done if each.history else tap) for each, tap in zip(questions, taps, strict=True)]

    phones = plug(), plug()
    for android in phones:
        android._cmd, android._am = settings(android), lambda *_: (0, b"", b"")
    monkeypatch.setattr("faithful_agent.core.plugins.REGISTERED", dict(REGISTERED))
    monkeypatch.syspath_prepend(ROOT / "examples")
    import_module("faithful_example.farm")
    farm = {"type": "farm", "serials": [each.serial for each in phones], "settle_seconds": 0}
    records = drive(answer, validate_params({"environment": farm, "predict": {"live_traps": []}}).whole_tasks(1))
    assert [(each["task"], each["held_out"], each["completed"]) for each in records] == [
        ("airplane", False, True),
        ("dark", True, False),
    ]
    assert [len(each.inputs) for each in phones] == [1, 1]
