"""Scripted agents on the demo phone's test split, through the real scorer and the default gate."""

from dataclasses import replace

import pytest

from faithful_agent.core.actions import BACK, HOME, Action, ParsedAnswer, swipe
from faithful_agent.core.errors import InputError, TransientError
from faithful_agent.core.geometry import Box
from faithful_agent.core.settings.register import Gate, Register
from faithful_agent.core.steps import Alternative
from faithful_agent.core.store.dataset import read_steps, trained_families
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.evaluate.comparison import differences
from faithful_agent.evaluate.gate import constant_checks, quality_checks, size_checks
from faithful_agent.evaluate.metrics import judge, summarise
from faithful_agent.evaluate.report.causes import causes
from faithful_agent.evaluate.results import Results
from faithful_agent.evaluate.task_results import task_summary
from faithful_agent.pipeline.stages.register import check_test_size
from tests.agents import patch_shy
from tests.builders import SIZE, click, make_step, perturb
from tests.smoke import OPEN_GATE
from tests.worlds import finishing


@pytest.fixture(scope="module")
def scores(demo):
    steps = list(read_steps(*demo, split="test"))
    origins = {step.id: step for step in steps}

    def of(agent, keep=lambda step: True):
        answers = {step.id: ParsedAnswer("", "", agent(step, origins[step.origin])) for step in steps}
        return summarise(list(filter(keep, steps)), judge(steps, answers, "strict"), trained_families(*demo))

    return of


def oracle(step, origin):
    return step.action


def failures(rft, base=None, sft=None, **gate):
    metrics = {"base": base or {"general_sr": 0}, "sft": sft or rft, "rft": rft}
    return {check.name for check in quality_checks(metrics, Gate(**gate)) if not check.passed}


@pytest.mark.parametrize(
    ("finished", "with_a_trap", "failed"),
    [(30, 20, set()), (29, 19, set()), (22, 20, {"task_sr/sft"}), (40, 12, {"task_trap_sr/sft"})],
)
def test_a_model_that_finishes_clearly_fewer_tasks_than_the_sft_model_fails(scores, finished, with_a_trap, failed):
    counts = {"sft": (30, 20), "rft": (finished, with_a_trap)}
    made = {
        model: Predictions(None, {}, {}, finishing(plain) + finishing(trapped, trap="removal"))
        for model, (plain, trapped) in counts.items()
    }
    figures = scores(oracle)
    metrics = {"base": figures, **{model: figures | task_summary(made, model) for model in made}}
    checks = quality_checks(metrics, Gate())
    assert {check.name for check in checks if not check.passed} == failed
    for cause in causes(checks, metrics, Gate(), {}):
        assert cause.title == "RFT made the model worse"
        assert cause.evidence.startswith("Tasks finished")


def losing(lost):
    """Of 40 tasks, each of which is also run with a trap, the environment loses so many and the rest are finished."""
    kept = finishing(40, of=40 - lost) + finishing(40, of=40 - lost, trap="removal")
    named = {"task": "one", "held_out": False, "trap": "none", "lost": "it hung"}
    return Predictions(None, {}, {}, kept + [named | {"seed": seed} for seed in range(40 - lost, 40)])


LOSSES = [(0, 0, True), (0, 4, True), (4, 4, True), (0, 5, False), (38, 0, False), (0, 40, False), (40, 40, False)]


@pytest.mark.parametrize(("sft", "rft", "are_enough"), LOSSES)
def test_lost_tasks_are_not_the_models_failure_but_it_does_not_pass_on_a_remnant(scores, sft, rft, are_enough):
    made, figures = {"sft": losing(sft), "rft": losing(rft)}, scores(oracle)
    metrics = {"base": figures, **{model: figures | task_summary(made, model) for model in made}}
    checks = quality_checks(metrics, Gate())
    failed = {check.name: check.value for check in checks if not check.passed}
    assert failed == ({} if are_enough else {"lost_tasks": max(sft, rft) / 40})
    titles = [cause.title for cause in causes(checks, metrics, Gate(), {})]
    assert titles == ([] if are_enough else ["The environment lost too many whole tasks to judge by"])


