"""Promotion's rules on a real registry, with scripted agents, and at the end with real models."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace

import mlflow
import pytest

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.settings.params import read_yaml, validate_params
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.store.dataset import DATASET, read_steps, write_steps
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.workspace import paths
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.evaluate.comparison import differences, keyed
from faithful_agent.evaluate.results import Results
from faithful_agent.pipeline.tracking.merit import NotPromotedError
from faithful_agent.pipeline.tracking.promotion import Champion
from faithful_agent.serving.packaging import packaged
from faithful_agent.serving.rescore import rescore
from tests.builders import ROOT, make_step
from tests.colours import Colours, small_policy
from tests.pipeline.tracking.versions import add_version, agent, judged, recorded, scorer, store, with_actions
from tests.smoke import NAME, OPEN_GATE
from tests.worlds import finishing

equal = scorer({})


def unasked(refs):
    raise AssertionError(f"{refs} were scored")


def use(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{folder / 'mlflow.db'}")
    return mlflow.MlflowClient(uri, uri)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, empty_mlflow):
    """Versions 1 to 3 passed the gate, and 4 did not."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        shutil.copy(empty_mlflow, folder := tmp_path_factory.mktemp("registry"))
        client = use(folder, monkeypatch)
        store(recorded())
        client.create_registered_model(NAME)
        run = judged()
        for passed in ("true", "true", "true", "false"):
            add_version(client, run, passed=passed)
        client.set_registered_model_alias(NAME, "candidate", "2")
    return folder


@pytest.fixture
def client(workspace, tmp_path, monkeypatch):
    shutil.copytree(workspace, tmp_path, dirs_exist_ok=True)
    return use(tmp_path, monkeypatch)


def champion(log=print, gate=None, ingest=None, absent=0, protocol="strict", **settings):
    sections = {"promote": settings, "register": {"gate": gate or {}}, "ingest": ingest or {}}
    rates = {"goal_shift": 0, "dead_end": 0, "absent": absent}
    sections |= {"perturb": {"rates": rates}, "evaluate": {"protocol": protocol}}
    return Champion(validate_params(sections), log)


def crown(*versions):
    for version in versions:
        champion().promote(version, unasked, force=True)


def holder(client):
    return client.get_model_version_by_alias(NAME, "champion")


def test_the_first_champion_is_the_candidate_and_needs_no_comparison(client):
    assert champion().promote(None, unasked) == "Version 2 is the champion."
    assert holder(client).version == 2


def test_a_version_that_finishes_clearly_fewer_whole_tasks_is_refused(client):
    crown(1)
    with pytest.raises(InputError, match=r"task_sr is 55.0% against 75.0% .*40 tasks"):
        champion().promote(2, scorer({}, {1: finishing(30), 2: finishing(22)}))
    champion().promote(2, scorer({}, {1: finishing(30), 2: finishing(28)}))
    assert holder(client).version == 2


@pytest.mark.parametrize(
    ("ours", "theirs", "worse"),
    [
        (agent(general=2, control=2, occlusion=2), agent(), []),
        (agent(general=3), agent(occlusion=9), ["general_sr"]),
        (agent(occlusion=2, removal=1), agent(), ["trap_sr"]),
        (agent(control=3), agent(), ["control_sr"]),
        (agent(BACK, general=3, control=3), agent(general=3, control=3), ["over_abstention"]),
        (agent(occlusion=10), agent(removal=10), ["trap_sr/occlusion"]),
        (agent(occlusion=2), agent(removal=2), []),  # four points of a family, which may be chance
        (agent(dialog=20), agent(), ["held_out_sr", "held_out_sr/dialog"]),
    ],
)
def test_a_version_may_trail_the_champion_by_the_margin_and_no_more(client, ours, theirs, worse):
    crown(1)
    lines = []
    with pytest.raises(NotPromotedError, match=f"promote.margin .0.02.: {worse[0]} is") if worse else nullcontext():
        champion(lines.append).promote(2, scorer({1: theirs, 2: ours}))
    assert holder(client).version == (1 if worse else 2)
    assert [line.split()[0] for line in lines if line.endswith(": worse")] == worse
    assert sum("95% interval" in line for line in lines) == 8


