"""`compare`, on scripted agents whose misses are known."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest

from faithful_agent.core.actions import BACK
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.predictions import write_predictions
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline import compare as comparing
from faithful_agent.pipeline.tracking.parent import record_scores
from faithful_agent.pipeline.tracking.runs import stage_run
from tests.agents import results_of
from tests.builders import log_line, write_log
from tests.pipeline.tracking.versions import add_version, agent, judged, recorded, scorer, store
from tests.smoke import NAME

AGENTS = """
def taps(observation):
    return {"action": "click", "coordinate": [200, 140]}

def looks(observation):
    is_there = any("Wi-Fi" in str(element) for element in observation.elements)
    return taps(observation) if is_there else {"action": "system_button", "button": "Back"}
"""


@pytest.fixture
def compare(command):
    def run(*arguments):
        code, output, error = command("compare", *arguments, "--json")
        return json.loads(output) if code == 0 else (code, error)

    return run


def finish(steps, **agents):
    """Leave in the working directory what a run would."""
    store(steps)
    results = results_of(paths.TESTED, **agents)
    for model, made in results.predictions.items():
        write_predictions(paths.ANSWERS[model], made)
    paths.PIPELINE.touch()


def test_the_differences_and_the_changed_steps_are_those_that_were_planted(command, compare):
    finish(recorded(), sft=agent(removal=30, general=2), rft=agent(BACK, control=20, general=3))
    found = compare(".:sft", ".")
    assert {name: (round(each["value"], 6), each["reading"]) for name, each in found["differences"].items()} == {
        "trap_sr": (0.3, "better"),
        "trap_sr/occlusion": (0, "the same"),
        "trap_sr/removal": (0.6, "better"),
        "held_out_sr": (0, "the same"),
        "held_out_sr/dialog": (0, "the same"),
        "paired_sr": (0.28, "better"),
        "general_sr": (-0.01, "unclear"),
        "control_sr": (-0.2, "worse"),
        "blind_action": (0, "the same"),
        "over_abstention": (0.115, "worse"),
        "unparseable": (0, "the same"),
    }
    changes = [(step["change"], step["kind"]) for step in found["changed"]]
    assert changes == [("broken", "general"), *[("broken", "control")] * 20, *[("mended", "trap")] * 30]
    first = found["changed"][0]
    assert (first["id"], first["a"], first["b"]) == ("log/e2/0", recorded()[2].action.to_json(), BACK.to_json())
    assert (
        "B is better on Trap SR and Paired SR, and worse on Control SR and Over-abstention."
        in (command("compare", ".:sft", ".")[1])
    )
    assert compare(".", ".:sft")["differences"]["trap_sr"]["reading"] == "worse"


def test_steps_are_paired_by_their_question_and_not_by_their_id(compare, tmp_path, monkeypatch):
    shifted = [replace(step, episode=f"e{at}") for at, step in enumerate(recorded(50)[10:])]
    for name, steps in {"old": recorded(40), "new": shifted, "other": recorded(name="n")}.items():
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        finish(steps, rft=agent(general=15))
    monkeypatch.chdir(tmp_path)
    found = compare("old", "new")
    assert [step["goal"] for step in found["changed"]] == [f"e {n}" for n in range(15, 25)]
    assert found["notes"] == ["A answered 160 questions and B 160. The 30 in common count."]
    assert "no step in common" in compare("old", "other")[1]


def test_two_audits_are_compared_and_one_without_a_score_is_refused(command, compare, tmp_path, monkeypatch):
    monkeypatch.setattr("faithful_agent.tools.audit.run.with_ocr_floor", lambda results, *_: results)
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "compared_agents.py").write_text(AGENTS)
    write_log(tmp_path / "log", log_line())
    for name in ("taps", "looks"):
        assert command("audit", "log", "--agent", f"compared_agents:{name}", "--out", name)[0] == 0
    found = compare("taps", "looks", "--out", "pages/both.html")
    for side, name in (("a", "taps"), ("b", "looks")):
        audited = json.loads((tmp_path / name / "metrics.json").read_text())["agent"]
        assert found["differences"]["trap_sr"][side] == audited["trap_sr"]
    assert "removal" in {step["family"] for step in found["changed"] if step["change"] == "mended"}
    assert (tmp_path / "pages/both.html").read_text().count('class="card"') == len(found["changed"])
    assert (tmp_path / "pages/.gitignore").read_text().split()[-1] == "*"
    assert compare("taps", "looks", "--out", "pages/both.html") == found
    page = (tmp_path / "looks/index.html").read_bytes()
    assert "is no comparison" in compare("taps", "looks", "--out", "looks/index.html")[1]
    assert (tmp_path / "looks/index.html").read_bytes() == page
    assert "no answers of 'guarded'; after a colon, name one of agent" in compare("taps", "looks:guarded")[1]
    (tmp_path / "looks/metrics.json").unlink()
    assert "unfinished or gave no score" in compare("taps", "looks")[1]


@pytest.mark.slow
def test_runs_and_versions_are_compared_by_what_mlflow_kept_or_afresh(compare, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path / 'mlflow.db'}")
    paths.PARAMS.write_text("unrelated: 1")
    runs = []
    for missed in (30, 10):
        finish(recorded(), sft=agent(removal=40), rft=agent(removal=missed))
        with stage_run("register", {}, Runtime()) as run:
            answers = {model: paths.ANSWERS[model] for model in ("sft", "rft")}
            record_scores(run, {model: {"protocol": "strict"} for model in answers}, paths.TESTED, answers)
        runs.append(run)
    client = mlflow.MlflowClient(uri, uri)
    client.create_registered_model(NAME)
    for run_id in (runs[0].run_id, runs[1].run_id, judged(learnt=recorded(10, "train"), params="unrelated: 1")):
        add_version(client, run_id)
    client.set_registered_model_alias(NAME, "candidate", "2")

    def gain(*arguments):
        return compare(*arguments)["differences"]["trap_sr"]["value"]

    assert gain(f"runs:/{runs[0].parent_id}", f"runs:/{runs[1].parent_id}") == 0.2
    assert gain(f"models:/{NAME}/1", f"models:/{NAME}@candidate") == 0.2
    assert gain(f"runs:/{runs[0].parent_id}:sft", ".") == 0.3
    for name, said in {
        "runs:/abc": "has no run abc",
        f"models:/{NAME}/9": "no such version",
        f"models:/{NAME}@champion": "no such version",
        "models:/another@champion": "no such version",
        f"models:/{NAME}": "a version is written",
        f"models:/{NAME}/3": "With --rescore",
    }.items():
        code, error = compare(name, ".")
        assert (code, said in error) == (2, True), error

    monkeypatch.setattr(comparing, "rescored", lambda refs, *_, **__: scorer({})(refs))
    afresh = compare(".", f"models:/{NAME}/3", "--rescore")
    assert (len(afresh["changed"]), afresh["differences"]["general_sr"]["steps"]) == (5, 90)
    assert afresh["notes"][0] == "40 steps are left out: a version learnt from them."
    shutil.rmtree("data")
    assert "holds no test steps" in compare(f"models:/{NAME}/1", f"models:/{NAME}/2")[1]


@pytest.mark.parametrize(
    ("arguments", "damage", "said"),
    [
        (["nowhere", "."], None, "nowhere is neither an audit's folder nor a workspace"),
        ([".:base", "."], None, "no answers of 'base'; after a colon, name one of rft"),
        ([".", ".", "--protocol", "loose"], None, "protocol"),
        ([".", ".", "--out", "params.yaml"], None, "must end in .html"),
        ([".", ".", "--rescore"], None, "--rescore is for registered versions"),
        ([".", "."], lambda: store(recorded(3)), "was made for other test steps"),
        ([".", "."], lambda: Path("predictions/rft.jsonl").write_text('{"id": '), "rft.jsonl is missing or damaged"),
    ],
)
def test_what_cannot_be_compared_is_named(compare, arguments, damage, said):
    finish(recorded(2), rft=agent())
    if damage:
        damage()
    code, error = compare(*arguments)
    assert (code, said in error) == (2, True), error
