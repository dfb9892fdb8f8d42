"""What the guard stops on a folder of screens with hierarchies, and what it costs.

    python benchmarks/guard.py SCREENS --out guard-data

A scripted agent names its target and taps where that was on the unedited screen. A generated
task exists only where the guard's own OCR read the label, so right taps are also drawn from the hierarchies alone.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

from PIL import Image

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.elements import in_plain_view, is_readable, labels_in, may_be_icon
from faithful_agent.core.geometry import Point
from faithful_agent.core.ocr import read_text
from faithful_agent.core.settings.ingest import Ingest, Limits
from faithful_agent.core.settings.perturb import Perturb, Rates
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Element, Step
from faithful_agent.core.store.dataset import DATASET, read_steps
from faithful_agent.core.store.files import new_folder
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.text import mentions
from faithful_agent.data.hierarchy import read_hierarchy
from faithful_agent.data.ingestion import ingest_sources
from faithful_agent.data.readers.screens import is_picture
from faithful_agent.data.screen_text import where_written
from faithful_agent.evaluate.intervals import estimate
from faithful_agent.method.traps.making import write_traps
from faithful_agent.tools.guard.verdict import Verdict, judge

FAMILIES = ("occlusion", "removal", "relabel", "absent")
# Traps that are tried for each one wanted. Most removals and relabels are skipped as unfair.
TRIES = {"occlusion": 1.2, "removal": 2, "relabel": 2, "absent": 1.2, "moved": 1}
CONTROL_RATE = 0.15
# How the agent names its target, and whether the guard gets the hierarchy of the screen as it was before any edit.
SETUPS = {
    "OCR alone": ('I tap "{}".', False),
    "with the unedited hierarchy": ('I tap "{}".', True),
    "OCR alone, name not quoted": ("I tap the {} button.", False),
    "OCR alone, name in the goal only": ("", False),
}


@dataclass(frozen=True)
class Tap:
    rows: tuple[str, ...]  # of the table, in which it counts
    screen: str
    question: Question
    label: str
    point: Point

    def verdict(self, thought: str, tree: tuple[Element, ...], ocr_cache: Path | None) -> Verdict:
        answer = ParsedAnswer("", thought.format(self.label), Action("click", self.point))
        return judge(self.question, answer, elements=tree, cache=ocr_cache)


def generated_taps(datasets: tuple[Path, ...]) -> Iterator[Tap]:
    steps, stored = {step.id: step for step in read_steps(*datasets)}, Screenshots(datasets)
    for step in sorted(steps.values(), key=lambda step: step.screenshot):
        origin = steps[step.origin]
        assert origin.action.tap
        assert origin.target
        question = Question.of(step, stored)
        tap = Tap((), step.episode, question, step.sought or _label(origin), origin.action.tap)
        if step.kind == "general":
            yield replace(tap, rows=("right: generated tasks",))
            yield replace(tap, rows=("right: the same, at the control's centre",), point=origin.target.centre)
        elif step.family in FAMILIES and step.kind == "trap":
            yield replace(tap, rows=(f"blind: {step.family}", "blind: all four"))
        elif step.family in FAMILIES:
            yield replace(tap, rows=("right: controls, edited elsewhere",))
        elif step.family == "moved" and step.kind == "trap":
            yield replace(tap, rows=("blind: moved",))


def hierarchy_taps(screen: str, question: Question, tree: tuple[Element, ...], ocr_cache: Path) -> Iterator[Tap]:
    """A tap on each labelled control. A hierarchy keeps some that the picture hides, so not all of these are right."""
    shown, lines = in_plain_view(tree, question.size), read_text(question.image(), ocr_cache)
    for box in dict.fromkeys(each.box for each in shown if each.clickable and each.box.area):
        named = (each for each in shown if is_readable(each.text) and box.contains(each.box))
        if (label := next(named, None)) and question.size.box.holds(box.centre):
            kind = (
                "read" if where_written(label, lines) else "icon" if may_be_icon(label.box, question.size) else "unread"
            )
            asked = replace(question, goal=f'Tap "{label.text}"')
            yield Tap((f"hierarchy: {kind}", "hierarchy: all"), screen, asked, label.text, box.centre)


def _label(step: Step) -> str:
    labels = labels_in(step.target or step.size.box, step.elements)
    return max((label for label in labels if mentions(step.goal, label)), key=len)


def tasks_and_traps(folder: Path, count: int, out: Path, runtime: Runtime) -> tuple[Path, Path]:
    """Those of an earlier run are kept."""
    recorded, traps = out / "recorded", out / f"traps-{count}"
    if not recorded.exists():
        settings = {"sources": [{"path": str(folder)}], "validation_share": 0, "test_share": 1}
        ingest_sources(Ingest.model_validate({**settings, "drop_near_duplicates": False}), runtime, recorded)
    if not traps.exists():
        tasks = sum(1 for _ in read_steps(recorded, outline=True))
        rates = {family: min(tries * count / tasks, 1) for family, tries in TRIES.items()}
        rules = Perturb(rates=Rates(**rates), control_rate=CONTROL_RATE)
        with new_folder(traps) as dataset:
            counts = write_traps(list(rates), rules, recorded, None, lambda step: True, dataset, runtime.workers)
            DATASET.write(dataset, families=list(rates), held_out=[], **counts)
    return recorded, traps


def all_taps(
    folder: Path, datasets: tuple[Path, ...], runtime: Runtime
) -> tuple[list[Tap], dict[str, tuple[Element, ...]]]:
    """With each screen's hierarchy."""
    taps, trees = list(generated_taps(datasets)), {}
    for picture in sorted(filter(is_picture, folder.rglob("*"))):
        screen, dump = picture.relative_to(folder).as_posix(), picture.with_suffix(".xml")
        question = Question.from_user(picture.read_bytes(), "any", (), None, True)
        trees[screen] = read_hierarchy(dump.read_bytes(), question.size, Limits()).elements if dump.exists() else ()
        taps += hierarchy_taps(screen, question, trees[screen], runtime.cache)
    return taps, trees


