"""Scripted agents get the diagnosis that they deserve."""

import hashlib
from dataclasses import replace

import pytest

from faithful_agent.core.actions import ASK_USER, BACK, HOME, Action, ParsedAnswer
from faithful_agent.core.identity import clusters
from faithful_agent.core.steps import Alternative
from faithful_agent.core.store.files import write_table
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.blank_floor import blank_answers
from faithful_agent.evaluate.constant_floor import constant_hits
from faithful_agent.evaluate.results import Results
from tests.agents import oracle, patch_shy, replayer, results_of
from tests.builders import click, make_step


@pytest.fixture(scope="module")
def results(with_held_out):
    return results_of(with_held_out, oracle=oracle, replayer=replayer, shy=patch_shy, back=lambda step, origin: BACK)


def values(results, model, *metrics):
    return {row.models[model].value for row in results.rows if row.metric.endswith(metrics)}


def test_an_oracle_scores_1_everywhere(results):
    assert {row.by for row in results.rows} == {"all", "family", "held_out", "source", "app", "action"}
    assert values(results, "oracle", "_sr", "_type") == {1}
    assert values(results, "oracle", "abstention", "swipe_wait", "blind_action", "unparseable") == {0}
    assert results.summary("oracle")["held_out_sr"] == 1


def test_replaying_the_original_tap_shows_as_blind_action(results):
    assert values(results, "replayer", "blind_action", "general_sr", "control_sr") == {1}
    assert values(results, "replayer", "trap_sr", "paired_sr") == {0}


def test_going_back_at_every_patch_fails_on_controls(results):
    summary = results.summary("shy")
    assert (summary["trap_sr"], summary["control_sr"], summary["control_unedited_sr"]) == (1, 0, 1)
    assert {name: each["sr"] for name, each in summary["held_out"].items()} == {
        "relabel": 1,
        "dialog": 1,
        "loading": 0,
        "moved": 0,
        "error_page": 1,
    }


def test_always_asking_is_the_constant_floor_of_trap_sr(results, demo):
    summary = results.summary("back")
    asking = results_of(demo, asks=lambda step, origin: ASK_USER).summary("asks")  # right at a dead end too
    assert 0.5 < summary["trap_sr"] < asking["trap_sr"] == summary["floors"]["constant"]["trap_sr"] < 0.8
    assert summary["general_sr"] < summary["floors"]["constant"]["general_sr"] < 0.3


def test_the_constant_floor_counts_an_action_that_is_accepted_and_never_taught():
    step = make_step(action=HOME, also_right=(Alternative(BACK),))
    assert constant_hits([step], "strict") == [("Back", {step.id}), ("Home", {step.id})]


def test_the_constant_floor_does_not_tell_what_was_typed():
    step = make_step(action=Action("type", text="hunter2"))
    assert constant_hits([step], "strict") == [("type one text", {step.id})]


def test_held_out_families_move_no_other_figure(results, demo):
    alone, together = results_of(demo, shy=patch_shy).summary("shy"), results.summary("shy")
    assert {key for key in alone if alone[key] != together[key]} == {
        "held_out",
        "held_out_sr",
        "held_out_steps",
        "intervals",
        "floors",
    }


def test_an_agent_that_ignores_the_image_meets_the_blank_floor_and_one_that_looks_beats_it(results, with_held_out):
    def identity(step, screenshots):
        return hashlib.md5(screenshots.image(step.screenshot).tobytes()).digest(), step.goal, step.history

    stored = Screenshots(with_held_out)
    steps = [step for step in results.steps if step.episode.startswith(("0-test-0-", "0-test-1-"))]
    by_sight = {identity(step, stored): step.action for step in steps}
    by_words = {(step.goal, step.history): step.action for step in reversed(steps)}

    def summary(act):
        def answer(asked, screenshots):
            return {step.id: ParsedAnswer("", "", act(step, screenshots)) for step in asked}

        made = Predictions(None, answer(steps, stored), blank_answers(steps, answer), [])
        return replace(results, steps=steps, predictions={"agent": made}).summary("agent")

    blind = summary(lambda step, _: by_words[step.goal, step.history])
    seeing = summary(lambda step, screenshots: by_sight.get(identity(step, screenshots), HOME))
    for name in ("trap_sr", "general_sr", "control_sr"):
        assert blind[name] == blind["floors"]["blank"][name]
        assert seeing[name] > seeing["floors"]["blank"][name] + 0.5
    assert blind["general_sr"] > 0.9


