"""What `make test-gpu` runs: bf16 on a card, with no download. TRY_WITHOUT_GPU=1 tries these tests on a CPU."""

import os
import warnings
from statistics import fmean

import pytest
import torch

from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.steps import Step
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion
from faithful_agent.method import rft
from faithful_agent.method.groups import Group
from tests.equivalence import MODELS, check_sampling, check_scoring
from tests.tiny import QUESTIONS, model_named, question, tiny_policy

pytestmark = pytest.mark.skipif(not (torch.cuda.is_available() or os.environ.get("TRY_WITHOUT_GPU")), reason="no GPU")


@pytest.mark.parametrize("name", ["tiny-random", "tiny-random-qwen3-vl", *MODELS])
def test_log_probs_and_gradients_equal_the_stock_models(name):
    if name.startswith("smolvlm2"):
        pytest.importorskip("num2words")
    policy = tiny_policy(name=model_named(name), precision="bf16", max_answer_tokens=8)
    check_scoring(policy, 0.1, checkpointing=True)
    check_sampling(policy, 0.3)


@pytest.mark.parametrize("name", ["tiny-random-qwen3-vl", "tiny-random-qwen3.5"])
def test_sft_teaches_two_answers_and_rft_then_prefers_the_right_one(name):
    policy = tiny_policy(name=name, precision="bf16", max_pixels=64**2, max_answer_tokens=12)
    seen = question("Leave")
    step = Step("card", "0", 0, "train", seen.goal, seen.screenshot, seen.size, BACK)
    (prompt,) = policy.prompts([seen])
    both = [Completion(prompt, policy.answer_ids("Go", action, seen.size)) for action in (BACK, HOME)]
    optimiser = Optimiser(policy, Sft(learning_rate=0.02, gradient_checkpointing=True), updates=50)
    for _ in range(50):
        optimiser.update(both, lambda _, log_probs: {"loss": -log_probs.mean()})

    settings, rates = Rft(rollouts=16, learning_rate=0.001, gradient_checkpointing=True), []
    reference, optimiser = rft.reference_of(policy, settings), Optimiser(policy, settings, updates=10)
    for seed in range(10):
        (rollouts,) = rft.roll_out(policy, [step], [prompt], [seed], settings)
        group = Group(step, [each.answer for each in rollouts], [each.reward for each in rollouts], rollouts)
        rft.score_reference(policy, reference, rollouts, settings)
        rft.learn(optimiser, rollouts, rft.advantages_of([group], settings)[0].tolist(), settings)
        rates.append(group.pass_rate)
    assert 0 < rates[0] < fmean(rates[-3:])
    assert PolicyAgent(policy).answer([seen])[0].action == BACK


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_token_waits_for_the_card_once():
    def waits(tokens):
        policy.settings = policy.settings.model_copy(update={"max_answer_tokens": tokens})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            sample(policy, prompts, rollouts=4, seeds=[0, 1])
            torch.cuda.set_sync_debug_mode("default")
        return sum("called a synchronizing" in str(each.message) for each in caught)

    policy = tiny_policy(name="tiny-random-qwen3-vl", precision="bf16")
    policy.tokens.stops, prompts = (), policy.prompts(QUESTIONS[:2])
    assert waits(13) - waits(3) == 10
