"""A team's first weeks with the stack. Trainings are costly, so each test goes on where the one before it ended."""

import base64
import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import digest, read_records
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from tests.services.episodes import demo_objects
from tests.services.proxy import proxy
from tests.smoke import NAME, eventually, free_port

A_MINUTE = 60
IMPATIENT = {"runtime": {"outage_seconds": 3}, "retrain": {"retries": 0}}


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    return demo_objects(tmp_path_factory.mktemp("episodes") / "demo")


@pytest.fixture(scope="module")
def first():
    """What the first version was made of."""
    return {}


@pytest.fixture(autouse=True)
def as_shipped(stack):
    stack.configure()


def upload(stack, *episodes):
    for objects in episodes:
        for key, content in objects.items():
            stack.s3.put_object(Bucket="episodes", Key=key, Body=content)


def splits(stack):
    return {step.episode: step.split for step in read_steps(stack.folder / paths.RECORDED)}


def answers(stack):
    return {record["id"]: record["text"] for record in read_records(stack.folder / paths.ANSWERS["rft"])}


def statuses(stack, stage):
    return [run.info.status for run in stack.stage_runs(stage)]


def test_the_schedule_takes_episodes_to_a_verdict_past_a_killed_container_and_an_outage(stack, episodes, first):
    upload(stack, *episodes[:-1])
    run = stack.fired_by_schedule()

    training = stack.at_work("sft")
    assert (training.attrs["HostConfig"]["IpcMode"], training.attrs["Config"]["User"]) == ("host", stack.host_user)
    training.kill()
    stack.at_work("rft")
    with stack.without("mlflow"):
        time.sleep(A_MINUTE)

    assert stack.ending(run, "Registered") == f"{NAME} version 1 passed the gate."
    assert stack.aliases() == {"candidate": 1}
    tasks = stack.tasks(run, "register")
    assert set(tasks) == {"pull", "fingerprint", *paths.OUTPUTS, "push"}
    assert (tasks["sft"]["run_count"], tasks["rft"]["run_count"]) == (2, 1)
    assert (statuses(stack, "sft"), statuses(stack, "rft")) == (["KILLED", "FINISHED"], ["FINISHED"])
    curve = stack.mlflow.get_metric_history(stack.stage_runs("rft")[0].info.run_id, "kl")
    assert sorted(point.step for point in curve) == [1, 2]
    assert "Trap SR" in stack.page(run)
    assert f"]({stack.host['MLFLOW_TRACKING_URI']}/#/experiments/" in stack.page(run)
    assert "objects fetched" in stack.log(run)
    assert stack.stage_containers() == []
    eventually(lambda: "prefect.flow-run.Registered" in stack.events(run), seconds=60, pause=2)
    outputs = [*paths.DATASETS, *paths.CHECKPOINTS.values()]
    first.update(splits=splits(stack), answers=answers(stack), hashes={o: digest(stack.folder / o) for o in outputs})


def test_no_password_is_in_a_log_an_image_a_tracked_file_or_mlflow(stack, tmp_path):
    version = stack.mlflow.get_model_version(NAME, "1")
    kept = Path(stack.download(f"runs:/{version.run_id}/", tmp_path))
    experiment = stack.mlflow.get_experiment_by_name(NAME).experiment_id
    unignored = stack.run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z").stdout.split("\0")
    texts = [
        stack.log(stack.watched),
        stack.service("worker").logs().decode(),
        str(stack.docker.images.get(stack.image).attrs) + str(stack.docker.api.history(stack.image)),
        str(version) + str([run.to_dictionary() for run in stack.mlflow.search_runs([experiment])]),
        *(file.read_text() for file in kept.iterdir() if file.is_file()),
        *((stack.folder / name).read_text() for name in unignored if name),
    ]
    secrets = [value for name, value in stack.settings.items() if name.endswith(("_PASSWORD", "_KEY"))]
    assert len(secrets) == 4
    assert not [secret for secret in secrets for text in texts if secret in text]