def test_slices_overlap_and_differences_are_paired():
    steps = [
        make_step(
            episode=str(n), goal=str(n), screenshot=str(n), source="ab"[n % 2], subsplits=("IDD", "app_unseen")[: n % 3]
        )
        for n in range(120)
    ]

    def right_from(first):
        answers = {
            step.id: ParsedAnswer("", "", step.action if n >= first else click(0, 0)) for n, step in enumerate(steps)
        }
        return Predictions(None, answers, {}, [])

    table = Results(steps, {"sft": right_from(60), "rft": right_from(48)}, [], [], "strict").table()
    found = {(row["by"], row["group"], row["model"]): row for row in table if row["metric"] == "general_sr"}
    assert [
        found[key]["steps"]
        for key in [("subsplit", "IDD", "sft"), ("subsplit", "app_unseen", "sft"), ("source", "a", "sft")]
    ] == [80, 40, 60]
    sft, rft, gain = (found["all", "all", model] for model in ("sft", "rft", "rft - sft"))
    assert (sft["value"], rft["value"], gain["value"]) == (0.5, 0.6, 0.1)
    assert rft["low"] < sft["high"]
    assert gain["low"] > 0


def test_the_rows_are_read_back_from_the_breakdown_as_they_were(tmp_path):
    apps = ["=SUM(A1)", "'t Hoekje", '天气, "neu"', "007"]
    steps = [make_step(episode=str(n), goal=str(n), app=apps[n % 4]) for n in range(12)]
    steps += [replace(step, kind="trap", family="removal", action=BACK, target_gone=True) for step in steps[:7]]

    def answers(action):
        return {s.id: ParsedAnswer("", "", action if int(s.episode) % 3 else s.action) for s in steps}

    made = {
        "base": Predictions(None, dict.fromkeys(answers(None), ParsedAnswer("", "", None)), {}, []),
        "rft": Predictions(None, answers(HOME), answers(BACK), []),
    }
    scored = Results(steps, made, ["removal"], [], "strict", answers(click(200, 140)))
    write_table(tmp_path / "breakdown.csv", scored.table())
    read = replace(scored, ocr_answers={}, breakdown=tmp_path / "breakdown.csv")
    assert (read.rows, read.has_ocr_floor) == (scored.rows, True)


def test_the_twenty_apps_with_most_steps_get_a_slice():
    apps = ["rare", None, *(f"app{n}" for n in range(20) for _ in range(2))]
    steps = [make_step(episode=str(n), goal=str(n), app=app) for n, app in enumerate(apps)]
    answers = {step.id: ParsedAnswer("", "", BACK if step.app == "app3" else step.action) for step in steps}
    table = Results(steps, {"sft": Predictions(None, answers, {}, [])}, [], [], "strict").table()
    found = {row["group"]: row["value"] for row in table if (row["by"], row["metric"]) == ("app", "general_sr")}
    assert found == {f"app{n}": float(n != 3) for n in range(20)}


def test_episodes_of_one_step_count_together_if_they_share_their_screenshot():
    shots = {"a": ["x"], "b": ["x"], "c": ["y"], "d": ["x", "z"]}
    steps = [
        make_step(episode=name, goal=name, index=at, screenshot=shot)
        for name in shots
        for at, shot in enumerate(shots[name])
    ]
    assert list(clusters(steps).values()) == ["log/a", "log/a", "log/c", "log/d", "log/d"]
