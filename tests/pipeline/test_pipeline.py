"""The smoke profile through real DVC and MLflow, with the example package's trap and estimator.

The tests share one workspace, and each starts from a finished run. Those that are not marked slow only read the first.
"""

import csv
import json
import re
import sys

import mlflow
import pytest
from ruamel.yaml import YAML

from faithful_agent.core.identity import distinct
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import digest, read_records
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from tests.example import install_example
from tests.smoke import NAME, OPEN_GATE, Workspace

LOAD_AND_ASK = """
import json, sys, mlflow, pandas
rows = [row | {"screenshot": open(row["screenshot"], "rb").read()} for row in json.loads(sys.argv[1])]
model = mlflow.pyfunc.load_model("models:/faithful-agent@candidate")
alone = model.predict({name: rows[0][name] for name in ("screenshot", "goal")})
print(json.dumps([*model.predict(pandas.DataFrame(rows)).text, *alone.text]))
"""


class Finished(Workspace):
    def __init__(self, parent):
        super().__init__(parent)
        self.example = parent / "site"
        self.environment |= install_example(self.example)
        self.configure(
            model={"max_answer_tokens": 48},  # this model seldom ends an answer by itself
            perturb={"rates": {"smudge": 0.2}},
            rft={"preset": "rloo"},
        )
        self.shipped = (self.folder / "params.yaml").read_text()
        self.run("git", "commit", "--all", "--message", "Use the example")
        self.first_output = self.run("dvc", "repro").stdout
        self.client = mlflow.MlflowClient(*[f"sqlite:///{self.folder / 'mlflow.db'}"] * 2)
        self.first_runs = self.runs()
        self.first_groups = read_records(self.folder / paths.ROLLOUTS)

    def runs(self):
        return self.client.search_runs([self.client.get_experiment_by_name(NAME).experiment_id])

    def aliases(self):
        return {alias: int(version) for alias, version in self.client.get_registered_model(NAME).aliases.items()}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Finished(tmp_path_factory.mktemp("pipeline"))


def test_the_smoke_run_ends_with_an_honest_no(workspace):
    gate, metrics = workspace.read(paths.GATE), workspace.read(paths.METRICS)
    assert (gate["passed"], gate["version"]) == (False, None)
    assert {"trap_sr", "trap_steps"} <= {check["name"] for check in gate["checks"] if not check["passed"]}
    assert list(metrics) == ["base", "sft", "rft"]
    assert metrics["rft"]["general_steps"] == len(
        distinct(list(read_steps(workspace.folder / paths.RECORDED, split="test")))
    )
    assert "The gate refused" in workspace.first_output
    report = (workspace.folder / paths.REPORT).read_text()
    assert all(part in report for part in ("Advantage collapse", "Rewards by family", 'class="group"'))
    assert all(cause["title"] in text for cause in gate["causes"] for text in (report, workspace.first_output))
    assert gate["ungated_families"]["dialog"] == "switched off"
    assert all("switched off, and so not gated" in text for text in (report, workspace.first_output))
    (register,) = (run for run in workspace.first_runs if run.info.run_name == "register")
    assert "index.html" in {file.path for file in workspace.client.list_artifacts(register.info.run_id)}


def test_one_parent_has_a_child_for_each_stage(workspace):
    (parent,) = (run for run in workspace.first_runs if "stage" not in run.data.tags)
    children = {run.info.run_name: run for run in workspace.first_runs if run is not parent}
    assert set(children) == set(paths.OUTPUTS)
    assert {run.data.tags["mlflow.parentRunId"] for run in children.values()} == {parent.info.run_id}
    assert {run.info.status for run in workspace.first_runs} == {"FINISHED"}
    assert parent.info.run_name == f"rloo-0 {parent.info.run_id[:6]}"
    assert (parent.data.tags["preset"], parent.data.tags["verdict"]) == ("rloo", "refused")
    assert "The test split is too small" in parent.data.tags["causes"]
    assert parent.data.metrics["trap_sr"] == children["evaluate"].data.metrics["rft/trap_sr"]
    assert children["rft"].data.params["rft.rollouts"] == parent.data.params["rft.rollouts"] == "4"
    datasets = {each.dataset.name: each.dataset.digest for each in parent.inputs.dataset_inputs}
    assert datasets == {each.name: digest(workspace.folder / each / "steps.parquet")[:8] for each in paths.DATASETS}
    assert [point.step for point in workspace.client.get_metric_history(children["rft"].info.run_id, "kl")] == [1, 2]
    workspace.client.download_artifacts(children["rft"].info.run_id, "rollouts.csv", str(workspace.folder.parent))
    with (workspace.folder.parent / "rollouts.csv").open(encoding="utf-8", newline="") as file:
        counts = [int(row["count"]) for row in csv.DictReader(file)]
    assert sum(counts) == 4 * len(workspace.first_groups) > 0


