"""What keeps a GPU's memory bounded, and the GPU at work."""

import threading
from dataclasses import replace

import pytest

from faithful_agent.engine import agent, decoding
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.sampling import sample
from tests.equivalence import QUESTIONS
from tests.tiny import tiny_policy


@pytest.mark.parametrize("name", ["tiny-random", "tiny-random-qwen3.5"])
def test_a_budget_of_tokens_splits_a_batch_and_changes_no_answer(name, monkeypatch):
    def counting(policy, prompts):
        sizes.append(len(prompts))
        return sample(policy, prompts)

    policy, sizes = tiny_policy(name=name, max_answer_tokens=4), []
    monkeypatch.setattr(agent, "sample", counting)
    at_once = PolicyAgent(policy).answer(QUESTIONS)
    monkeypatch.setattr(agent, "token_budget", lambda policy: 150)
    assert PolicyAgent(policy).answer(QUESTIONS) == at_once
    assert sizes == [3, 1, 1, 1]


def test_the_key_store_is_allocated_once_and_within_what_was_counted(monkeypatch):
    def watched(bank, layer, entries):
        stored = store(bank, layer, entries)
        if layer == 0:
            blocks[stored.data_ptr()] = bank._stored[0, :, 0, :, 0].numel()
        return stored

    policy, blocks, store = tiny_policy(max_answer_tokens=140), {}, decoding._Bank.store
    policy.tokens.stops = ()
    monkeypatch.setattr(decoding._Bank, "store", watched)
    prompts = policy.prompts(QUESTIONS)
    sample(policy, prompts)
    assert len(blocks) == 2  # one for the screen with one task, and one for that with two
    assert sum(blocks.values()) <= PolicyAgent(policy)._tokens(prompts)


def test_a_screen_that_was_looked_ahead_to_is_prepared_once_on_another_thread():
    def image():
        threads.append(threading.current_thread())
        return QUESTIONS[0].image()

    policy, threads, watched = tiny_policy(), [], [replace(QUESTIONS[0], image=image)]
    policy.screens.look_ahead(watched)
    (ahead,), (direct,) = policy.prompts(watched), policy.prompts(QUESTIONS[:1])
    assert [thread is threading.main_thread() for thread in threads] == [False]
    assert ahead.screen.features["listed"].equal(direct.screen.features["listed"])
