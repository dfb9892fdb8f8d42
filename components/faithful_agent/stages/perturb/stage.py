"""perturb: make trap steps, and controls that look like them, from the recorded steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from faithful_agent.config.perturb import Perturb
from faithful_agent.domain.chance import draw
from faithful_agent.domain.steps import Step
from faithful_agent.progress import say, track
from faithful_agent.report.contact_sheet import contact_sheet
from faithful_agent.stages.perturb.edits import EDIT_FAMILIES, Editor
from faithful_agent.stages.perturb.fairness import UnfairError
from faithful_agent.stages.perturb.goal_shift import GoalShifter
from faithful_agent.store.atomic import new_folder, write_bytes
from faithful_agent.store.dataset import DATASET, read_steps, write_steps
from faithful_agent.store.screenshots import Screenshots, encode


def run(settings: Perturb, recorded: Path, out: Path, sheet: Path) -> dict[str, int]:
    steps = list(read_steps(recorded))
    skipped: Counter[str] = Counter()
    with new_folder(out) as dataset:
        made = list(_perturb(steps, settings, Screenshots((recorded,)), dataset, skipped))
        counts = dict(sorted(Counter(f"{step.split}/{step.family}/{step.kind}" for step in made).items()))
        write_steps(dataset, made)
        families = [family for family, rate in settings.rates if rate > 0]
        DATASET.write(dataset, families=families, counts=counts, skipped=dict(sorted(skipped.items())))
    write_bytes(sheet, encode(contact_sheet(steps, made, Screenshots((recorded, out)))))
    kinds = Counter(step.kind for step in made)
    say(f"perturb: {kinds['trap']} traps and {kinds['control']} controls, {skipped.total()} skipped; see {sheet}")
    return counts | {f"skipped/{reason}": count for reason, count in skipped.items()}


def _perturb(
    steps: list[Step], settings: Perturb, screenshots: Screenshots, dataset: Path, skipped: Counter[str]
) -> Iterator[Step]:
    shifter = GoalShifter(steps, settings.seed)
    by_screen: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in steps:
        by_screen[step.split, step.screenshot].append(step)
    for (split, screenshot), sharing in track(by_screen.items(), "perturb"):
        image = cache(partial(screenshots.image, screenshot))
        has_controls = settings.train_controls or split == "test"
        editing = settings if has_controls else settings.model_copy(update={"control_rate": 0})
        for family in EDIT_FAMILIES:
            yield from Editor(family, image, editing, dataset, skipped).make([s for s in sharing if s.target])
        for step in sharing:
            if draw(settings.seed, "goal_shift", step.id) < settings.rates.goal_shift:
                try:
                    yield shifter.shift(step, image)
                except UnfairError as reason:
                    skipped[f"goal_shift/{reason}"] += 1