@pytest.mark.slow
def test_dvc_draws_the_plots(workspace):
    workspace.run("dvc", "plots", "show")
    assert "RFT advantage collapse" in (workspace.folder / "dvc_plots/index.html").read_text()


@pytest.mark.slow
def test_a_second_repro_runs_nothing_and_neither_does_a_runtime_setting(workspace):
    workspace.repro()
    lock, runs = (workspace.folder / "dvc.lock").read_bytes(), len(workspace.runs())
    assert workspace.repro() == workspace.repro(runtime={"threads": 1}) == set()
    assert ((workspace.folder / "dvc.lock").read_bytes(), len(workspace.runs())) == (lock, runs)


@pytest.mark.slow
def test_a_misspelt_key_is_refused_before_any_work(workspace):
    workspace.configure(rft={"rolouts": 2}, ingest={"test_share": 0.3})
    done = workspace.run("dvc", "repro", check=False)
    assert done.returncode != 0
    assert "unknown key 'rolouts'; did you mean 'rollouts'?" in done.stderr
    assert "Traceback" not in done.stderr
    assert re.findall(r"Running stage '(.+)'", done.stdout) == ["fingerprint"]


@pytest.mark.slow
def test_a_test_split_too_small_to_pass_stops_training(workspace):
    workspace.configure(register={"allow_small_test_set": False})
    done = workspace.run(NAME, "stage", "sft", check=False)
    assert done.returncode == 2
    assert "too small for any model to pass" in done.stderr


@pytest.mark.slow
def test_thresholds_re_run_only_register_and_the_alias_follows_the_verdict(workspace):
    workspace.repro()
    for gate, aliases in [(OPEN_GATE, {"candidate": 1}), ({}, {}), (OPEN_GATE, {"candidate": 1})]:
        assert workspace.repro(register={"gate": gate}) == {"register"}
        assert workspace.aliases() == aliases
        assert workspace.read(paths.GATE)["version"] == aliases.get("candidate")
    assert len(workspace.client.search_model_versions()) == 1


@pytest.mark.slow
def test_a_version_leads_back_to_where_it_came_from(workspace):
    workspace.repro(register={"gate": OPEN_GATE})
    version = workspace.client.get_model_version_by_alias(NAME, "candidate")
    locked = YAML().load(workspace.folder / "dvc.lock")["stages"]
    origin = workspace.client.get_run(version.run_id).data.tags
    assert set(version.tags) == {"weights", "gate_passed", "gate_run"}
    rft = workspace.read(paths.METRICS)["rft"]
    assert version.description.startswith(f"Trap SR {rft['trap_sr']:.1%}, General SR {rft['general_sr']:.1%}")
    logged = workspace.client.get_logged_model(version.source.removeprefix("models:/"))
    assert {each.key: each.value for each in logged.metrics}["trap_sr"] == rft["trap_sr"]
    assert origin["git_commit"] == workspace.run("git", "rev-parse", "HEAD").stdout.strip()
    assert origin["dvc/models/rft"] == locked["rft"]["outs"][0]["md5"]
    assert origin["base_model"] == "tiny-random"
    assert origin["run/sft"] in {run.info.run_id for run in workspace.first_runs if run.info.run_name == "sft"}
    kept = {file.path for file in workspace.client.list_artifacts(version.run_id)}
    assert {"params.yaml", "dvc.lock", "learnt.txt", "gate.json", "metrics.json"} <= kept


@pytest.mark.slow
def test_the_registered_model_and_act_give_the_evaluated_answers(workspace):
    workspace.repro(register={"gate": OPEN_GATE})
    datasets = tuple(workspace.folder / dataset for dataset in paths.DATASETS)
    steps = list(read_steps(*datasets, split="test"))
    steps = [next(step for step in steps if not step.history), *steps[::6], next(s for s in steps if s.history)]
    evaluated = {record["id"]: record["text"] for record in read_records(workspace.folder / paths.ANSWERS["rft"])}
    rows = [
        {
            "screenshot": str(Screenshots(datasets).path(step.screenshot)),
            "goal": step.goal,
            "history": json.dumps([action.to_json() for action in step.history]),
        }
        for step in steps
    ]
    served = json.loads(workspace.run(sys.executable, "-c", LOAD_AND_ASK, json.dumps(rows)).stdout.splitlines()[-1])
    assert served == [evaluated[step.id] for step in [*steps, steps[0]]]
    assert len(set(served)) > 1

    options = [word for name, value in rows[-1].items() for word in (f"--{name}", value)]
    acted = workspace.run(NAME, "act", "--model", f"models:/{NAME}@candidate", *options).stdout
    assert json.loads(acted)["text"] == evaluated[steps[-1].id]


