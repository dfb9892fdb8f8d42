"""Both loops on the tiny model, which has to learn."""

from dataclasses import replace
from statistics import fmean

import pytest
import torch

from faithful_agent import guae
from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.agent import Question
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.store.files import read_records
from faithful_agent.engine.checkpoint import save_checkpoint
from faithful_agent.engine.loading import load_policy_agent, trained_policy
from faithful_agent.method import rft
from faithful_agent.method.sft import batches
from tests.builders import make_step
from tests.colours import Colours, small_policy
from tests.tiny import gradients, stock, stock_log_probs


@pytest.fixture
def task(tmp_path):
    return Colours(tmp_path)


@pytest.fixture(scope="module")
def undecided(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undecided")
    save_checkpoint(folder / "checkpoint", Colours(folder).undecided())
    return lambda: trained_policy(folder / "checkpoint", None)


@pytest.mark.parametrize(("tuning", "precision", "rate"), [("lora", "fp32", 0.02), ("full", "bf16", 0.003)])
def test_sft_learns_from_the_pixels_and_leaves_the_vision_tower_alone(task, tuning, precision, rate):
    task.teach(small_policy(tuning=tuning, precision=precision), learning_rate=rate)
    agent = load_policy_agent(task.folder / "out")
    assert task.actions(agent) == [BACK, HOME]
    towers = (policy.model.model.vision_model for policy in (agent.policy, small_policy(precision=precision)))
    assert all(map(torch.equal, *(tower.parameters() for tower in towers)))


@pytest.mark.parametrize("micro_batch_tokens", [1, 4096])
def test_the_sft_loss_is_the_stock_models_on_the_answer_alone(task, micro_batch_tokens):
    policy = small_policy()
    with stock(policy):
        scored = [
            stock_log_probs(policy, Question.of(s, task.stored), policy.answer_ids(s.thought, s.action, s.size))
            for s in task.steps
        ]
    loss = -torch.cat(scored).mean()
    loss.backward()
    norm = gradients(policy).norm().item()
    (first,) = task.teach(policy, epochs=1, micro_batch_tokens=micro_batch_tokens)
    assert (first["loss"], first["grad_norm"]) == pytest.approx((loss.item(), norm), rel=1e-4)


@pytest.mark.parametrize("preset", ["guae", "grpo", "dapo", "gspo", "reinforce_pp"])
@pytest.mark.slow
def test_rft_alone_raises_the_reward(task, undecided, preset):
    policy, reuse = undecided(), 1 if preset == "guae" else 2
    settings = Rft(preset=preset, steps=40, batch_size=2, rollouts=16, learning_rate=0.002, updates_per_rollout=reuse)
    curve = task.train(policy, settings)
    rewards = [metrics["reward"] for metrics in curve]
    assert fmean(rewards[:2]) < 0.65 < 0.8 < fmean(rewards[-5:])
    assert task.actions(policy) == [BACK, HOME]
    assert (curve[-1]["kl"] > 0.01) == (preset not in ("dapo", "gspo"))
    assert max(metrics["sampler_gap"] for metrics in curve) < 1e-3


@pytest.mark.parametrize("preset", ["guae", "reinforce_pp"])
def test_kl_starts_at_zero_and_then_pulls_and_no_split_changes_the_gradient(task, undecided, preset):
    def curve(**changes):
        return task.train(undecided(), Rft(preset=preset, steps=2, learning_rate=0.002, **{"kl_weight": 2} | changes))

    whole, split, free = curve(), curve(micro_batch_tokens=1, answer_batch_size=1), curve(kl_weight=0)
    assert whole[0]["kl"] == pytest.approx(0, abs=1e-7)
    assert [row["grad_norm"] for row in split] == pytest.approx([row["grad_norm"] for row in whole], rel=1e-3)
    assert free[0]["grad_norm"] == pytest.approx(whole[0]["grad_norm"], rel=1e-3)
    assert free[1]["grad_norm"] != pytest.approx(whole[1]["grad_norm"], rel=1e-2)


def test_full_tuning_keeps_a_frozen_reference(task):
    first, second = task.train(small_policy(tuning="full"), Rft(steps=2, learning_rate=0.002))
    assert first["kl"] == pytest.approx(0, abs=1e-7)
    assert second["kl"] > 1e-3


def test_dapo_replaces_flat_groups_by_new_prompts_a_bounded_number_of_times(task, undecided, monkeypatch):
    steps, sample_groups = [replace(step, index=at) for at in range(40) for step in task.steps], rft.sample_groups

    def first_step(policy, resamples):
        asked = []

        def watched(policy, batch, *others, **named):
            asked.extend(step.id for step in batch)
            return sample_groups(policy, batch, *others, **named)

        monkeypatch.setattr(rft, "sample_groups", watched)
        settings = Rft(preset="dapo", steps=1, batch_size=16, rollouts=2, resamples=resamples, uniform_share=0.25)
        (row,) = task.train(policy, settings, steps)
        assert (len(set(asked)), row["family_groups/general"]) == (len(asked), 16)
        return row["flat_groups"] * 16, len(asked)

    assert first_step(undecided(), 0)[0] > 4 > 2 > first_step(undecided(), 8)[0]
    assert first_step(small_policy(), 2) == (16, 48)  # it never says anything that parses


def test_rollouts_are_kept_for_reading_and_rewards_are_told_by_family(task, undecided):
    red, blue = task.steps
    steps = [red, replace(blue, kind="trap", family="absent"), replace(blue, kind="control", family="occlusion")]
    curve = task.train(undecided(), Rft(steps=2, batch_size=4, rollouts=8, recovery_share=0.25), steps)
    for row in curve:
        by_family = [row[f"family_reward/{name}"] for name in ("general", "absent", "control", "recovery")]
        assert fmean(by_family) == pytest.approx(row["reward"])
    groups = read_records(task.folder / "rollouts.jsonl")
    assert {group["iteration"] for group in groups} == {1, 2}
    for group in groups:
        each = [rollout for rollout in group["rollouts"] for _ in range(rollout["count"])]
        rewards, advantages = (torch.tensor([[one[name] for one in each]]) for name in ("reward", "advantage"))
        torch.testing.assert_close(guae(rewards), advantages)
        assert [one["right"] for one in each] == [one["action"] == group["right_action"] for one in each]
        assert (len(each), each[0]["thought"] in ("red", "sky")) == (8, True)


@pytest.mark.parametrize("settings", [Sft(batch_size=1, epochs=2), Rft(steps=4, batch_size=1, rollouts=2)])
def test_the_next_batch_is_announced_before_each_update(task, settings, monkeypatch):
    policy, events = small_policy(), []
    prompts = policy.prompts

    def note(kind, questions):
        events.extend((kind, question.screenshot) for question in questions)
        return questions

    monkeypatch.setattr(policy, "look_ahead", lambda questions: note("ahead", questions))
    monkeypatch.setattr(policy, "prompts", lambda questions: prompts(note("asked", questions)))
    task.train(policy, settings, watch=lambda step, _: events.append(("updated", step)))
    ahead, asked = ([screen for kind, screen in events if kind == wanted] for wanted in ("ahead", "asked"))
    assert (ahead, len(asked)) == (asked[1:], 4)
    assert [kind for kind, _ in events if kind != "asked"] == ["ahead", "updated"] * 3 + ["updated"]


def test_a_pass_holds_each_step_once_and_keeps_screens_together():
    steps = [make_step(index=at, screenshot=f"{at % 3}.png") for at in range(12)]
    stream = batches(steps, Sft(batch_size=4, tasks_per_screen=4))
    one_pass = [next(stream) for _ in range(3)]
    assert sorted(step.index for batch in one_pass for step in batch) == list(range(12))
    assert [len({step.screenshot for step in batch}) for batch in one_pass] == [1, 1, 1]
