"""rft: strengthen the SFT policy by reinforcement, with the guided advantage estimator or another preset."""

from pathlib import Path

from faithful_agent.config.rft import Rft
from faithful_agent.engine.course import Course, Venue
from faithful_agent.policy.loading import trained_policy
from faithful_agent.stages.rft.loop import train
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.screenshots import Screenshots


def run(settings: Rft, datasets: tuple[Path, ...], start: Path, out: Path, plot: Path, venue: Venue) -> None:
    steps, validation = list(read_steps(*datasets, split="train")), list(read_steps(*datasets, split="validation"))
    course = Course("rft", settings, validation, Screenshots(datasets), venue)
    train(trained_policy(start, venue.runtime), steps, Screenshots(datasets), settings, course)
    course.deliver(out, plot)