TYPE, WAIT, DONE = Action("type", text="tea"), Action("wait"), Action("terminate", status="success")


@pytest.mark.parametrize(
    ("actions", "missed", "worse"),
    [
        ([TYPE] * 8, 8, "action_sr/type is 0.0% against 100.0%"),
        ([TYPE] * 30, 8, "action_sr/type is 73.3% against 100.0%"),  # which the gate lets pass
        ([TYPE, WAIT, DONE] * 2, 6, r"action_sr/terminate\(success\)\+type\+wait is 0.0% against 100.0%"),
        ([TYPE, WAIT, WAIT], 1, None),
    ],
)
def test_a_kind_of_action_may_not_be_traded_for_taps(client, actions, missed, worse):
    def misses_taps(step):
        return BACK if step.kind == "general" and int(step.episode[1:]) >= 100 - missed else step.action

    store(with_actions(recorded(), *actions))
    crown(1)
    with pytest.raises(NotPromotedError, match=f"worse than the champion.*{worse}") if worse else nullcontext():
        champion().promote(2, scorer({1: misses_taps, 2: agent(general=missed)}))


def test_a_first_champion_may_not_clearly_trail_an_earlier_version(client):
    weak, unlucky = (add_version(client, judged(agent(general=count))) for count in (17, 3))
    with pytest.raises(NotPromotedError, match=r"trails version 3.*general_sr is 83.0% against 100.0%"):
        champion(gate={"general_drop_from_sft": 1}).promote(weak, unasked)
    champion().promote(unlucky, unasked)
    client.delete_registered_model_alias(NAME, "champion")
    client.set_model_version_tag(NAME, "1", "rolled_back", "true")
    client.set_model_version_tag(NAME, "2", "gate_passed", "false")
    client.set_model_version_tag(NAME, "3", "gate_run", "0" * 32)
    champion(gate={"general_drop_from_sft": 1}).promote(weak, unasked)


@pytest.mark.parametrize("lacking", [["actions"], ["actions", "floors", "intervals", "held_out"]])
def test_figures_of_earlier_releases_are_still_judged(client, lacking):
    weak, good = (add_version(client, judged(agent(general=count), lacking=lacking)) for count in (17, 0))
    with pytest.raises(NotPromotedError, match="trails version 3"):
        champion(gate={"general_drop_from_sft": 1}).promote(weak, unasked)
    champion().promote(good, unasked)
    champion().promote(1, equal)
    assert champion().rollback().startswith(f"Version {good} is the champion again")


def test_an_earlier_releases_version_is_judged_by_action_from_its_stored_answers(client):
    store(with_actions(recorded(), TYPE, TYPE, TYPE, TYPE))
    version = add_version(client, run := judged(agent(general=4), lacking=["actions"]))
    given = keyed(list(read_steps(*paths.TESTED)), scorer({1: agent(general=4)})([f"models:/{NAME}/1"])[0].answers)
    actions = {key: answer.action.to_json() for key, answer in given.items()}
    client.log_dict(run, {"format_version": 1, "actions": {"rft": actions}}, "answers.json")
    with pytest.raises(NotPromotedError, match=r"today's gate: action_sr/type is 0\.0%"):
        champion().promote(version, unasked)


def test_a_floor_that_the_version_trailed_when_it_was_registered_still_counts(client):
    crown(1)
    version = add_version(client, run := judged(agent(general=30)))
    metrics = mlflow.artifacts.load_dict(f"runs:/{run}/metrics.json")
    metrics["rft"]["floors"]["ocr"] = {"general_sr": 0.97}
    client.log_dict(run, metrics, "metrics.json")
    with pytest.raises(NotPromotedError, match=r"today's gate: general_sr/ocr is 70\.0%"):
        champion(gate={"general_drop_from_sft": 1}).promote(version, equal)