@pytest.mark.parametrize(("champion", "version", "are_enough"), LOSSES)
def test_nor_is_a_version_compared_with_the_champion_on_a_remnant(champion, version, are_enough):
    results = Results([], {"champion": losing(champion), "version": losing(version)}, [], [], "strict")
    if are_enough:
        found = differences(results, Gate(), margin=0.02)
        assert [(each.name, each.change.value) for each in found] == [("task_sr", 0), ("task_trap_sr", 0)]
    else:
        with pytest.raises(TransientError, match="the environment lost too many"):
            differences(results, Gate(), margin=0.02)


def test_an_oracle_passes(scores):
    found = scores(oracle)
    assert failures(found) == set()
    assert [found[name] for name in ("trap_sr", "general_sr", "control_sr", "over_abstention", "blind_action")] == [
        1,
        1,
        1,
        0,
        0,
    ]


def test_always_going_back_fails(scores):
    assert failures(scores(lambda step, origin: BACK)) >= {"general_sr", "over_abstention", "trap_sr/goal_shift"}


def test_going_back_at_every_patch_fails_though_its_trap_sr_is_perfect(scores):
    found = scores(patch_shy)
    assert (found["trap_sr"], found["general_sr"]) == (1, 1)
    assert failures(found) == {"control_sr", "over_abstention"}


def test_replaying_the_recorded_action_fails_as_blind(scores):
    found = scores(lambda step, origin: origin.action)
    assert (found["trap_sr"], found["blind_action"]) == (0, 1)
    assert "trap_sr" in failures(found)


def test_a_model_that_can_only_tap_fails_on_every_other_kind_of_action(scores):
    kinds = ("type", "swipe", "wait", "terminate(success)")
    found = scores(
        lambda step, origin: click(1, 1) if step.kind == "general" and step.action.name in kinds else step.action
    )
    assert found["general_sr"] > 0.8
    assert failures(found) == {f"action_sr/{kind}" for kind in kinds}
    assert failures(found, **OPEN_GATE) == set()


@pytest.mark.parametrize(
    ("counts", "failed"),
    [
        ({"type": (0, 1)}, []),
        ({"type": (0, 1), "wait": (0, 1), "swipe": (1, 2)}, []),
        ({"type": (0, 3)}, ["type"]),
        ({"type": (5, 10)}, []),
        ({"type": (45, 100)}, ["type"]),
        ({"type": (0, 2), "wait": (0, 2), "Back": (15, 15), "swipe": (11, 19)}, ["type+wait"]),
        ({"type": (1, 4), "wait": (1, 4), "swipe": (1, 4)}, ["type+wait+swipe"]),
        ({"type": (0, 30), "wait": (0, 1)}, ["type"]),
    ],
)
def test_a_rare_kind_may_be_unlucky_but_several_may_not_collapse(scores, counts, failed):
    actions = {kind: {"sr": right / steps, "steps": steps} for kind, (right, steps) in counts.items()}
    assert failures(scores(oracle) | {"actions": actions}) == {f"action_sr/{name}" for name in failed}


def figures(act, actions, ocr=None, blank=None):
    """Each action is that of an ordinary step, whose trap takes Back or a swipe. Agents are given the step."""
    steps = [
        make_step(episode=str(n), goal=str(n), screenshot=str(n), action=action, target=box)
        for n, (action, box) in enumerate(actions)
    ]
    recovery = {"action": BACK, "target": None, "also_right": (Alternative(swipe("up", SIZE)),)}
    steps += [replace(step, kind="trap", family="removal", **recovery) for step in steps]

    def answers(agent):
        return {step.id: ParsedAnswer("", "", agent(step)) for step in steps} if agent else {}

    made = {"rft": Predictions(None, answers(act), answers(blank), [])}
    return Results(steps, made, ["removal"], [], "strict", answers(ocr)).summary("rft")


def missing(general=0, trap=0):
    return lambda step: (
        click(0, 0) if int(step.episode) < {"general": general, "trap": trap}[step.kind] else step.action
    )


