import json
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from faithful_agent import guae
from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.settings.rft import Rft
from faithful_agent.method.advantages import grpo, preset_of
from faithful_agent.method.groups import Group, diagnostics
from faithful_agent.method.loss import k3, surrogate, token_terms
from faithful_agent.method.reward.terms import Reward
from tests.builders import make_step


def test_guae_equals_the_reference(shared):
    cases = [json.loads(line) for line in (shared / "reference/guae.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        advantages = guae(torch.tensor([case["rewards"]], dtype=torch.float64))
        assert advantages[0].tolist() == pytest.approx(case["advantages"], abs=1e-6)


def test_tied_groups_keep_a_signal_under_guae_and_lose_it_under_grpo():
    tied = torch.tensor([[1.0] * 8, [0.0] * 8, [0.5] * 8])
    # With the anchors the deviation is 0.3, and the exponent 1.5 - 0.7 * sigmoid(5 * (0.3 * sqrt(12) - 1)).
    assert_close(guae(tied)[:, 0], torch.tensor([0.1, -0.1, 0]) / 0.3**1.11578, atol=1e-4, rtol=0)
    assert not grpo(tied).any()


@pytest.mark.parametrize("rewards", [[0.5, 0.5], [[0.5, 1.5]], [[0.5, float("nan")]]])
def test_guae_refuses_what_it_cannot_anchor(rewards):
    with pytest.raises(ValueError, match="rewards must"):
        guae(torch.tensor(rewards))


@pytest.mark.parametrize(
    ("switches", "expected"),
    [
        ({"anchors": False, "tempering": False}, 1.0),
        ({"tempering": False}, 0.25 / 0.15625**0.5),
        ({"anchors": False}, 0.25 / 0.25**1.26303),  # the exponent is 1.5 - 0.7 * sigmoid(5 * (0.25 * sqrt(12) - 1))
    ],
)
def test_guaes_two_ideas_switch_off_separately(switches, expected):
    advantages = preset_of(Rft(guae=switches)).advantages(torch.tensor([[0.25, 0.75]]))
    assert advantages[0].tolist() == pytest.approx([-expected, expected], rel=1e-4)


def test_reinforce_pp_whitens_over_the_whole_batch():
    advantages = preset_of(Rft(preset="reinforce_pp")).advantages(torch.tensor([[1.0, 1.0], [0.0, 0.0]]))
    assert_close(advantages, torch.tensor([[1, 1], [-1, -1]]) * 0.75**0.5)


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("sign", [[-1, -1], [-1, 1], [1, 1]]),
        ("dr_grpo", [[0, 0], [-0.5, 0.5], [0, 0]]),
        ("ngrpo", [[-(3**-0.5)] * 2, [-2 * 3**-0.5, 3**-0.5], [0, 0]]),  # with the added 1, the deviation is 3^-0.5
    ],
)
def test_the_rivals_on_a_wrong_a_mixed_and_a_right_group(preset, expected):
    advantages = preset_of(Rft(preset=preset)).advantages(torch.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]]))
    assert_close(advantages, torch.tensor(expected, dtype=torch.float32))


def test_the_logged_entropy_averages_to_the_policys():
    policy = torch.tensor([0.7, 0.2, 0.1])
    logged = token_terms(preset_of(Rft()), 0, policy.log(), policy.log(), None, 1.0)["entropy"]
    assert_close((policy * logged).sum(), torch.distributions.Categorical(policy).entropy())


def test_the_ratio_is_clipped_only_where_it_would_help():
    clipped_surrogate = partial(surrogate, preset_of(Rft()))
    log_ratios, old = torch.tensor([0.5, 1.0, 2.0]).log(), torch.zeros(3)
    assert_close(clipped_surrogate(log_ratios, old, 1.0), torch.tensor([0.5, 1.0, 1.2]))
    assert_close(clipped_surrogate(log_ratios, old, -1.0), torch.tensor([-0.8, -1.0, -2.0]))


def test_k3_averages_to_the_kl_from_policy_to_reference():
    policy, reference = torch.tensor([0.7, 0.2, 0.1]), torch.tensor([0.2, 0.3, 0.5])
    assert_close((policy * k3(policy.log(), reference.log())).sum(), (policy * (policy / reference).log()).sum())


def test_diagnostics_count_collapsed_groups_and_an_action_that_is_never_given():
    totals = [[1.0, 1.0], [0.0, 0.0], [0.0, 0.0], [1.0, 0.0]]
    rewards = [
        [Reward(total, {"match": total, "consistency": total}, total > 0.5) for total in group] for group in totals
    ]
    gives_up = ParsedAnswer("", "", Action("terminate", status="failure"))
    cut = ParsedAnswer("", "", None, cut_off=True)
    groups = [Group(make_step(action=BACK), [gives_up, gives_up], group, []) for group in rewards[:3]]
    groups.append(Group(make_step(action=gives_up.action), [gives_up, cut], rewards[3], []))
    found = diagnostics(groups, grpo(torch.tensor(totals)))
    expected = {"near_zero_advantages": 0.75, "flat_groups": 0.75, "all_right_groups": 0.25, "all_wrong_groups": 0.5}
    expected |= {"cut_off": 1 / 8, "actions_given/terminate_failure": 7 / 8, "actions_given/unreadable": 1 / 8}
    expected |= {"actions_given/back": 0, "actions_wanted/back": 0.75}
    assert expected.items() <= found.items()
    assert sum(share for name, share in found.items() if "histogram" in name) == 1
