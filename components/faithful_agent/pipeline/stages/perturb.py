"""perturb: make trap steps, and controls that look like them, from the recorded steps."""

from collections.abc import Set
from pathlib import Path

from faithful_agent.core.progress import say
from faithful_agent.core.settings.params import Params
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import DATASET, leave_out, read_table
from faithful_agent.core.store.files import new_folder, write_bytes
from faithful_agent.core.store.screenshots import encode
from faithful_agent.core.workspace import paths
from faithful_agent.core.workspace.exclusions import read_exclusions, without_comments
from faithful_agent.evaluate.report.samples import contact_sheet
from faithful_agent.method.traps.making import write_traps
from faithful_agent.pipeline.wiring import Tracker


def stage(name: str, params: Params, tracked: Tracker) -> None:
    outputs = paths.TRAPS, paths.HELD_OUT, paths.CONTACT_SHEET
    tracked.log(
        0, run(params.perturb, read_exclusions(paths.EXCLUDED), paths.RECORDED, *outputs, params.runtime.workers)
    )
    tracked.attach(paths.CONTACT_SHEET)


def run(
    settings: Perturb, excluded: Set[str], recorded: Path, out: Path, held_out: Path, sheet: Path, workers: int | None
) -> dict[str, int]:
    """`excluded` holds ids of episodes, steps and traps. Held-out families are made for the test split alone."""
    excluded = without_comments(excluded, read_table(recorded, outline=True))
    matched: set[str] = set()

    def is_wanted(step: Step) -> bool:
        names = {step.episode_id, step.origin, step.id} & excluded
        matched.update(names)
        return not names

    with new_folder(out) as dataset:
        leave_out(dataset, {s.id: "excluded" for s in read_table(recorded, outline=True) if not is_wanted(s)})
        families = settings.families(held_out=False)
        trained = write_traps(families, settings, recorded, None, is_wanted, dataset, workers)
        DATASET.write(dataset, families=families, **trained)
    with new_folder(held_out) as dataset:
        families = settings.families(held_out=True)
        unseen = write_traps(families, settings, recorded, "test", is_wanted, dataset, workers)
        DATASET.write(dataset, held_out=families, **unseen)
    write_bytes(sheet, encode(contact_sheet((recorded, out, held_out))))

    if unknown := sorted(excluded - matched):
        say(f"warning: {len(unknown)} of the excluded ids name no step, such as {unknown[0]!r}")
    counts, skipped = (trained[part] | unseen[part] for part in ("counts", "skipped"))
    traps, controls = (sum(n for name, n in counts.items() if name.endswith(kind)) for kind in ("trap", "control"))
    say(f"perturb: {traps} traps and {controls} controls, {sum(skipped.values())} skipped; see {sheet}")
    return counts | {f"skipped/{reason}": count for reason, count in skipped.items()}
