"""Our loss and TRL's on the same tensors."""

from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator
from torch.testing import assert_close
from trl import GRPOConfig, GRPOTrainer

from faithful_agent.core.settings.rft import Rft
from faithful_agent.engine.scoring import Completion
from faithful_agent.method.groups import Rollout
from faithful_agent.method.rft import learn

pytestmark = pytest.mark.slow

LENGTHS = [7, 2, 5, 1, 7, 3]
IN_TRL = {
    "grpo": {"loss_type": "grpo", "beta": 0.1},
    "guae": {"loss_type": "grpo", "beta": 0.1},
    "dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
    "dr_grpo": {"loss_type": "dr_grpo", "max_completion_length": 9},
    "ngrpo": {"loss_type": "dapo", "epsilon": 0.16, "epsilon_high": 0.24},
    "gspo": {"loss_type": "grpo", "importance_sampling_level": "sequence", "epsilon": 3e-4, "epsilon_high": 4e-4},
}


def trl_loss(options, log_probs, old, reference, advantages):
    """Its own `_compute_loss`, on a trainer that has no model and is handed the log-probabilities."""
    trainer = object.__new__(GRPOTrainer)
    args = GRPOConfig(use_cpu=True, bf16=False, use_bias_correction_kl=False, report_to="none", **options)
    vars(trainer).update(vars(args), args=args, accelerator=Accelerator(cpu=True), model=SimpleNamespace(training=True))
    vars(trainer).update(epsilon_low=args.epsilon, epsilon_high=args.epsilon_high or args.epsilon)
    vars(trainer).update(aux_loss_enabled=False, _entropy_bonus_enabled=False, current_gradient_accumulation_steps=1)
    trainer._metrics = {"train": defaultdict(list)}
    trainer._get_per_token_logps_and_entropies = lambda *_, **__: (log_probs, torch.zeros_like(log_probs), None)
    mask = (torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]).long()
    inputs = dict.fromkeys(["prompt_ids", "prompt_mask", "completion_ids", "completion_mask"], mask)
    inputs |= {"old_per_token_logps": old, "ref_per_token_logps": reference, "advantages": advantages}
    loss = trainer._compute_loss(None, inputs | {"num_items_in_batch": mask.sum()})
    return loss, trainer._metrics["train"]["clip_ratio/region_mean"][0]


def our_loss(preset, log_probs, old, reference, advantages):
    def update(completions, shares, temperature):
        each = [shares(at, log_probs[at, :length]) for at, length in enumerate(LENGTHS)]
        return {name: sum(one[name] for one in each) for name in each[0]}

    rollouts = [
        Rollout(Completion(None, (0,) * length), None, None, old[at, :length], reference[at, :length], old[at, :length])
        for at, length in enumerate(LENGTHS)
    ]
    settings = Rft(preset=preset, kl_weight=0.1)
    policy = SimpleNamespace(settings=SimpleNamespace(max_answer_tokens=9))
    measures = learn(SimpleNamespace(update=update, policy=policy), rollouts, advantages.tolist(), settings)
    return measures["loss"], measures["clipped"].item()


@pytest.mark.parametrize("preset", IN_TRL)
@pytest.mark.parametrize("drift", [0.0, 5e-4, 0.3])
def test_the_loss_its_gradient_and_the_clipped_share_equal_trls(preset, drift, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    noise = torch.randn(4, len(LENGTHS), max(LENGTHS), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    log_probs = (-1 - noise[0].abs()).requires_grad_()
    tensors = log_probs, log_probs.detach() + drift * noise[1], log_probs.detach() + 0.3 * noise[2], noise[3, :, 0]
    (ours, clipped), (theirs, clipped_in_trl) = our_loss(preset, *tensors), trl_loss(IN_TRL[preset], *tensors)
    assert_close(ours, theirs)
    if preset != "gspo":  # where TRL counts answers, not tokens
        assert clipped == pytest.approx(clipped_in_trl)
    assert_close(torch.autograd.grad(ours, log_probs), torch.autograd.grad(theirs, log_probs))
