"""The benchmarks still run, on tiny models. What they measure is never asserted."""

import json
import subprocess
import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.builders import ROOT

pytestmark = pytest.mark.slow


def output_of(script, *options):
    done = subprocess.run([sys.executable, ROOT / "benchmarks" / script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_rft_benchmark_ends_with_its_ratios():
    ratios = json.loads(output_of("rft_step.py", "--model", "tiny-random", "--steps", "1", "--json")[-1])
    speedups = {f"speedup_{case}" for case in ("cold", "cached", "without_vision")}
    assert set(ratios) == {*speedups, "answer_tokens_saved", "memory_ratio"}


def test_the_gpu_benchmark_runs_both_sides():
    lines = output_of("gpu_step.py", "--tiny", "--tokens", "4", "--rollouts", "2", "--steps", "1")
    assert [line.split()[0] for line in lines[1:]] == ["shared", "unshared", "speedup"]


def test_the_data_benchmark_runs_every_stage():
    names = [line.split()[0] for line in output_of("data_stages.py", "--steps", "6")[1:]]
    assert names == ["floor", "ingest_on_one_core", "ingest", "perturb", "annotate"]


def test_the_data_benchmark_runs_its_shapes_of_growth():
    assert "like_goals" in "".join(output_of("data_stages.py", "--shapes", "like_goals", "--scale", "0"))


def test_the_guard_benchmark_counts_blind_and_right_taps(tmp_path):
    screen = Image.new("RGB", (240, 320), "white")
    ImageDraw.Draw(screen).text((30, 110), "Timer", "black", ImageFont.load_default(20))
    screen.save(tmp_path / "clock.png")
    tap = {"action": "click", "coordinate": [55, 122]}
    line = {"goal": "Time it", "screenshot": "clock.png", "action": tap, "thought": 'I tap "Timer".'}
    (tmp_path / "steps.jsonl").write_text(json.dumps(line))
    rows = [row.split(",")[0] for row in output_of("guard.py", tmp_path / "steps.jsonl")]
    assert rows == ["right: stopped 0 of 1", "erased: stopped 1 of 1", "under a banner: stopped 1 of 1"]