@pytest.mark.slow
def test_the_flow_needs_no_server_and_ends_in_a_verdict_only_if_it_gave_one(workspace):
    workspace.repro(register={"gate": OPEN_GATE})
    cached = workspace.run(NAME, "run")
    assert cached.stdout.startswith("NothingNew:")
    assert f"No flow had reported it: {NAME} version 1 passed" in cached.stdout
    assert set(re.findall(r"Task run '(.+)' - Finished in state Cached", cached.stderr)) == set(paths.OUTPUTS)
    workspace.configure()
    assert workspace.run(NAME, "run").stdout.startswith("Rejected: The gate refused the model on trap_sr")
    assert workspace.run(NAME, "run").stdout == "NothingNew: Nothing has changed since the last verdict.\n"


@pytest.mark.slow
def test_the_flow_registers_again_in_another_mlflow(workspace, tmp_path):
    workspace.repro(register={"gate": OPEN_GATE})
    done = workspace.run(NAME, "run", MLFLOW_TRACKING_URI=(other := f"sqlite:///{tmp_path / 'other.db'}"))
    assert done.stdout.startswith(f"Registered: {NAME} version 1")
    assert mlflow.MlflowClient(other, other).get_model_version_by_alias(NAME, "candidate").version == 1


@pytest.mark.slow
def test_an_export_gives_the_answers_that_were_gated(workspace):
    workspace.repro(register={"gate": OPEN_GATE})
    done = workspace.run(NAME, "export", f"models:/{NAME}@candidate", "../export", "--check-steps", "6")
    assert "ask the model" not in done.stderr
    contract = workspace.read("../export/contract.json")
    assert contract["check"] == {"steps": 6, "same_action": 6, "same_text": 6}
    assert contract["weights"] == workspace.read(paths.METRICS)["rft"]["weights"]


@pytest.mark.slow
def test_an_unusable_tracking_uri_is_bad_input(workspace):
    done = workspace.run(NAME, "stage", "evaluate", check=False, MLFLOW_TRACKING_URI="sqlight://me:secret@nowhere")
    assert done.returncode == 2
    assert "cannot use MLflow" in done.stderr
    assert "secret" not in done.stderr


@pytest.mark.slow
def test_more_measures_train_nothing_and_another_protocol_runs_no_model(workspace):
    workspace.repro()
    more = {"perturb": {"rates": {"smudge": 0.2, "dialog": 0.3}}, "predict": {"blank_floor": True, "whole_tasks": 2}}
    predictions = {f"predict@{model}" for model in paths.ANSWERS}
    assert workspace.repro(**more) == {"perturb", "review", *predictions, "evaluate", "register"}
    rft = workspace.read(paths.METRICS)["rft"]
    assert (list(rft["held_out"]), rft["whole_tasks"]["trained"]["tasks"], "trap_sr" in rft["floors"]["blank"]) == (
        ["dialog"],
        2,
        True,
    )
    assert rft["whole_tasks_guarded"]["trained"]["tasks"] == 2
    assert workspace.repro(**more, evaluate={"protocol": "aitw"}) == {"evaluate", "register"}


@pytest.mark.slow
def test_an_ablation_shares_the_sft_checkpoint_and_leaves_the_workspace_as_it_was(workspace):
    workspace.repro()
    kept = (paths.PARAMS, paths.LOCK, paths.METRICS, paths.GATE, paths.CHECKPOINTS["rft"])
    before, earlier = [digest(workspace.folder / path) for path in kept], {run.info.run_id for run in workspace.runs()}
    # No checkpoint can gain that much. And `rollouts` leaves these weights alone, so the first alternative is chosen.
    variant = "continued_sft,steps=1,min_gain=1,rollouts=2"
    table = workspace.run(NAME, "ablate", f"{variant}/4", "--seeds", "1", "--jobs", "2").stdout
    assert re.findall(r"^\| (\S+) \| 1 \|", table, re.MULTILINE) == ["base", "sft", variant]
    with (workspace.folder / paths.ABLATION / "runs.csv").open() as file:
        _, sft, own = csv.DictReader(file)
    assert (float(sft["trap_sr"]), own["kept_step"]) == (workspace.read(paths.METRICS)["sft"]["trap_sr"], "1")
    (row,) = re.findall(rf"^\| {variant}-0 \| sft \|.* (\d+) \| (\d+) \|$", table, re.MULTILINE)
    compared = json.loads(workspace.run(NAME, "compare", ".:sft", f".:{variant}-0", "--json").stdout)
    assert len(compared["changed"]) == sum(map(int, row))
    assert re.findall(r"continued_sft\S+", workspace.run("git", "for-each-ref", "refs/exps").stdout) == [f"{variant}-0"]
    new = [run for run in workspace.runs() if run.info.run_id not in earlier and "stage" in run.data.tags]
    assert sorted(run.info.run_name for run in new) == ["evaluate", "predict@rft", "rft", "rft"]
    assert not any("reward" in run.data.metrics for run in new)
    assert [digest(workspace.folder / path) for path in kept] == before


