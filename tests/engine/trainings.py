"""Trainings to compare between one process and several. As a script, it runs them under DeepSpeed, in one launch."""

import json
import pickle
import signal
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine import ranks
from faithful_agent.engine.loading import trained_policy
from faithful_agent.engine.sampling import sample
from faithful_agent.method import rft
from tests.colours import Colours, small_policy
from tests.tiny import ARCHITECTURES

QWEN = ARCHITECTURES["qwen3-vl"] | {"dialect": "compact"}  # whose prompt is short
SFT = {"epochs": 2, "batch_size": 5, "learning_rate": 0.003}
RFT = {"steps": 3, "batch_size": 3, "rollouts": 4, "learning_rate": 0.001, "kl_weight": 0.5, "recovery_share": 0.3}
# A batch of 5 or 3 gives two processes unequal shares, and a batch of 1 leaves one of them nothing.
CASES = {
    "sft": (QWEN, Sft(**SFT)),
    "sft-split": (QWEN, Sft(**SFT, micro_batch_tokens=1, gradient_checkpointing=True)),
    "sft-idle": ({}, Sft(**SFT | {"batch_size": 1, "epochs": 0.5})),
    "sft-full": (QWEN | {"tuning": "full"}, Sft(**SFT, gradient_checkpointing=True)),
    "sft-bf16": (QWEN | {"precision": "bf16"}, Sft(**SFT, gradient_checkpointing=True)),
    "rft-full": (QWEN | {"tuning": "full"}, Rft(**RFT, micro_batch_tokens=1)),
    "rft-reuse": (None, Rft(**RFT, updates_per_rollout=2, micro_batch_tokens=1, gradient_checkpointing=True)),
    "rft-dapo": (None, Rft(**RFT, preset="dapo")),
    "rft-reinforce": (None, Rft(**RFT, preset="reinforce_pp")),
}
# At which pass after step 1 one process gets a signal: while it samples, between micro-batches, and in a validation.
STOPS = {"rft-full": 3, "sft-split": 1, "sft-bf16": 3}
# By default ZeRO-3 would keep weights as small as ours whole, which it does not with a real model's.
SHARDED = {"stage3_param_persistence_threshold": 0, "stage3_max_reuse_distance": 0, "stage3_prefetch_bucket_size": 9000}
SMALL_BUCKETS = {"reduce_bucket_size": 10_000, "allgather_bucket_size": 10_000}


def train(folder, case, start, stop_at=None, **runtime):
    """`start` is a checkpoint whose answers parse, and so differ in length and reward."""
    model, settings = CASES[case]
    task = Colours(folder)
    steps = [replace(step, index=at) for at in range(3) for step in task.steps]
    steps[-2:] = [replace(step, kind="trap", family="absent") for step in steps[-2:]]  # RFT makes these afresh
    if model is not None:
        steps = [replace(s, goal="Go" + " on" * s.index, thought=s.thought * (1 + s.index)) for s in steps]
    # Only the first process ever finds a screen in the cache.
    cache = Runtime(cache_dir=str(folder / "cache")) if ranks.is_first() else None
    policy = trained_policy(start, cache) if model is None else small_policy(runtime=cache, **model)
    logged, passes = [], count(1)

    def signal_the_last_process(*_):
        if logged and next(passes) == stop_at and ranks.rank() == ranks.count() - 1:
            signal.raise_signal(signal.SIGTERM)

    policy.model.lm_head.register_forward_hook(signal_the_last_process)
    return task.train(policy, settings, steps, steps[:3], "home", lambda *row: logged.append(row), **runtime)


@contextmanager
def recording(file):
    """Writes down this process's rollouts, by their prompt's seed."""
    drawn = {}

    def record(*arguments):
        groups = sample(*arguments)
        drawn.update(zip(arguments[-1], groups, strict=True))
        return groups

    with patch.object(rft, "sample", record):
        yield
    file.write_bytes(pickle.dumps(drawn))


@contextmanager
def following(files):
    """Where a rollout differs from the recorded one, the training takes that. Gives the list of those it took.

    Processes sum in another order, and among a random model's hundreds of likely tokens, that can tip a draw.
    """
    drawn, taken = {seed: group for file in files for seed, group in pickle.loads(file.read_bytes()).items()}, []

    def follow(*arguments):
        groups = sample(*arguments)
        for seed, group in zip(arguments[-1], groups, strict=True):
            for at, theirs in enumerate(drawn[seed]):
                if theirs.ids != group[at].ids:
                    group[at] = theirs
                    taken.append(theirs)
        return groups

    with patch.object(rft, "sample", follow):
        yield taken


if __name__ == "__main__":
    import deepspeed

    deepspeed.init_distributed()
    root = Path(sys.argv[1])
    for zero in (2, 3):
        own = root / f"config-{ranks.rank()}.json"
        own.write_text(json.dumps({"zero_optimization": {"stage": zero, **SHARDED, **SMALL_BUCKETS}}))
        runtime = {"deepspeed": {"config": str(own)}}
        for case in CASES:
            with recording(root / f"{case}-{zero}/rollouts-{ranks.rank()}"):
                curve = train(root / f"{case}-{zero}", case, root / "start", **runtime)
            (root / f"{case}-{zero}/curve-{ranks.rank()}.json").write_text(json.dumps(curve))
        for case, stop_at in STOPS.items():
            folder = root / f"{case}-{zero}-resumed"
            with suppress(SystemExit):
                train(folder, case, root / "start", stop_at, **runtime)
            assert list(folder.glob("home/*/step-*")), case
            train(folder, case, root / "start", **runtime)