def test_the_services_listen_on_loopback_and_ask_for_their_passwords(stack):
    ports = [stack.service(name).attrs["HostConfig"]["PortBindings"] or {} for name in stack.SERVICES]
    assert [binding["HostIp"] for each in ports for bindings in each.values() for binding in bindings] == [
        "127.0.0.1"
    ] * 3
    assert httpx.post(f"{stack.host['PREFECT_API_URL']}/flows/filter").status_code == 401
    assert httpx.get(f"{stack.host['AWS_ENDPOINT_URL']}/episodes").status_code == 403


def test_the_next_run_finds_nothing_new_though_s3_is_down_for_a_minute(stack):
    with stack.without("s3"):
        run = stack.trigger()
        stack.wait_for_a_task(run)
        time.sleep(A_MINUTE)
    assert stack.ending(run, "NothingNew") == "Nothing has changed since the last verdict."
    assert {stack.tasks(run, "register")[stage]["state_name"] for stage in paths.OUTPUTS} == {"Cached"}
    assert (len(stack.stage_runs("sft")), len(stack.stage_runs("rft"))) == (2, 1)


def test_without_s3_a_run_fails_by_name(stack):
    stack.configure(**IMPATIENT)
    with stack.without("s3"):
        assert "the DVC remote 'store'" in stack.ending(stack.trigger(), "Failed")
        done = stack.run("dvc", "repro", check=False)
    assert f"S3 at {stack.host['AWS_ENDPOINT_URL']} has not answered" in done.stderr
    assert "Traceback" not in done.stderr


def test_plain_dvc_repro_ingests_a_new_episode_and_moves_no_old_one(stack, episodes, first):
    upload(stack, episodes[-1])
    done = stack.run("dvc", "repro", "ingest")
    assert "Running stage 'ingest'" in done.stdout
    assert len(splits(stack)) == len(first["splits"]) + 1
    assert splits(stack).items() >= first["splits"].items()
    assert f"{len(episodes[-1])} objects fetched" in done.stderr


def test_too_few_new_steps_train_nothing(stack, episodes):
    message = stack.ending(stack.trigger(min_new_steps=100), "NothingNew")
    assert message.startswith(f"New steps since the last verdict: {len(episodes[-1]) - 1}. Training waits for 100")
    assert "perturb" not in stack.tasks(stack.watched, "ingest")