def test_the_margin_can_be_widened_and_the_scores_are_recorded(client):
    crown(1)
    champion(margin=0.2).promote(2, scorer({2: agent(general=10, dialog=20)}))
    (record,) = (json.loads(value) for name, value in holder(client).tags.items() if name.startswith("champion/"))
    found = record["scores"]["general_sr"]
    assert (found["version"], found["champion"], found["low"] < -0.1 < found["high"] < 0) == (0.9, 1, True)


def test_controls_that_are_not_gated_decide_nothing(client):
    crown(1)
    champion(gate={"control_ratio": 0}).promote(2, scorer({2: agent(BACK, control=100)}))
    assert holder(client).version == 2


def test_after_the_logs_roll_over_ingest_alone_gives_nothing_to_compare_on(client):
    crown(1)
    write_steps(paths.RECORDED, recorded(name="n"))
    with pytest.raises(NotPromotedError, match=r"too few .* trap_steps is 0 .* control_steps is 0 .*repro perturb"):
        champion().promote(2, unasked)


def test_nor_do_two_episodes_that_were_logged_again_and_again(client):
    crown(1)
    store([replace(step, goal=f"goal {n % 2}", screenshot="s.png") for n, step in enumerate(recorded())])
    with pytest.raises(NotPromotedError, match="general_steps is 2 "):
        champion().promote(2, unasked)


@pytest.mark.parametrize("champions", [[], [1]])
@pytest.mark.parametrize(
    ("weak", "failed"), [({"occlusion": 25}, "trap_sr/occlusion is 50.0% "), ({"removal": 10}, "trap_sr/sft is 90.0% ")]
)
def test_a_version_that_passed_while_the_gate_was_open_does_not_pass_todays(client, champions, weak, failed):
    crown(*champions)
    version, alike = add_version(client, judged(agent(**weak))), scorer(dict.fromkeys([1, 5], agent(**weak)))
    with pytest.raises(NotPromotedError, match=f"does not pass today's gate: .*{failed}"):
        champion().promote(version, alike)
    champion(gate=OPEN_GATE, margin=1).promote(version, alike)
    assert holder(client).version == version


def test_a_first_champion_needs_todays_protocol_and_families(client):
    with pytest.raises(NotPromotedError, match="judged under the strict protocol"):
        champion(protocol="aitw").promote(1, unasked)
    with pytest.raises(NotPromotedError, match="trap_steps/absent is 0 "):
        champion(absent=0.5).promote(1, unasked)


def test_a_collapse_in_few_episodes_is_no_chance():
    steps = [make_step(episode=str(n % 2), index=n, goal=str(n)) for n in range(20)]
    steps += [replace(step, kind="trap", family="dialog", action=BACK, target=None) for step in steps]
    made = {
        name: Predictions(None, {step.id: ParsedAnswer("", "", act(step)) for step in steps}, {}, [])
        for name, act in {"champion": lambda step: step.action, "version": lambda step: steps[0].action}.items()
    }
    found = differences(Results(steps, made, [], ["dialog"], "strict"), Gate(), margin=0.02)
    assert [each.name for each in found if each.is_worse and each.change.high >= 0] == [
        "held_out_sr",
        "held_out_sr/dialog",
    ]


def test_a_first_champion_needs_todays_sizes_and_its_figures(client):
    with pytest.raises(NotPromotedError, match="general_steps is 100 "):
        champion(gate={"general_steps": 101}).promote(1, unasked)
    client.set_model_version_tag(NAME, "1", "gate_run", "0" * 32)
    with pytest.raises(NotPromotedError, match="no longer has the figures"):
        champion().promote(1, unasked)


