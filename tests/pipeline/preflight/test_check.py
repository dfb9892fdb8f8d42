import re
from collections import namedtuple
from contextlib import nullcontext

import pytest

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.ingest import PathSource
from faithful_agent.core.settings.params import load_params, validate_params
from faithful_agent.core.settings.runtime import DeepSpeed
from faithful_agent.core.workspace import paths
from faithful_agent.pipeline.preflight import checks
from faithful_agent.pipeline.preflight.devices import Devices
from faithful_agent.pipeline.preflight.estimates import Extent, measure, workload
from tests.builders import ingest, log_line, write_log
from tests.smoke import NAME, Workspace
from tests.worlds import Rows, registered


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("check"))


@pytest.fixture
def check(workspace, monkeypatch):
    monkeypatch.chdir(workspace.folder)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", workspace.environment["DVC_SITE_CACHE_DIR"])

    def run(runner="local", **sections):
        workspace.configure(**sections)
        return {finding.subject: finding for finding in checks.findings(load_params(paths.PARAMS), runner)}

    return run


def test_a_new_workspace_is_in_order_and_its_steps_are_guessed_well(check, tmp_path):
    found = check()
    assert [finding for finding in found.values() if finding.is_problem] == []
    steps = ingest(tmp_path / "steps", *load_params(paths.PARAMS).ingest.model_dump()["sources"])
    assert int(re.search(r"about (\d+) recorded", found["steps"].text)[1]) == pytest.approx(len(steps), rel=0.25)


def test_full_tuning_counts_its_saves(check, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"model_type": "qwen3_vl"}')
    (tmp_path / "model.safetensors").write_bytes(bytes(10**7))
    monkeypatch.setattr(checks.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**8))
    monkeypatch.setattr(Devices, "of", lambda runner: Devices([], 2, True))
    shared = {"model": {"name": str(tmp_path)}, "runtime": {"vision_cache_gb": 0}}
    assert [check(sft={"tuning": way}, **shared)["disk"].is_problem for way in ("lora", "full")] == [False, True]


