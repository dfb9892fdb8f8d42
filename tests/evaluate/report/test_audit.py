"""The guard is recommended as far as it has helped."""

from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.evaluate.report.audit import findings
from faithful_agent.evaluate.results import Results
from tests.builders import make_step


@pytest.mark.parametrize(
    ("stopped", "broken", "ruling", "remedy"),
    [
        (10, 0, "passed", "Ship it behind `Guard(agent)` (docs/agents.md)."),
        (6, 1, "unchecked", "Ship it behind `Guard(agent)` (docs/agents.md). For the rest: The guard needs the words"),
        (1, 0, "unchecked", "The guard misses most of these. The guard needs the words"),
        (6, 7, "passed", "The guard also stops 7 right actions, so it does not pay. Train it"),
        (0, 0, "unchecked", "The guard needs the words"),
        (0, 0, "passed", "Train it"),
    ],
)
def test_the_remedy_follows_what_the_guard_did(stopped, broken, ruling, remedy):
    recorded = [make_step(episode=f"e{n}", goal=f"Task {n}") for n in range(10)]
    traps = [replace(step, kind="trap", family="removal", action=BACK, target_gone=True) for step in recorded]
    tap, back = (ParsedAnswer("", "", action) for action in (recorded[0].action, BACK))
    alone = {step.id: tap for step in (*recorded, *traps)}
    behind = alone | {step.id: back for step in (*traps[:stopped], *recorded[:broken])}
    made = {name: Predictions(None, answers, {}, []) for name, answers in (("agent", alone), ("guarded", behind))}
    rulings = {name: ("stopped" if answer is back else ruling, "") for name, answer in behind.items()}
    (finding,) = findings(Results([*recorded, *traps], made, ["removal"], [], "strict"), rulings)
    assert finding.remedy.startswith(remedy)
