"""Our passes against the stock model on one sequence at a time, for any model, precision and device."""

import torch
from torch.testing import assert_close

from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion, score
from tests.tiny import gradients, question, stock, stock_log_probs

# Whether each takes the forest.
MODELS = {
    "tiny-random-qwen3.5": False,
    "qwen3_vl_moe": True,
    "gemma4": False,
    "glm4v": True,
    "smolvlm2": True,
    "smolvlm2_with_a_window": False,
    "llava": False,
    "mllama": False,
}
QUESTIONS = [question("Open Clock"), question("Open Mail", "blue", (100, 100)), question("Open Calendar and add one")]
ANSWERS = ["I tap it.\ntap 50 50", "I tap it.\ntap 5", "I tap it.\ntap 50 50"]


def check_scoring(policy, error, checkpointing=False):
    answers = [(*policy.tokens.encode(text), policy.tokens.stops[0]) for text in ANSWERS]
    pairs = zip(QUESTIONS, policy.prompts(QUESTIONS), strict=True)
    cases = [(seen, Completion(prompt, answer)) for at, (seen, prompt) in enumerate(pairs) for answer in answers[at:]]
    with stock(policy):
        expected = torch.cat([stock_log_probs(policy, seen, completion.ids, 0.7) for seen, completion in cases])
    weights = torch.randn_like(expected)
    (weights * expected).mean().backward()
    expected_gradients = gradients(policy).float()

    Optimiser(policy, Sft(gradient_checkpointing=checkpointing), updates=1)
    ours = torch.cat(score(policy, [completion for _, completion in cases], 0.7))
    (weights * ours).mean().backward()
    assert_close(ours, expected, atol=5 * error, rtol=0)
    assert expected_gradients.norm() > 0.01
    assert (gradients(policy) - expected_gradients).norm() < error * expected_gradients.norm()


def check_sampling(policy, tolerance):
    policy.model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=2.0)  # none of which may count
    policy.tokens.stops += tuple(range(20, 260, 6))  # so that rows finish at different lengths
    prompts = policy.prompts(QUESTIONS)
    groups = sample(policy, prompts, rollouts=3, temperature=0.8, seeds=range(3))
    drawn = [(prompt, each) for prompt, group in zip(prompts, groups, strict=True) for each in group]
    with torch.no_grad():
        scored = score(policy, [Completion(prompt, each.ids) for prompt, each in drawn], 0.8)
    assert len({len(each.ids) for _, each in drawn}) > 1
    sampled = torch.tensor([value for _, each in drawn for value in each.log_probs])
    assert_close(torch.cat(scored).cpu(), sampled, atol=tolerance, rtol=0)