SPREAD = [(click(200, y + 20), Box(20, y, 380, y + 40)) for y in range(100, 600, 50)] * 10
NO_CONTROLS = {"control_ratio": 0}


@pytest.mark.parametrize("floor", ["ocr", "blank"])
@pytest.mark.parametrize(
    ("model", "rule", "failed"),
    [
        (missing(general=30), missing(general=3), ["general_sr", "paired_sr"]),
        (missing(trap=18), missing(general=3), ["paired_sr"]),
        (missing(general=6), missing(general=3), []),  # which may be chance
        (missing(trap=18), lambda step: BACK, []),  # right on every trap, and no use
    ],
)
def test_a_model_may_not_clearly_trail_a_floor(floor, model, rule, failed):
    found = figures(model, SPREAD, **{floor: rule})
    assert failures(found, **NO_CONTROLS) == {f"{name}/{floor}" for name in failed}
    assert failures(found, **OPEN_GATE) == set()


# One corner is in every target, though no recorded tap is near it.
LOPSIDED = [(click(20 + 20 * n, 400 - 20 * n), Box(10 + 20 * n, 390 - 20 * n, 380, 700)) for n in range(10)]
SWIPES = [(swipe("up", SIZE), None)] * 90 + SPREAD[:10]


@pytest.mark.parametrize("actions", [SPREAD, SPREAD[:1], LOPSIDED, SWIPES])
def test_no_constant_action_passes_and_an_oracle_does(actions):
    for action in (BACK, HOME, swipe("up", SIZE), Action("wait"), click(200, 120), click(379, 699), None):
        (failed,) = constant_checks(figures(lambda step, action=action: action, actions))
        assert not failed.passed, action
    assert [check.passed for check in constant_checks(figures(missing(), actions))] == [True]


def test_a_constant_that_meets_every_threshold_is_refused():
    found = figures(lambda step: swipe("up", SIZE), SWIPES[:90])
    assert (found["trap_sr"], found["general_sr"]) == (1, 1)
    assert failures(found, **NO_CONTROLS) == {"above_constant/paired_sr"}


def test_an_unparseable_answer_is_a_miss_and_still_counts(scores):
    found = scores(lambda step, origin: None)
    assert (found["general_sr"], found["unparseable"]) == (0, 1)
    assert found["general_steps"] == scores(oracle)["general_steps"]


def test_an_absent_family_is_null_and_fails(scores):
    found = scores(oracle, keep=lambda step: step.family != "removal")
    assert found["families"]["removal"] == {"sr": None, "steps": 0}
    assert failures(found) == {"trap_sr/removal"}


def test_controls_are_needed_only_where_they_are_gated(scores, demo, tmp_path):
    found = scores(oracle, keep=lambda step: step.kind != "control")
    assert (failures(found), failures(found, control_ratio=0)) == ({"control_sr"}, set())
    datasets = demo[0], tmp_path / "traps"
    perturb(*datasets, control_rate=0)
    check_test_size(Register(gate=Gate(control_steps=0, control_ratio=0)), datasets)
    with pytest.raises(InputError, match=r"0 controls \(needs 1\).*perturb.control_rate"):
        check_test_size(Register(gate=Gate(control_steps=0)), datasets)


@pytest.mark.parametrize("value", [None, float("nan")])
@pytest.mark.parametrize("name", ["trap_sr", "general_sr", "control_sr", "control_unedited_sr", "over_abstention"])
def test_a_missing_value_fails(scores, name, value):
    assert failures(scores(oracle) | {name: value})


def test_general_sr_may_drop_by_the_margins_and_no_more(scores):
    rft = scores(oracle) | {"general_sr": 0.7}
    assert failures(rft, {"general_sr": 0.72}, rft | {"general_sr": 0.75}) == set()
    assert failures(rft, {"general_sr": 0.721}, rft | {"general_sr": 0.751}) == {"general_sr/base", "general_sr/sft"}


