"""What a verdict tells besides its checks."""

import shutil
from dataclasses import replace

import pytest

from faithful_agent.core.settings.register import Gate
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.files import write_bytes
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.gate import omissions
from faithful_agent.evaluate.report.summary import ending_page, verdict_notes
from faithful_agent.pipeline.tracking.lineage import count_tries, record_try
from faithful_agent.pipeline.tracking.runs import Recipe, stage_run
from tests.agents import results_of
from tests.pipeline.tracking.versions import agent, recorded, store


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    paths.PARAMS.write_text("")


def test_tries_add_up_over_test_sets_that_overlap(empty_mlflow, tmp_path):
    shutil.copy(empty_mlflow, tmp_path)

    def tried(weights, steps, stage="register", count=count_tries):
        with stage_run(stage, {}, Runtime()) as run:
            return count(run, weights, steps)

    steps = recorded(3000)
    assert tried("first", steps[:200]) == tried("first", steps[:200]) == 1
    assert tried("one more episode", steps[:201]) == 2
    tried("an ablation's", steps[:201], "evaluate", record_try)
    assert tried("weeks later", [replace(step, source="renamed") for step in steps[100:]]) == 4
    assert tried("other logs", recorded(name="n")) == 1
    tried("the first release's", [], count=lambda run, weights, steps: run.tag(weights=weights, test_set="a hash"))
    assert tried("other logs", recorded(name="n")) == 2


def test_settings_that_change_between_the_stages_of_one_run_get_a_row_of_their_own(empty_mlflow, tmp_path):
    def parent(rate):
        with stage_run("rft", {}, Runtime(), Recipe(settings={"rft": {"learning_rate": rate}})) as run:
            return run.parent_id, run.client.get_run(run.parent_id).data.params

    shutil.copy(empty_mlflow, tmp_path)
    write_bytes(paths.RUN_ID, b"one run")
    first, again, changed = map(parent, (0.1, 0.1, 0.2))
    assert first == again != changed
    assert changed[1] == {"rft.learning_rate": "0.2"}


def test_exclusions_from_the_test_split_and_families_that_are_not_gated_are_named():
    store([*recorded(3), *recorded(1, "train", "t")])
    of_the_test = ["log/e0", "log/e1/0", "log/e2/0/dialog-trap", "log/e2/0/occlusion-trap"]
    verdict = omissions(paths.TESTED, {*of_the_test[1:], "log/e0 #blurred", "log/t0", "no/such"}, Gate())
    assert verdict["excluded"] == of_the_test
    _, excluded, off, held_out = notes = verdict_notes(verdict | {"models_tried": 1})
    assert excluded.endswith("takes out: 4 (log/e0, log/e1/0, log/e2/0/dialog-trap, ...).")
    assert off.startswith("Trap families that are switched off, and so not gated: goal_shift, ")
    assert held_out == "Trap families that are held out, and so not gated: dialog."
    assert excluded in ending_page("Registered", "", notes=notes)
    assert "dialog" not in omissions(paths.TESTED, set(), Gate(held_out_sr=0.5))["ungated_families"]


def test_the_first_releases_verdict_is_still_told():
    assert len(verdict_notes({"passed": True, "checks": [], "version": 1, "models_tried": 1})) == 1


def test_the_word_match_is_told_where_it_was_measured():
    store(recorded(4))
    summary = results_of(paths.TESTED, rft=agent(removal=1)).summary("rft")
    assert "word match" not in ending_page("Done", "", metrics={"rft": summary})
    summary["floors"]["ocr"] = {"general_sr": 0.25}
    assert "A word match with no model: General SR 25.0%" in ending_page("Done", "", metrics={"rft": summary})
