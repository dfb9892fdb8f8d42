"""Our packed passes against the stock model on one sequence at a time."""

import pytest
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine import scoring
from faithful_agent.engine.attention import ForestLayout
from faithful_agent.engine.forest import Prompt, Screen, pack
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion, micro_batches, score
from tests.tiny import ARCHITECTURES, QUESTIONS, gradients, question, stock, stock_greedy, stock_log_probs, tiny_policy

ANSWERS = ["I tap it.\ntap 50 50", "I tap it.\ntap 50 60", "I tap it.\ntap 50 50", "I", "I go back. " * 15]


def completions(policy, questions):
    answers = [(*policy.tokens.encode(text), policy.tokens.stops[0]) for text in ANSWERS]
    pairs = zip(questions, policy.prompts(questions), strict=True)
    return [(seen, Completion(prompt, answer)) for seen, prompt in pairs for answer in answers]


both_architectures = pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)


@both_architectures
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-4), ("bf16", 0.1)])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_log_probs_and_gradients_equal_the_stock_models(architecture, precision, error, checkpointing, monkeypatch):
    policy = tiny_policy(precision=precision, **architecture)
    cases = completions(policy, QUESTIONS[:3])
    assert len({len(completion.prompt.screen.ids) for _, completion in cases}) == 2
    with stock(policy):
        expected = torch.cat([stock_log_probs(policy, seen, completion.ids, 0.7) for seen, completion in cases])
    weights = torch.randn_like(expected)
    (weights * expected).mean().backward()
    expected_gradients = gradients(policy)

    if checkpointing:
        Optimiser(policy, Sft(gradient_checkpointing=True), updates=1)
    monkeypatch.setattr(scoring, "_VALUES_AT_A_TIME", 20_000)  # so that the logits go in several parts
    passes, attend = [], ForestLayout.attend
    monkeypatch.setattr(ForestLayout, "attend", lambda *given: passes.append(given[1]) or attend(*given))
    ours = torch.cat(score(policy, [completion for _, completion in cases], 0.7))
    (weights * ours).mean().backward()
    assert passes.count(0) == 1 + checkpointing
    assert_close(ours, expected, atol=3 * error, rtol=0)
    assert expected_gradients.norm() > 0.1
    assert (gradients(policy) - expected_gradients).norm() < error * expected_gradients.norm()


@both_architectures
def test_greedy_sampling_equals_generate(architecture):
    policy = tiny_policy(**architecture)
    with stock(policy):
        # A second stop id, picked so that rows finish at different lengths.
        policy.tokens.stops += (stock_greedy(policy, QUESTIONS[0])[5],)
        expected = [stock_greedy(policy, seen) for seen in QUESTIONS]
    assert len(set(map(len, expected))) > 1
    assert [greedy.ids for (greedy,) in sample(policy, policy.prompts(QUESTIONS))] == expected


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-4), ("bf16", 0.3)])
@both_architectures
def test_sampler_and_trainer_agree(architecture, precision, tolerance):
    policy = tiny_policy(precision=precision, max_answer_tokens=40, **architecture)
    policy.model.generation_config.update(do_sample=True, top_k=1, temperature=0.1)  # none of which may count
    policy.tokens.stops += tuple(range(10, 20))
    prompts = policy.prompts(QUESTIONS)
    groups = sample(policy, prompts, rollouts=6, temperature=0.8, seeds=range(4))
    drawn = [(prompt, each) for prompt, group in zip(prompts, groups, strict=True) for each in group]
    scored = score(policy, [Completion(prompt, each.ids) for prompt, each in drawn], 0.8)
    assert len({len(each.ids) for _, each in drawn}) > 3
    assert_close(
        torch.cat(scored).cpu(), torch.tensor([p for _, each in drawn for p in each.log_probs]), atol=tolerance, rtol=0
    )


def test_rollouts_that_share_a_row_draw_independently():
    policy = tiny_policy(max_answer_tokens=2)
    (group,) = sample(policy, policy.prompts(QUESTIONS[:1]), rollouts=3000, seeds=[0])
    likeliest = max(group, key=lambda each: sum(each.log_probs))
    expected = 3000 * torch.tensor(likeliest.log_probs).sum().exp().item()
    assert sum(each.ids == likeliest.ids for each in group) == pytest.approx(expected, abs=4 * expected**0.5)
    assert expected > 30
    assert not {token for each in group for token in each.ids} & set(policy.tokens.banned)