@pytest.mark.parametrize(
    ("learner", "split", "changes"),
    [("champion", "train", {"screenshot": "stored anew"}), ("version", "validation", {"source": "renamed"})],
)
def test_neither_is_scored_on_steps_that_it_learnt_from(client, learner, split, changes):
    """The learner alone is right on the first 30 episodes, which a larger test share has made test episodes."""
    learnt = add_version(client, judged(learnt=recorded(30, split, **changes)))
    store(recorded(130))
    old, new = (learnt, 1) if learner == "champion" else (1, learnt)
    crown(old)
    lines = []
    champion(lines.append).promote(new, scorer({1: agent(general=30)}))
    assert any(line.startswith("  general_sr is 100.0% against 100.0%") and "; 100 steps" in line for line in lines)
    assert "Left out, since one of the two learnt from them: 120 test steps." in lines


def test_a_champion_without_that_record_is_compared_only_on_the_split_that_it_had(client):
    crown(old := add_version(client, judged(learnt=None, params="ingest: {test_share: 0.1}")))
    for changed in ({"test_share": 0.3}, {"split_by": "app"}):
        with pytest.raises(NotPromotedError, match=r"no record .* back to episode and 0\.1"):
            champion(ingest=changed).promote(1, unasked)
    lines = []
    champion(lines.append).promote(1, equal)
    assert any(line.startswith(f"warning: version {old} has no record") for line in lines)


def test_only_force_passes_the_gate_by_and_it_is_recorded(client):
    champion().promote(1, unasked)
    with pytest.raises(NotPromotedError, match="has not passed the gate"):
        champion().promote(4, unasked)
    champion().promote(4, unasked, force=True)
    tags = holder(client).tags
    (record,) = (json.loads(value) for name, value in tags.items() if name.startswith("champion/"))
    assert (tags["forced"], record["forced"], record["previous"]) == ("true", True, 1)


def test_a_rehearsal_is_told_of_each_refusal_and_touches_nothing_real(client, tmp_path):
    crown(3)
    client.create_registered_model("rehearsal")
    for _ in range(2):
        client.create_model_version("rehearsal", "nowhere", tags={"gate_passed": "false"})
    overlay, lines = read_yaml(ROOT / "profiles/smoke.yaml"), []
    rehearsed = Champion(validate_params({**overlay, "promote": {"after": "touch deployed"}}), lines.append)
    for version in (1, 2):
        rehearsed.promote(version, unasked)
    assert rehearsed.rollback() == "Version 1 is the rehearsal's champion again, in place of version 2."
    assert "This is a rehearsal. A real promotion would be refused: version 2 has not passed the gate." in lines
    assert (holder(client).version, (tmp_path / "deployed").exists()) == (3, False)


def test_rollbacks_walk_back_through_the_champions(client):
    crown(1, 2, 2, 3)
    for version in (2, 1):
        champion().rollback()
        assert holder(client).version == version
    with pytest.raises(InputError, match="version 1 replaced no other"):
        champion().rollback()


def test_rollbacks_do_not_go_in_a_circle(client):
    crown(2, 3, 2)
    champion().rollback()
    with pytest.raises(InputError, match="version 2 was itself rolled back"):
        champion().rollback()


def test_only_a_person_who_gives_its_number_brings_back_what_was_rolled_back(client):
    crown(1, 2)
    champion().rollback()
    with pytest.raises(NotPromotedError, match="was rolled back"):
        champion().promote(2, equal, automatic=True)
    for force in (False, True):
        with pytest.raises(InputError, match="only `faithful-agent promote 2` brings it back"):
            champion().promote(None, equal, force)
    champion().promote(2, equal)
    assert holder(client).version == 2


def test_a_champion_that_changed_during_the_comparison_stays(client):
    def meanwhile(refs):
        crown(3)
        return equal(refs)

    champion().promote(1, unasked)
    with pytest.raises(TransientError, match="changed during"):
        champion().promote(2, meanwhile)
    assert holder(client).version == 3


