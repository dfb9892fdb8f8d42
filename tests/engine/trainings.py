"""Trainings to compare between one process and several. As a script, it runs them under DeepSpeed, in one launch."""

import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForImageTextToText

from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.sft import Sft
from faithful_agent.engine import ranks
from faithful_agent.engine.checkpoint import is_whole, save_checkpoint, settings_of
from faithful_agent.engine.loading import trained_policy
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.tiny import build_tiny
from faithful_agent.method import rft
from tests.builders import ROOT
from tests.colours import Colours, small_policy
from tests.smoke import free_port
from tests.tiny import ARCHITECTURES, watching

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

    watching(policy, signal_the_last_process)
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


def launch(root, processes, variables, cases=()):
    """Runs this script under DeepSpeed's launcher, for the named cases or else for all and their resuming."""
    save_checkpoint(root / "start", Colours(root).undecided())
    launcher = [sys.executable, "-m", "deepspeed.launcher.runner", f"--num_gpus={processes}"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*launcher, f"--master_port={free_port()}", "--no_local_rank", "--module", __name__, root, *cases],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-8000:]
    assert "autocast" not in done.stdout + done.stderr


def stock_weights(checkpoint):
    """As stock transformers or peft loads them, in one vector."""
    if is_whole(checkpoint):
        model = AutoModelForImageTextToText.from_pretrained(checkpoint)
    else:
        model = PeftModel.from_pretrained(build_tiny(settings_of(checkpoint).name)[0], checkpoint, torch_device="cpu")
    return torch.cat([weight.detach().float().flatten() for weight in model.parameters()])


def check_against_one_process(root, folder, case, zero, error):
    theirs = root / f"{case}-{zero}"
    with following(theirs.glob("rollouts-*")) as tipped:
        expected = train(folder, case, root / "start")
    assert len(tipped) <= 1
    if (model := CASES[case][0]) is not None:
        save_checkpoint(folder / "before", small_policy(**model))
    before, after = map(stock_weights, [root / "start" if model is None else folder / "before", folder / "out"])
    assert model is not None or expected[0]["flat_groups"] < 1
    first, *others = (json.loads(file.read_text()) for file in theirs.glob("curve-*.json"))
    assert all(other == first for other in others)
    assert first == [pytest.approx(row, rel=error, abs=2e-5) for row in expected]
    assert (stock_weights(theirs / "out") - after).norm() < 3 * error * (after - before).norm()


if __name__ == "__main__":
    import deepspeed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    deepspeed.init_distributed()
    root, cases = Path(sys.argv[1]), sys.argv[2:]
    for zero in (2, 3):
        own = root / f"config-{ranks.rank()}.json"
        own.write_text(json.dumps({"zero_optimization": {"stage": zero, **SHARDED, **SMALL_BUCKETS}}))
        runtime = {"deepspeed": {"config": str(own)}}
        for case in cases or CASES:
            with recording(root / f"{case}-{zero}/rollouts-{ranks.rank()}"):
                curve = train(root / f"{case}-{zero}", case, root / "start", **runtime)
            (root / f"{case}-{zero}/curve-{ranks.rank()}.json").write_text(json.dumps(curve))
        for case, stop_at in {} if cases else STOPS.items():
            folder = root / f"{case}-{zero}-resumed"
            with suppress(SystemExit):
                train(folder, case, root / "start", stop_at, **runtime)
            assert list(folder.glob("home/*/step-*")), case
            train(folder, case, root / "start", **runtime)