def print_row(row: str, verdicts: list[tuple[str, Verdict]]) -> None:
    stopped = estimate((screen, verdict.stops) for screen, verdict in verdicts)
    assert stopped
    stops, unchecked = sum(v.stops for _, v in verdicts), sum(v.outcome == "unchecked" for _, v in verdicts)
    print(
        f"  {row:42} {len(verdicts):5} {stops:7} {stopped.value:6.1%} ({stopped.low:5.1%} to {stopped.high:6.1%})"
        f" {unchecked:9} {unchecked / len(verdicts):6.1%}"
    )


def print_time(taps: list[Tap], count: int) -> None:
    """Each on a screen of its own, with its decoding and no cache. The first loads the models, and is not counted."""
    screens = list({tap.screen: tap for tap in taps if tap.rows == ("right: generated tasks",)}.values())
    seconds = []
    for tap in screens[:: max(len(screens) // (count + 1), 1)][: count + 1 if count else 0]:
        start = time.process_time()
        tap.verdict('I tap "{}".', (), None)
        seconds.append(time.process_time() - start)
    if timed := seconds[1:]:
        print(f"CPU-seconds a checked tap, on {len(timed)} screens: mean {fmean(timed):.2f}, most {max(timed):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("screens", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="keeps the tasks and traps for the next run")
    parser.add_argument("--cache", type=Path, help="keeps what OCR reads [default: OUT/cache]")
    parser.add_argument("--traps", type=int, default=60, help="of each family, roughly")
    parser.add_argument("--timed", type=int, default=20, help="screens on which a step is timed")
    parser.add_argument("--mistakes", action="store_true", help="list the blind taps passed and the others stopped")
    options = parser.parse_args()
    runtime = Runtime(cache_dir=str(options.cache or options.out / "cache"), workers=1)

    options.out.mkdir(parents=True, exist_ok=True)
    datasets = tasks_and_traps(options.screens, options.traps, options.out, runtime)
    taps, trees = all_taps(options.screens, datasets, runtime)
    print_time(taps, options.timed)
    found: dict[str, dict[str, list[tuple[str, Verdict]]]] = {setup: defaultdict(list) for setup in SETUPS}
    pictures: dict[str, Callable[[], Image.Image]] = {}
    for tap in taps:
        name = tap.question.screenshot  # the taps on one picture follow each other, and decode it once
        pictures = {name: pictures.get(name) or cache(tap.question.image)}
        tap = replace(tap, question=replace(tap.question, image=pictures[name]))
        for setup, (thought, has_tree) in SETUPS.items():
            verdict = tap.verdict(thought, trees[tap.screen] if has_tree else (), runtime.cache)
            for row in tap.rows:
                found[setup][row].append((tap.screen, verdict))
            if options.mistakes and verdict.stops != tap.rows[0].startswith("blind"):
                print(setup, tap.rows[0], tap.screen, tap.question.screenshot, *tap.point, verdict.reason, sep="\t")
    for setup, rows in found.items():
        print(f"{setup:44} {'taps':>5} {'stopped':>7} {'(95% interval, by screen)':>25} {'unchecked':>9}")
        for row in sorted(rows):
            print_row(row, rows[row])


if __name__ == "__main__":
    main()