def test_the_users_command_is_told_of_each_move_and_its_secrets_stay_hidden(client, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "not for a log")
    lines = []
    after = "echo $FAITHFUL_AGENT_EVENT $FAITHFUL_AGENT_PREVIOUS_VERSION-$FAITHFUL_AGENT_VERSION $DEPLOY_TOKEN"
    for version in (1, 2):
        champion(lines.append, after=after).promote(version, unasked, force=True)
    champion(lines.append, after=after).rollback()
    assert all(line.startswith("The registry is sqlite:") for line in lines[::2])
    assert lines[1::2] == [f"{move} $DEPLOY_TOKEN" for move in ("promote -1", "promote 1-2", "rollback 2-1")]


def test_a_failed_command_leaves_the_alias_moved_and_can_be_run_again(client, tmp_path):
    with pytest.raises(TransientError, match=r"version 1 is the champion, but promote\.after failed with exit code 3"):
        champion(after="exit 3").promote(1, unasked)
    champion(after="touch deployed").promote(1, unasked)
    assert (tmp_path / "deployed").exists()


def test_a_rollbacks_command_is_run_again_as_a_rollback(client, tmp_path):
    crown(1, 2, 3)
    with pytest.raises(TransientError, match="promote 2` runs it again, while another rollback would go further back"):
        champion(after="exit 3").rollback()
    champion(after="echo $FAITHFUL_AGENT_EVENT $FAITHFUL_AGENT_PREVIOUS_VERSION > told").promote(2, unasked)
    assert (tmp_path / "told").read_text() == "rollback 3\n"


def test_what_is_not_there_is_named(client):
    with pytest.raises(InputError, match="has no version 9"):
        champion().promote(9, unasked, force=True)
    with pytest.raises(InputError, match="no champion"):
        champion().rollback()
    crown(1, 2)
    client.delete_model_version(NAME, "1")
    with pytest.raises(InputError, match="has no version 1"):
        champion().rollback()
    assert holder(client).version == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*input example")
def test_real_models_are_scored_afresh_and_the_worse_one_is_refused(client, command, tmp_path):
    """Both have flawless figures on record. One knows the colours, and the other has never been trained."""
    run = judged()
    save_checkpoint(tmp_path / "untrained", small_policy())
    for checkpoint in (tmp_path / "untrained", ROOT / "tests/released/checkpoint-1"):
        with packaged(checkpoint) as model:
            mlflow.pyfunc.save_model(f"{checkpoint.name}.model", **model | {"code_paths": None})
        add_version(client, run, str(tmp_path / f"{checkpoint.name}.model"))
    untrained, taught = 5, 6
    shutil.rmtree("data")
    red, blue = (replace(step, split="test") for step in Colours(paths.RECORDED).steps)
    write_steps(paths.RECORDED, [red, blue])
    write_steps(paths.TRAPS, [replace(red, episode=blue.episode, kind="trap", family="occlusion")])
    write_steps(paths.HELD_OUT, [])
    DATASET.write(paths.HELD_OUT)
    DATASET.write(paths.RECORDED)
    DATASET.write(paths.TRAPS, families=["occlusion"])
    sections = {name: {} for name in validate_params({}).tracked()} | {"register": {"gate": OPEN_GATE}}
    paths.PARAMS.write_text(json.dumps(sections))

    def in_this_process(refs):
        return list(map(Predictions.from_json, rescore(refs, validate_params(sections), paths.TESTED)))

    crown(untrained)
    champion(gate=OPEN_GATE).promote(taught, in_this_process)
    code, _, said = command("promote", untrained)
    assert (code, holder(client).version) == (2, taught)
    assert "version 5 is worse than the champion, version 6" in said
    assert all(f"{name} is 0.0% against 100.0%" in said for name in ("trap_sr", "general_sr", "trap_sr/occlusion"))
