"""Agents whose fault is known get that diagnosis, and a remedy that can be followed."""

import re
from dataclasses import replace
from functools import reduce
from pathlib import Path

import pytest
from typer.main import get_command

from faithful_agent.cli.main import app
from faithful_agent.core.actions import BACK, HOME, ParsedAnswer
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.evaluate.gate import quality_checks, size_checks
from faithful_agent.evaluate.report import audit as findings_module
from faithful_agent.evaluate.report import causes as causes_module
from faithful_agent.evaluate.report.audit import findings
from faithful_agent.evaluate.report.causes import causes
from faithful_agent.evaluate.report.gallery import worst_apps
from faithful_agent.evaluate.results import Results
from tests.agents import oracle, replayer
from tests.builders import ROOT, click
from tests.pipeline.tracking.versions import FAMILIES, agent, recorded


def scored(count=100, has_traps=True, **agents):
    steps = [replace(step, app=f"app {n // 10}") for n, step in enumerate(recorded(count))]
    origins = {step.id: step for step in steps}
    for n, step in enumerate(origins.values() if has_traps else ()):
        edited = replace(step, family=FAMILIES[n % 2], kind="control")
        steps += [edited, replace(edited, kind="trap", action=BACK, target_gone=True)]
    made = {
        name: Predictions(None, {s.id: ParsedAnswer("", "", act(s, origins[s.origin])) for s in steps}, {}, [])
        for name, act in agents.items()
    }
    return Results(steps, made, FAMILIES, [], "strict")


def mute(step, origin):
    return None


@pytest.mark.parametrize(
    ("models", "gate", "titles"),
    [
        ({}, {}, []),
        ({"count": 18}, {}, ["The test split is too small to judge by"]),
        ({"sft": mute, "rft": mute}, {}, ["Its answers do not parse"]),
        ({"rft": agent(removal=30)}, {}, ["RFT made the model worse"]),
        (dict.fromkeys(["sft", "rft"], replayer), {}, ["It falls for traps"]),
        (
            dict.fromkeys(["sft", "rft"], agent(BACK, control=50)),
            {},
            ["It reacts to any edit, not to the missing target"],
        ),
        (dict.fromkeys(["sft", "rft"], agent(BACK, general=15, control=15)), {}, ["It backs off where it should act"]),
        (
            dict.fromkeys(["sft", "rft"], agent(general=50)),
            {},
            ["It picks the right kind of action, and the wrong place or text"],
        ),
        (
            {"base": oracle} | dict.fromkeys(["sft", "rft"], agent(general=20)),
            {},
            ["Training cost it skill on ordinary steps"],
        ),
        (
            dict.fromkeys(["sft", "rft"], agent(removal=17)),
            {"use_intervals": True},
            ["It may be good enough, but too few steps show it"],
        ),
    ],
)
def test_every_failed_check_goes_to_the_one_cause_behind_it(models, gate, titles):
    results, gate = scored(**{"base": mute, "sft": oracle, "rft": oracle} | models), Gate(**gate)
    metrics = {model: results.summary(model) for model in results.predictions}
    checks = [*quality_checks(metrics, gate), *size_checks(results.steps, FAMILIES, gate)]
    found = causes(checks, metrics, gate, {})
    assert [cause.title for cause in found] == titles
    assert sorted(name for cause in found for name in cause.checks) == sorted(c.name for c in checks if not c.passed)


@pytest.mark.parametrize(
    ("act", "titles"),
    [
        (oracle, []),
        (replayer, ["It taps what is not there"]),
        (agent(click(0, 0), removal=50), ["It acts anyway when its target is gone"]),
        (agent(HOME, removal=50), ["It holds back, and then recovers in the wrong way"]),
        (lambda step, origin: BACK, ["It backs off where it should act", "It misses ordinary steps"]),
    ],
)
def test_an_audit_names_the_agents_fault(act, titles):
    assert [finding.title for finding in findings(scored(agent=act))] == titles


def test_a_refusal_names_the_kind_of_action_and_the_floor_with_their_rates():
    summary = scored(rft=agent(general=30)).summary("rft") | {"actions": {"type": {"sr": 0, "steps": 9}}}
    summary["floors"]["ocr"] = {"general_sr": 0.97}
    metrics = dict.fromkeys(["base", "sft", "rft"], summary)
    assert [cause.evidence for cause in causes(quality_checks(metrics, Gate()), metrics, Gate(), {})] == [
        "It is right on 0.0% of 9 type steps (a kind of action needs 60.0%).",
        "General SR is 70.0% (the word match: 97.0%).",
    ]


def test_an_audit_without_traps_is_no_clean_bill():
    assert findings(scored(has_traps=False, agent=replayer))[0].title == "Nothing shows whether it acts blindly"


def test_the_worst_app_comes_first_and_one_without_a_miss_is_left_out():
    apps = worst_apps(scored(agent=agent(general=14)), "agent")
    assert {app: rates["general_sr"].value for app, rates in apps.items()} == {"app 0": 0, "app 1": 0.6}
    assert list(apps) == ["app 0", "app 1"]


def test_the_settings_flags_and_pages_that_remedies_name_exist():
    text = "".join(Path(module.__file__).read_text() for module in (causes_module, findings_module))
    settings, flags = re.findall(r"`(\w+(?:\.\w+)+)[`:]", text), re.findall(r"--[a-z-]+", text)
    assert len(settings) > 10
    for name in settings:
        reduce(dict.__getitem__, name.split("."), Params().model_dump(by_alias=True))
    assert set(flags) <= {flag for each in get_command(app).commands["audit"].params for flag in each.opts}
    assert [page for page in re.findall(r"docs/\w+\.md", text) if not (ROOT / page).exists()] == []
