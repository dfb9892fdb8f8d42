"""Tiny random models of today's classes, each on its path, against the stock model."""

import json

import pytest
import torch
from torch.testing import assert_close

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.model import Model
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.checkpoint import CHECKPOINT, save_checkpoint
from faithful_agent.engine.loading import load_policy_agent, trained_policy
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion, micro_batches, score
from faithful_agent.engine.vision import embed_patches_linearly
from tests.equivalence import MODELS, QUESTIONS, check_sampling, check_scoring
from tests.tiny import model_named, question, stock, stock_greedy, tiny_policy

QWEN3_5 = "tiny-random-qwen3.5"


@pytest.mark.parametrize("name", MODELS)
def test_log_probs_gradients_and_answers_equal_the_stock_models(name, capsys):
    policy = tiny_policy(name=model_named(name), max_answer_tokens=8)
    assert policy.architecture.shares_prefixes == MODELS[name] == ("the slower one" not in capsys.readouterr().err)
    with stock(policy):
        expected = [stock_greedy(policy, seen) for seen in QUESTIONS]
    assert [greedy.ids for (greedy,) in sample(policy, policy.prompts(QUESTIONS))] == expected
    check_scoring(policy, 1e-4, checkpointing=True)
    check_sampling(policy, 2e-4)  # as in RFT, with checkpointing on, which must not cost the sampler its cache


@pytest.mark.parametrize("name", [QWEN3_5, "smolvlm2"])
def test_so_they_do_when_tuned_in_full_in_bf16(name):
    policy = tiny_policy(name=model_named(name), tuning="full", precision="bf16", max_answer_tokens=8)
    assert not any("vis" in weight or "connector" in weight for weight in policy.trainable())
    check_scoring(policy, 0.1)
    check_sampling(policy, 0.3)


def test_qwen3_5_encodes_a_screen_once_for_a_group():
    policy, passes = tiny_policy(name=QWEN3_5, max_answer_tokens=3), []
    policy.model.model.visual.register_forward_hook(lambda *_: passes.append(1))
    prompts = policy.prompts([QUESTIONS[0], QUESTIONS[2]])
    groups = zip(prompts, sample(policy, prompts, rollouts=4, seeds=[0, 1]), strict=True)
    score(policy, [Completion(prompt, each.ids) for prompt, group in groups for each in group])
    assert len(passes) == 1


def test_a_plain_micro_batch_is_one_pass_within_the_budget():
    """DeepSpeed needs the same number of passes in each process."""
    policy, shapes = tiny_policy(name=QWEN3_5), []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    given = [Completion(prompt, ids) for prompt in policy.prompts(QUESTIONS) for ids in [(9,), (9, 9), (9,)]]
    parts = list(micro_batches(given, 600))
    with torch.no_grad():
        for part in parts:
            score(policy, [given[at] for at in part])
    assert sorted(at for part in parts for at in part) == list(range(9))
    assert (len(shapes), sum(rows for rows, _ in shapes)) == (len(parts), 6)
    assert 300 < max(shape.numel() for shape in shapes) <= 600


@pytest.mark.parametrize(("name", "stop"), [("glm4v", "<|user|>"), ("gemma4", "<turn|>"), ("llava", "</s>")])
def test_an_answer_ends_as_in_the_models_own_chats(name, stop):
    policy = load_policy_agent(Model(name=model_named(name))).policy
    assert policy.processor.tokenizer.convert_ids_to_tokens(policy.tokens.stops[0]) == stop


@pytest.mark.parametrize(("name", "pixels_per_token"), [("glm4v", 28**2), ("gemma4", 12**2), (QWEN3_5, 32**2)])
def test_a_screen_fills_its_pixel_budget(name, pixels_per_token):
    policy = load_policy_agent(Model(name=model_named(name), max_pixels=150 * pixels_per_token)).policy
    (prompt,) = policy.prompts([question("Go", size=(540, 1200))])
    assert 110 < (prompt.screen.ids == policy.model.config.image_token_id).sum() <= 150


@pytest.mark.parametrize("name", [QWEN3_5, "qwen3_vl_thinking"])
def test_a_think_block_is_closed_unless_a_checkpoint_learnt_it_open(name, tmp_path):
    def ending(policy):
        return policy.tokens.decode(policy.tokens.after_text).partition("assistant\n")[2]

    policy = tiny_policy(name=model_named(name))
    save_checkpoint(tmp_path / "new", policy)
    assert ending(policy) == ending(trained_policy(tmp_path / "new", None)) == "<think>\n\n</think>\n\n"
    manifest = CHECKPOINT.read(tmp_path / "new")
    assert (manifest["format_version"], manifest.pop("think_block")) == (3, "closed")
    CHECKPOINT.path(tmp_path / "new").write_text(json.dumps(manifest | {"format_version": 1}))
    save_checkpoint(tmp_path / "after", trained_policy(tmp_path / "new", None))
    assert ending(trained_policy(tmp_path / "after", None)) == "<think>\n"


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_a_tile_shrinks_to_the_budget_unless_a_checkpoint_learnt_it_whole(tuning, tmp_path):
    def image_tokens(policy):
        (prompt,) = policy.prompts(QUESTIONS[:1])
        return (prompt.screen.ids == policy.model.config.image_token_id).sum()

    policy = tiny_policy(max_pixels=40**2, tuning=tuning, max_answer_tokens=8)  # a token has 16 by 16 pixels
    with stock(policy):
        expected = [stock_greedy(policy, seen) for seen in QUESTIONS]
    assert [greedy.ids for (greedy,) in sample(policy, policy.prompts(QUESTIONS))] == expected
    save_checkpoint(tmp_path / "new", policy)
    assert image_tokens(policy) == image_tokens(trained_policy(tmp_path / "new", None)) == 4

    save_checkpoint(tmp_path / "old", tiny_policy(tuning=tuning))
    manifest = CHECKPOINT.read(tmp_path / "old")
    manifest["model"]["max_pixels"] = 40**2
    CHECKPOINT.path(tmp_path / "old").write_text(json.dumps(manifest | {"format_version": 2}))
    save_checkpoint(tmp_path / "after", trained_policy(tmp_path / "old", None))
    assert image_tokens(trained_policy(tmp_path / "after", None)) == 16


def test_patches_are_embedded_without_a_convolution(monkeypatch):
    layer, patches = torch.nn.Conv3d(3, 8, (2, 4, 4), (2, 4, 4)), torch.randn(5, 3, 2, 4, 4)
    expected = layer(patches)
    embed_patches_linearly(layer)
    monkeypatch.setattr(torch.nn.functional, "conv3d", None)
    assert_close(layer(patches), expected)
    tiny_policy(name=QWEN3_5).prompts(QUESTIONS[:1])


def test_a_checkpoint_on_the_plain_path_answers_as_the_live_policy(tmp_path):
    policy = tiny_policy(name=model_named("gemma4"), max_answer_tokens=6)
    save_checkpoint(tmp_path / "saved", policy)
    assert load_policy_agent(tmp_path / "saved").answer(QUESTIONS) == PolicyAgent(policy).answer(QUESTIONS)


def test_pixels_in_every_pass_are_refused_under_deepspeed():
    policy = tiny_policy(name=model_named("mllama"))
    (prompt,) = policy.prompts(QUESTIONS[:1])
    policy.model = torch.nn.Sequential(policy.model)  # as DeepSpeed's engine wraps it
    with pytest.raises(InputError, match=r"runtime\.deepspeed"):
        score(policy, [Completion(prompt, (9,))])