@pytest.mark.slow
def test_a_queued_experiment_is_one_run_of_the_workspaces_mlflow_and_moves_no_alias_until_it_is_adopted(workspace):
    workspace.repro(register={"gate": OPEN_GATE})
    aliases, versions = workspace.aliases(), len(workspace.client.search_model_versions())
    workspace.run("dvc", "exp", "run", "--queue", "--name", "no-rft", "--set-param", "rft.steps=0")
    workspace.run("dvc", "exp", "run", "--run-all")
    assert "its answers are copied" in workspace.run("dvc", "queue", "logs", "no-rft").stdout

    (row,) = (run for run in workspace.runs() if run.data.tags.get("variant") == "no-rft")
    children = [run for run in workspace.runs() if run.data.tags.get("mlflow.parentRunId") == row.info.run_id]
    assert {run.info.run_name for run in children} == {"rft", "predict@rft", "evaluate", "register"}
    assert (row.data.params["rft.steps"], row.data.tags["verdict"], row.info.status) == ("0", "passed", "FINISHED")
    assert "answers.json" in {file.path for file in workspace.client.list_artifacts(row.info.run_id)}
    assert (workspace.aliases(), len(workspace.client.search_model_versions())) == (aliases, versions)

    workspace.run("dvc", "exp", "apply", "no-rft")
    metrics, scores = workspace.read(paths.METRICS), workspace.read(paths.SCORES)
    assert metrics["rft"] == metrics["sft"]
    assert scores["trap_sr"] == round(row.data.metrics["trap_sr"], 4) == round(metrics["rft"]["trap_sr"], 4)
    assert re.findall(r"Running stage '(.+)'", workspace.run("dvc", "repro").stdout) == ["fingerprint", "register"]
    assert workspace.aliases() == {"candidate": versions + 1}
    trained = {run.data.tags["output_hash"] for run in workspace.runs() if run.info.run_name == "rft"}
    assert workspace.read(paths.GATE)["models_tried"] == len(trained) > 1  # those of an ablation too


@pytest.mark.slow
def test_a_rehearsal_registers_a_refused_model_under_its_own_name(workspace):
    aliases = workspace.aliases()
    workspace.configure(register={"name": "rehearsal"})
    assert "In a rehearsal that stops nothing" in workspace.run(NAME, "stage", "register").stdout
    gate, version = workspace.read(paths.GATE), workspace.client.get_model_version_by_alias("rehearsal", "candidate")
    assert (gate["passed"], gate["version"], version.tags["gate_passed"]) == (False, 1, "false")
    assert version.description.startswith("A rehearsal")
    assert workspace.aliases() == aliases


@pytest.mark.slow
def test_plugins_are_trained_with_and_an_edit_of_the_estimator_re_runs_nothing_upstream(workspace):
    workspace.repro()
    thoughts = {record["id"]: record["thought"] for record in read_records(workspace.folder / paths.THOUGHTS)}
    assert any(name.endswith("smudge-trap") and "there is a smudge" in thought for name, thought in thoughts.items())
    assert workspace.read(paths.METRICS)["rft"]["families"]["smudge"]["steps"] > 0

    def idle_share():
        with (workspace.folder / paths.PLOTS / "rft.csv").open() as curve:
            return {float(row["near_zero_advantages"]) for row in csv.DictReader(curve) if row["reward"]}

    before, estimator = idle_share(), workspace.example / "faithful_example/rloo.py"
    estimator.write_text(estimator.read_text().replace("(rewards - others)", "(rewards - others) + 2"))
    ran = workspace.repro()
    assert {"rft", "register"} <= ran <= {"rft", "predict@rft", "evaluate", "register"}
    assert before != idle_share() == {0}