def test_one_pass_shows_every_problem(check, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setattr(checks.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    found = check("docker", ingest={"sources": ["nowhere"]}, model={"name": "./no/such/model"})
    assert [subject for subject, finding in found.items() if finding.is_problem] == [
        "source",
        "model",
        "devices",
        "disk",
    ]


class WithoutBrowser(Rows):
    def reset(self, task, seed):
        raise FileNotFoundError("chromium")


class WithoutSolver:
    tasks, observe, reset, step, app = Rows.tasks, Rows.observe, Rows.reset, Rows.step, "Settings"


@pytest.mark.parametrize(
    ("written", "rft", "is_problem", "said"),
    [
        (WithoutBrowser, {"learn_from": "outcomes"}, True, "does not start: reset raised FileNotFoundError: chromium"),
        (WithoutSolver, {"learn_from": "outcomes"}, False, "withoutsolver starts"),
        (WithoutSolver, {"recovery_share": 0.5}, True, "rft.recovery_share needs a solver"),
        (Rows, {"recovery_share": 0.5}, False, "rows starts"),
    ],
)
def test_an_environment_that_is_no_source_is_tried_too(written, rft, is_problem, said):
    with registered(written) as name:
        params = validate_params({"environment": name, "model": {"name": "tiny-random"}, "rft": rft})
        findings = checks.findings(params, "local")
        found = next(finding for finding in findings if finding.subject in ("environment", "model"))
    assert (found.subject, found.is_problem, said in found.text) == ("environment", is_problem, True), found


@pytest.mark.parametrize(
    ("cards", "gigabytes", "deepspeed", "problem"),
    [
        ([], 0.5, {"zero": 2, "processes": 2}, None),
        ([], 17, {}, "finds no GPU"),
        ([], 17, {"zero": 3, "hostfile": "hosts"}, None),
        ([80, 12], 17, {}, None),
        ([80, 12], 17, {"zero": 3}, "do not fit on each card"),
        ([80, 80], 17, {"zero": 2, "processes": 2}, None),
        ([80], 17, {"zero": 2, "processes": 2}, "processes is 2"),
    ],
)
def test_the_model_is_held_against_the_devices(cards, gigabytes, deepspeed, problem):
    devices = Devices([("card", size * 2**30) for size in cards], 2, True)
    with pytest.raises(InputError, match=problem) if problem else nullcontext():
        devices.check_enough(int(gigabytes * 1e9), DeepSpeed(**deepspeed))


@pytest.mark.parametrize("is_there", [True, False])
def test_deepspeed_is_sought_where_training_runs(check, monkeypatch, is_there):
    monkeypatch.setattr(Devices, "of", lambda runner: Devices([], 2, is_there))
    assert check("docker", runtime={"deepspeed": {"zero": 2}})["DeepSpeed"].is_problem is not is_there


@pytest.mark.parametrize(("preset", "rollouts"), [("guae", 80), ("continued_sft", 0)])
def test_the_workload_counts_rollouts_only_for_a_preset_that_samples(preset, rollouts):
    params = validate_params({"rft": {"preset": preset, "steps": 5, "batch_size": 4, "rollouts": 4}})
    assert f"5 RFT steps with {rollouts} rollouts" in workload([Extent(4000, 0)], params).text


def test_the_workload_counts_only_what_is_trained_and_warns_of_a_small_test_split():
    perturb = {"rates": {"occlusion": 1, "moved": 1}, "max_traps": {"log": 2000}, "train_controls": False}
    params = validate_params(
        {"ingest": {"sources": ["logs"]}, "perturb": perturb, "sft": {"batch_size": 48, "epochs": 2}}
    )
    large, small = (workload([Extent(steps, 0)], params).text for steps in (4000, 400))
    assert "2,000 traps and 200 controls; about 200 SFT updates" in large
    assert ("too small" in large, "too small" in small) == (False, True)
    shipped = validate_params({})
    assert "too small" not in workload([measure(shipped.ingest.sources[0], shipped.runtime)], shipped).text
    tested = validate_params({"ingest": {"sources": [{"path": "logs", "split": "test"}], "test_share": 0}})
    assert "too small" not in workload([Extent(10_000, 0)], tested).text


@pytest.mark.slow
@pytest.mark.parametrize("deepspeed", [{}, {"zero": 3, "processes": 2}])
def test_check_train_trains_where_the_run_will_and_keeps_nothing(workspace, deepspeed):
    workspace.configure(model={"max_answer_tokens": 8}, runtime={"deepspeed": deepspeed})
    done = workspace.run(NAME, "check", "--train")
    assert re.search(r"ok +training +it works, with a peak of [\d.]+ .B .* a run takes about \d+", done.stdout)
    assert not (workspace.folder / "models").exists()


@pytest.mark.slow
def test_check_train_shows_a_fault_that_only_training_meets(workspace):
    workspace.configure(model={"max_answer_tokens": 4000})
    done = workspace.run(NAME, "check", "--train", check=False)
    assert (done.returncode, "does not fit the model's context" in done.stdout) == (2, True)


def test_a_logs_own_traps_count_as_traps_and_each_family_must_be_large_enough(tmp_path):
    def text(extent, **rates):
        perturb = {"rates": dict.fromkeys(dict(shipped.perturb.rates), 0) | rates}
        return workload([extent], validate_params({"ingest": {"sources": ["logs"]}, "perturb": perturb})).text

    shipped, log = validate_params({}), write_log(tmp_path, log_line(), log_line(step=1, trap="popup"))
    assert "about 1 recorded, 1 traps and 0 controls" in text(
        measure(PathSource(path=str(log)), shipped.runtime), occlusion=0.2
    )
    assert "too small" not in text(Extent(4000, 0), occlusion=1, popup=0.2)
    assert "too small" in text(Extent(4000, 0), occlusion=1, popup=0.05)