def test_a_prompts_draws_do_not_depend_on_its_batch():
    policy = tiny_policy()
    prompts = policy.prompts(QUESTIONS)
    together, (alone,) = sample(policy, prompts, 4, seeds=[5, 6, 7, 8]), sample(policy, prompts[1:2], 4, seeds=[6])
    assert [each.ids for each in together[1]] == [each.ids for each in alone]
    assert [each.ids for each in together[0]] != [each.ids for each in together[3]]  # the same task, another seed


def test_attention_grows_with_the_rollouts_and_not_with_their_square():
    def pairs(rollouts):
        screen = Screen(torch.zeros(2500, dtype=torch.long), torch.arange(2500)[None], {})
        forest = pack([Prompt(screen, (first,) * 256) for first in range(rollouts)])
        return sum(block.numel() for block in ForestLayout(forest, torch.device("cpu")).visible)

    assert (pairs(64) - pairs(16)) / 48 < 1.2 * 256 * (2500 + 256)


sequences = st.lists(st.tuples(st.integers(0, 1), st.lists(st.integers(0, 2), min_size=1, max_size=5)), min_size=1)


@given(sequences, st.integers(1, 30))
def test_micro_batches_hold_each_completion_once_within_the_budget(sequences, budget):
    screens = [Screen(torch.tensor([7, 9]), torch.tensor([[0, 1]]), {}) for _ in range(2)]
    given = [Completion(Prompt(screens[at], tuple(text)), (1,)) for at, text in sequences]
    parts = list(micro_batches(given, budget))
    assert sorted(at for part in parts for at in part) == list(range(len(given)))
    for part in parts:
        inputs = [given[at].inputs for at in part]
        assert len(pack(inputs).ids) <= budget or len(set(inputs)) == 1
    assert len(parts) == 1 or len(pack([each.inputs for each in given]).ids) > budget


@given(sequences)
def test_a_forest_holds_each_distinct_prefix_once_and_shows_each_sequence_only_itself(sequences):
    screens = [Screen(torch.tensor([7 + at, 9]), torch.tensor([[0, 4]]), {}) for at in range(2)]
    forest = pack([Prompt(screens[at], tuple(text)) for at, text in sequences])
    prefixes = {(at, *text[:length]) for at, text in sequences for length in range(1, len(text) + 1)}
    assert len(forest.ids) == len(prefixes) + 2 * len(forest.screens)
    for (at, text), path in zip(sequences, forest.paths, strict=True):
        seen = [node for node in range(path[-1] + 1) if path[-1] < forest.ends[node]]
        assert forest.ids[seen].tolist() == [7 + at, 9, *text]
        assert forest.positions[0, seen].tolist() == [0, 4, *range(5, 5 + len(text))]


@pytest.fixture
def smolvlm():
    """Asks the hub's own client, so that no fault of ours can pass for a model that is out of reach."""
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    try:
        hf_hub_download(name, "config.json")
    except LocalEntryNotFoundError as error:
        pytest.skip(f"{name} is not to be had on this network: {error.__cause__!r:.100}")
    return name


@pytest.mark.slow
def test_the_real_smolvlm_agrees_too(smolvlm):
    policy = tiny_policy(name=smolvlm, max_pixels=512**2, max_answer_tokens=6)
    questions = [question("Open Clock", size=(360, 640)), question("What colour is it?", size=(360, 640))]
    prompts = policy.prompts(questions)
    ours = [greedy for (greedy,) in sample(policy, prompts)]
    with stock(policy), torch.no_grad():
        assert [greedy.ids for greedy in ours] == [stock_greedy(policy, seen) for seen in questions]
        expected = stock_log_probs(policy, questions[1], ours[1].ids)
    scored = score(policy, [Completion(prompt, greedy.ids) for prompt, greedy in zip(prompts, ours, strict=True)])
    assert_close(scored[1], expected, atol=2e-3, rtol=0)
    assert policy.processor.tokenizer.convert_ids_to_tokens(policy.tokens.stops[0]) == "<end_of_utterance>"
