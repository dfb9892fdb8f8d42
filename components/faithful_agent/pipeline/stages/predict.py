"""predict: one model's answer to every test step."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.model import Model
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.predict import Predict, WholeTasks
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_steps
from faithful_agent.core.store.files import Memo, digest
from faithful_agent.core.store.predictions import NOT_ASKED, Predictions, read_predictions, write_predictions
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.workspace import paths
from faithful_agent.engine import ranks
from faithful_agent.engine.agent import answer_steps
from faithful_agent.engine.checkpoint import weights_of
from faithful_agent.engine.loading import load_policy_agent
from faithful_agent.engine.stopping import TOO_LARGE, if_out_of_memory
from faithful_agent.evaluate.blank_floor import blank_answers
from faithful_agent.evaluate.whole_tasks import drive
from faithful_agent.pipeline.wiring import Logger
from faithful_agent.tools.guard.verdict import guarding

Answers = dict[str, ParsedAnswer]  # by step id

_SAMPLE, _SAMPLED_OF_A_SCREEN = 24, 3  # steps
_SFT_ANSWERS = Memo(paths.SFT_ANSWERED)


def stage(name: str, params: Params, tracked: Logger) -> None:
    """Where RFT delivers the SFT model, that model's answers are copied, if they are to the same questions."""
    which = name.partition("@")[2]
    out = paths.ANSWERS[which]
    if which == "rft" and _SFT_ANSWERS.get(_answered("rft", params.predict)):
        say("The RFT model is the SFT model, so its answers are copied.")
        made = read_predictions(paths.ANSWERS["sft"])
        if ranks.is_first():
            write_predictions(out, made)
        tracked.log(0, {"steps": len(made.answers)})
        return
    with if_out_of_memory(TOO_LARGE):
        model = paths.CHECKPOINTS.get(which) or params.model
        tasks = params.whole_tasks(params.predict.whole_tasks)
        tracked.log(0, run(model, params.predict, tasks, params.runtime, paths.TESTED, out))
    if which == "sft" and ranks.is_first():
        _SFT_ANSWERS.put(_answered("sft", params.predict), True)


def run(
    model: Model | Path,
    settings: Predict,
    tasks: WholeTasks | None,
    runtime: Runtime,
    datasets: tuple[Path, ...],
    out: Path,
) -> dict[str, int]:
    """`model` is a base model's settings or a checkpoint."""
    steps = list(read_steps(*datasets, split="test"))
    agent = load_policy_agent(model, runtime, settings.batch_size)
    title = f"predict@{out.stem}"
    with if_out_of_memory("lower predict.batch_size"):
        ask = partial(answer_steps, agent, screenshots=Screenshots(datasets), title=title)
        answers = ask(steps) if isinstance(model, Path) else _unless_mute(ask, steps)
        is_mute = any(answer.failure for answer in answers.values())
        blank: Answers = {}
        if settings.blank_floor:
            unseeing = partial(answer_steps, agent, title=f"{title}, blank screens")
            blank = answers if is_mute else blank_answers(steps, unseeing)
        mine = drive(agent.answer, tasks, guarding(runtime.cache), ranks.share) if tasks and not is_mute else []
        driven = ranks.joined(mine)
    if ranks.is_first():
        weights = weights_of(model) if isinstance(model, Path) else agent.policy.settings.revision
        write_predictions(out, Predictions(weights, answers, blank, driven))
    return {"steps": len(steps)}


def _unless_mute(ask: Callable[[list[Step]], Answers], steps: list[Step]) -> Answers:
    """A base model that writes no action on a sample is not asked the rest, each of which would run to the limit."""
    by_screen = defaultdict(list)
    for step in sorted(steps, key=lambda step: (draw("sample", step.screenshot), draw("sample", step.id))):
        by_screen[step.screenshot].append(step)
    found = ask([step for sharing in by_screen.values() for step in sharing[:_SAMPLED_OF_A_SCREEN]][:_SAMPLE])
    rest = [step for step in steps if step.id not in found]
    if any(answer.action for answer in found.values()) or not rest:
        found |= ask(rest)
    else:
        say(f"The base model wrote no action on {len(found)} sampled steps, so it is not asked the other {len(rest)}.")
        found |= {step.id: ParsedAnswer("", "", None, failure=NOT_ASKED) for step in rest}
    return {step.id: found[step.id] for step in steps}


def _answered(which: str, settings: Predict) -> list[object]:
    """All that a checkpoint's answers depend on, and the SFT model's answers as they are now."""
    files = [
        paths.FINGERPRINTS / "predict.json",
        *(file for folder in paths.TESTED for file in sorted(folder.iterdir()) if file.is_file()),
        *sorted(paths.PREDICTIONS.glob("sft.*")),
    ]
    hashes = [digest(file) for file in files if file.exists()]
    return [weights_of(paths.CHECKPOINTS[which]), settings.model_dump(), hashes]