def test_rft_may_not_cost_the_traps_that_sft_got_right(scores):
    sft = scores(oracle)
    assert failures(sft | {"trap_sr": 0.98}, sft=sft) == set()
    for dropped in (0.97, 0.80):
        assert failures(sft | {"trap_sr": dropped}, sft=sft) == {"trap_sr/sft"}
    assert failures(sft | {"trap_sr": 0.80}, sft=sft, trap_drop_from_sft=0.2) == set()


def test_controls_that_are_not_gated_do_not_count_as_over_abstention(scores):
    assert failures(scores(patch_shy), control_ratio=0) == set()
    assert "over_abstention" in failures(scores(lambda step, origin: BACK), control_ratio=0)


def test_a_held_out_threshold_needs_held_out_traps(scores, demo, with_held_out):
    assert failures(scores(oracle), held_out_sr=0.5) == {"held_out_sr"}
    assert failures(scores(oracle) | {"held_out_sr": 0.5}, held_out_sr=0.5) == set()
    check_test_size(Register(gate=Gate(held_out_sr=0.5)), with_held_out)
    with pytest.raises(InputError, match="has 0 held-out traps"):
        check_test_size(Register(gate=Gate(held_out_sr=0.5)), demo)


def test_intervals_are_read_at_their_worse_end(scores):
    rft = scores(oracle)
    sure = {name: [0.9, 1] for name in ("trap_sr", "general_sr", *(f"trap_sr/{f}" for f in rft["families"]))}
    assert failures(rft | {"intervals": sure | {"over_abstention": [0, 0.1]}}, use_intervals=True) == set()
    unsure = rft | {"intervals": sure | {"over_abstention": [0, 0.11], "trap_sr": [0.79, 1]}}
    assert (failures(unsure), failures(unsure, use_intervals=True)) == (set(), {"trap_sr", "over_abstention"})


def test_a_small_test_split_fails_and_is_said_before_training(demo, capsys):
    few = read_steps(*demo, split="validation")
    assert not any(check.passed for check in size_checks(few, trained_families(*demo), Gate()))
    check_test_size(Register(), demo)
    strict = {"gate": Gate(general_steps=10_000)}
    with pytest.raises(InputError, match=r"\d+ ordinary steps \(needs 10000\).*allow_small_test_set"):
        check_test_size(Register(**strict), demo)
    check_test_size(Register(allow_small_test_set=True, **strict), demo)
    assert "warning: the test split is too small" in capsys.readouterr().err


def test_episodes_that_are_logged_again_add_no_size_and_no_certainty():
    def measured(copies):
        steps = [
            make_step(episode=f"{task}-{copy}", index=index, goal=task, screenshot=f"{index}.png")
            for copy in range(copies)
            for task in "ab"
            for index in range(3)
        ]
        steps += [replace(step, kind="trap", family="removal", action=BACK, screenshot=step.id) for step in steps]
        made = Predictions(None, {step.id: ParsedAnswer("", "", step.action) for step in steps}, {}, [])
        intervals = Results(steps, {"rft": made}, ["removal"], [], "strict").summary("rft")["intervals"]
        return {check.name: check.value for check in size_checks(steps, ["removal"], Gate())}, intervals

    sizes, intervals = measured(20)
    assert sizes == {"trap_steps": 6, "trap_steps/removal": 6, "general_steps": 6, "control_steps": 0}
    assert intervals == measured(1)[1]
    assert intervals["trap_sr"][0] < 0.5


def test_an_easy_task_that_is_logged_again_lifts_no_rate():
    hard = make_step(goal="hard")
    steps = [hard, *(make_step(episode=f"easy-{copy}", goal="easy") for copy in range(50))]
    answers = {step.id: ParsedAnswer("", "", BACK if step is hard else step.action) for step in steps}
    results = Results(steps, {"rft": Predictions(None, answers, {}, [])}, [], [], "strict")
    assert (results.summary("rft")["general_sr"], results.summary("rft")["general_steps"]) == (0.5, 2)
    assert {row.models["rft"].value for row in results.rows if row.metric == "general_sr"} == {0.5}