def test_a_cancelled_run_leaves_no_process_and_no_container(stack):
    run = stack.trigger()
    stack.at_work("sft")
    leases = stack.service("prefect").exec_run("grep -rl resource_ids /home/agent/.prefect/concurrency_leases")
    assert leases.exit_code == 0  # on a volume, where a reboot does not lose it
    stack.prefect("POST", f"/flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
    stack.ending(run, "Cancelled")
    eventually(lambda: stack.stage_containers() == [] and stack.worker_commands() <= stack.idle_commands, seconds=90)


def test_without_mlflow_a_run_fails_by_name_and_keeps_its_training(stack):
    stack.configure(**IMPATIENT)
    run = stack.trigger()
    stack.at_work("rft")
    with stack.without("mlflow"):
        assert "MLflow at http://mlflow:5000 has not answered" in stack.ending(run, "Failed")
    assert stack.tasks(run, "rft")["rft"]["state_name"] == "Completed"
    assert "Traceback" not in stack.log(run)
    assert "up to date" in stack.run("dvc", "status", "sft", "rft").stdout


def test_a_crash_between_registering_and_the_alias_adds_no_second_version(stack):
    lost = []

    def intercept(path, forward):
        if path.endswith("/model-versions/create") and not lost:  # it is made, and the reply is lost
            lost.append(forward())
            return None
        if path.endswith("/registered-models/alias"):
            os.killpg(process.pid, signal.SIGKILL)
            return None
        return forward()

    with proxy(stack.host["MLFLOW_TRACKING_URI"], intercept) as address:
        process = stack.start("dvc", "repro", MLFLOW_TRACKING_URI=address)
        output = process.communicate()
    assert process.returncode == -signal.SIGKILL, output
    assert (stack.versions(), stack.aliases()) == ([1, 2], {"candidate": 1})
    assert statuses(stack, "rft") == ["FINISHED", "FINISHED"]  # what the outage held back has arrived
    assert "RUNNING" not in statuses(stack, "sft")  # and the cancelled one is closed


def test_of_two_runs_at_once_one_heals_that_and_the_other_finds_nothing_new(stack):
    stack.configure(promote={"margin": 1})  # neither version has learnt much, so either may trail
    run = stack.trigger(promote=True)
    stack.wait_for_a_task(run)
    second = stack.run(NAME, "run")
    assert stack.ending(run, "Registered") == f"{NAME} version 2 passed the gate. Version 2 is the champion."
    assert "Waiting for another run in this workspace" in second.stderr
    assert second.stdout.startswith("NothingNew")
    assert (stack.versions(), stack.aliases()) == ([1, 2], {"candidate": 2, "champion": 2})
    assert len(stack.stage_runs("rft")) == 2


def test_a_fresh_clone_restores_the_first_version_from_its_lock(stack, first, tmp_path):
    clone = tmp_path / "clone"
    stack.run("git", "clone", ".", clone)
    stack.download(f"runs:/{stack.mlflow.get_model_version(NAME, '1').run_id}/dvc.lock", clone)
    stack.run("dvc", "--cd", clone, "pull")
    assert {output: digest(clone / output) for output in first["hashes"]} == first["hashes"]
    assert digest(stack.folder / paths.CHECKPOINTS["rft"]) != first["hashes"][paths.CHECKPOINTS["rft"]]


@contextmanager
def served(stack):
    port = free_port()
    options = ["--model-uri", f"models:/{NAME}@champion", "--port", str(port), "--env-manager", "local"]
    server = stack.start("mlflow", "models", "serve", *options, output=subprocess.DEVNULL)

    def is_up():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/ping").is_success

    try:
        eventually(is_up)
        yield lambda *rows: httpx.post(
            f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": rows}, timeout=300
        )
    finally:
        os.killpg(server.pid, signal.SIGKILL)


def test_served_answers_follow_the_champion(stack, first):
    stack.configure(promote={"margin": 1, "after": 'echo "$FAITHFUL_AGENT_EVENT $FAITHFUL_AGENT_VERSION" >> ../moves'})
    datasets = tuple(stack.folder / dataset for dataset in paths.DATASETS)
    gated = {1: first["answers"], 2: answers(stack)}
    step = next(s for s in read_steps(datasets[0], split="test") if gated[1].get(s.id) not in (None, gated[2][s.id]))
    row = {
        "screenshot": base64.b64encode(Screenshots(datasets).path(step.screenshot).read_bytes()).decode(),
        "goal": step.goal,
        "history": json.dumps([action.to_json() for action in step.history]),
    }
    stack.run(NAME, "promote")
    for command, champion in [(["promote", "1", "--runner", "docker"], 1), (["rollback"], 2)]:
        stack.run(NAME, *command)
        with served(stack) as ask:
            (answer,) = ask(row).json()["predictions"]
            refusal = ask(row | {"screenshot": base64.b64encode(b"no picture").decode()})
        assert (list(answer), answer["text"]) == (["thought", "action", "text"], gated[champion][step.id])
        assert (refusal.status_code, "not a PNG" in refusal.text) == (400, True)
    assert (stack.folder.parent / "moves").read_text().splitlines() == ["promote 2", "promote 1", "rollback 2"]


def test_check_finds_the_stack_in_order(stack):
    lines = stack.run(NAME, "check", "--runner", "docker").stdout.splitlines()
    assert {line.split()[0] for line in lines} == {"ok"}
    assert all(any(words in line for line in lines) for words in ("s3://episodes/logs", "store", "docker runner"))


@pytest.mark.parametrize(
    ("docker", "remedy"),
    [
        ({"image": "no-such-image"}, "faithful-agent stack build"),
        ({"gpus": ["no-such-gpu"]}, "NVIDIA driver and Container Toolkit"),
        ({"network": "no-such-network"}, "runtime.docker.network"),
    ],
)
def test_a_container_that_cannot_start_names_the_remedy(stack, docker, remedy):
    stack.configure(runtime={"docker": {"image": stack.image} | docker})
    done = stack.run(NAME, "stage", "sft", check=False, FAITHFUL_AGENT_RUNNER="docker")
    assert (done.returncode, remedy in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert stack.stage_containers() == []
