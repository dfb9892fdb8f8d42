"""sft: teach the answer format and abstention."""

from pathlib import Path

from faithful_agent.config.model import Model
from faithful_agent.config.sft import Sft
from faithful_agent.domain.errors import InputError
from faithful_agent.engine.course import Course, Venue
from faithful_agent.policy.loading import new_policy
from faithful_agent.stages.sft.loop import train
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.records import read_records
from faithful_agent.store.screenshots import Screenshots


def run(
    model: Model, settings: Sft, datasets: tuple[Path, ...], thoughts_file: Path, out: Path, plot: Path, venue: Venue
) -> None:
    thoughts = {record["id"]: record["thought"] for record in read_records(thoughts_file)}
    steps = [step for step in read_steps(*datasets, split="train") if step.id in thoughts]
    if not steps:
        raise InputError("there is no training step; add episodes to the train split")
    validation, screenshots = list(read_steps(*datasets, split="validation")), Screenshots(datasets)
    course = Course("sft", settings, validation, screenshots, venue)
    train(new_policy(model, settings, venue.runtime), steps, thoughts, screenshots, settings, course)
    course.deliver(out, plot)
