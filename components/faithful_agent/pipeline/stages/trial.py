"""trial: two SFT updates and an RFT step of the user's model on made-up steps, for `check --train`. It keeps nothing.

Answers are as long as they may get, so that a run needs no more memory than this.
"""

import math
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image, ImageDraw

from faithful_agent.core.actions import BACK, Action
from faithful_agent.core.geometry import Point, Size
from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.steps import Step
from faithful_agent.core.store import screenshots
from faithful_agent.data.tasks.kinds import USUAL_TASKS
from faithful_agent.engine import ranks
from faithful_agent.engine.agent import PolicyAgent, answer_steps
from faithful_agent.engine.loading import new_policy
from faithful_agent.engine.optimiser import Optimiser
from faithful_agent.engine.stopping import TOO_LARGE, if_out_of_memory
from faithful_agent.method import rft
from faithful_agent.method.sft import train_batch
from faithful_agent.pipeline.wiring import Logger

_SCREEN = Size(1080, 2400)


def stage(name: str, params: Params, tracked: Logger) -> None:
    sft, settings, seconds = params.sft, params.rft, dict[str, float]()

    @contextmanager
    def timed(what: str, section: str) -> Iterator[None]:
        start, memory = time.monotonic(), ("micro_batch_tokens", "answer_batch_size", "gradient_checkpointing")
        with if_out_of_memory(f"change one of {', '.join(f'{section}.{key}' for key in memory)}"):
            yield
        seconds[what] = max(ranks.gathered(time.monotonic() - start))
        say(f"{name}: {what} took {seconds[what]:.1f} s")

    with if_out_of_memory(TOO_LARGE):
        policy = new_policy(params.model, sft, params.runtime.model_copy(update={"vision_cache_gb": 0}))
    reference, optimiser = rft.reference_of(policy, settings), Optimiser(policy, sft, 3, params.runtime.deepspeed)
    filler = policy.tokens.encode("x")[0]
    with TemporaryDirectory(prefix="faithful-agent-trial-") as scratch:
        stored = screenshots.Screenshots((Path(scratch),))
        for update in ("a first SFT update", "an SFT update"):  # the first also warms up
            batch = _made_up(update, sft.batch_size, Path(scratch))
            with timed(update, "sft"):
                train_batch(
                    optimiser, batch, {step.id: (filler,) * params.model.max_answer_tokens for step in batch}, stored
                )

        policy.tokens.stops = ()
        optimiser.settings, batch = settings, _made_up("RFT", settings.batch_size, Path(scratch))
        with timed("sampling", "rft"), optimiser.backend.whole():
            groups = rft.sample_groups(policy, batch, stored, settings, 1)
            rollouts = [rollout for group in groups for rollout in group.rollouts]
            if reference:
                rft.score_reference(policy, reference, rollouts, settings)
        with timed("answering", "rft"), optimiser.backend.whole():
            answer_steps(PolicyAgent(policy, settings.answer_batch_size), batch, stored, "answer")
        with timed("an RFT update", "rft"):
            rft.learn(optimiser, rollouts, [1.0] * len(rollouts), settings)
    figures = {
        "update_seconds": seconds["an SFT update"],
        "rft_step_seconds": seconds["sampling"] + seconds["an RFT update"],
        "answer_seconds": seconds["answering"] / len(batch),
        "peak_bytes": max(ranks.gathered(_peak_bytes(policy.device))),
    }
    tracked.log(0, figures)


def _made_up(name: str, count: int, folder: Path) -> list[Step]:
    def screen(number: int) -> str:
        image = Image.new("RGB", _SCREEN, "white")
        for row in range(20):
            ImageDraw.Draw(image).text((60, 200 + 100 * row), f"Row {row} of screen {number}", "black", font_size=40)
        ImageDraw.Draw(image).text((60, 100), name, "black", font_size=40)
        return screenshots.save(folder, screenshots.encode(image))

    screens = [screen(number) for number in range(math.ceil(count / USUAL_TASKS))]
    history = (Action("open", text="Notes"), Action("click", Point(540, 900))) * 4
    return [
        Step("trial", name, at, "train", f"In Notes, open row {at}", screens[at // USUAL_TASKS], _SCREEN, BACK, history)
        for at in range(count)
    ]


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
