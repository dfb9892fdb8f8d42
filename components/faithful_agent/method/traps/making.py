"""A dataset of the traps and controls of some families."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from faithful_agent.core.actions import ASK_USER, BACK
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import say, track
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Alternative, Split, Step, is_second_visit
from faithful_agent.core.store.dataset import drop_unused_screenshots, grouped, read_steps, read_table, write_steps
from faithful_agent.method.traps.family import Scene, TrapFamily


def write_traps(
    families: Sequence[str],
    settings: Perturb,
    recorded: Path,
    split: Split | None,
    is_wanted: Callable[[Step], bool],
    out: Path,
    workers: int | None,
) -> dict[str, dict[str, int]]:
    """Fill the folder `out`, but for its manifest, and count what was made and what was skipped."""
    skipped: Counter[str] = Counter()

    def read(outline: bool) -> Iterator[Step]:
        return filter(is_wanted, ordinary_steps(recorded, split, outline))

    def scenes() -> Iterator[Scene]:
        lenders = {each.name: each.lender(read, settings.seed) for each in _chosen(families, settings) if each.lender}
        without_controls = settings.model_copy(update={"control_rate": 0})
        for sharing, stuck in by_screen(read(False)):
            rules = settings if settings.train_controls or sharing[0].split == "test" else without_controls
            lent = {name: {step.id: lend(step, settings.seed) for step in sharing} for name, lend in lenders.items()}
            yield Scene(sharing, lent, stuck, rules, recorded, out)

    def made() -> Iterator[Step]:
        worked = on_all_cores(partial(make_traps, families), scenes(), workers)
        for steps, reasons in track(worked, "perturb screens"):
            skipped.update(reasons)
            yield from filter(is_wanted, steps)

    write_steps(out, made() if families else ())
    if split is None and (surplus := _surplus(out, settings.max_traps, settings.seed)):
        write_steps(out, (step for step in read_table(out) if step.id not in surplus))
        skipped.update(f"{family}/over_max_traps" for family in surplus.values())
    drop_unused_screenshots(out)
    counts = Counter(f"{step.split}/{step.family}/{step.kind}" for step in read_table(out, outline=True))
    return {"counts": dict(sorted(counts.items())), "skipped": dict(sorted(skipped.items()))}


def ordinary_steps(recorded: Path, split: Split | None, outline: bool) -> Iterator[Step]:
    """Users' own traps get no edit and no control, and lend nothing."""
    return (step for step in read_steps(recorded, split=split, outline=outline) if not step.trap)


def _chosen(families: Sequence[str], settings: Perturb) -> list[TrapFamily]:
    return [configured("trap", name, settings.plugins) for name in families]


def by_screen(steps: Iterator[Step]) -> Iterator[tuple[list[Step], frozenset[str]]]:
    """The steps that share a screenshot, and the ids of those among them that a swipe left where they were."""
    for group in grouped(_with_stuck(steps), key=lambda pair: (pair[0].split, pair[0].screenshot)):
        yield [step for step, _ in group], frozenset(step.id for step, is_stuck in group if is_stuck)


def _with_stuck(steps: Iterator[Step]) -> Iterator[tuple[Step, bool]]:
    """Each step, and whether a swipe led to it and changed nothing. The clock may change the picture meanwhile."""
    last = None
    for step in steps:
        if last and last.action.direction and (last.episode_id, last.index + 1) == (step.episode_id, step.index):
            yield step, last.screenshot == step.screenshot or (bool(step.elements) and last.elements == step.elements)
        else:
            yield step, False
        last = step


def make_traps(families: Sequence[str], scene: Scene) -> tuple[list[Step], Counter[str]]:
    """A step keeps what its family says of it, so that no later stage needs the family's code."""
    settings, made = scene.settings, []
    teaches_giving_up = "dead_end" in settings.families(held_out=False)
    for family in _chosen(families, settings):
        for step in family.make(scene):
            if teaches_giving_up and step.target_gone and step.action == BACK and is_second_visit(step.history):
                scene.skipped[f"{family.name}/back_did_not_help"] += 1
                continue
            may_leave = step.action.abstains or any(other.action.abstains for other in step.also_right)
            may_ask = settings.recoveries and step.target_gone and may_leave
            others = (*step.also_right, Alternative(ASK_USER)) if may_ask else step.also_right
            made.append(replace(step, mark=step.mark or family.mark, situation=family.situation, also_right=others))
    return made, scene.skipped


def _surplus(dataset: Path, most: Mapping[str, int], seed: int) -> dict[str, str | None]:
    """The family of each trap past its source's count, by id. Only making a trap shows whether it is fair."""
    traps = defaultdict(list)
    for step in read_table(dataset, outline=True) if most else ():
        if step.kind == "trap" and step.source in most:
            traps[step.source].append((draw(seed, "keep", step.id), step.id, step.family))
    for source, count in most.items():
        if len(traps[source]) < count:
            say(f"warning: {source} gave {len(traps[source])} traps, and perturb.max_traps allows {count}")
    return {name: family for source in most for _, name, family in sorted(traps[source])[most[source] :]}
