"""The data card: what a run's data holds, and what was kept out of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from faithful_agent.core.steps import LABELLED, Split, Step
from faithful_agent.core.store.dataset import DATASET, held_out_families, left_out, read_steps, trained_families
from faithful_agent.core.text import one_line
from faithful_agent.evaluate.report.masking import Mask
from faithful_agent.evaluate.report.terms import listed, table

_SPLITS = get_args(Split)
_EPISODES_KEPT_OUT = ("failed_episodes", "episodes_not_sampled", "episodes_cut_short")
_NAMED = 3  # reasons why a family gave no trap
# Any other reason, such as a plug-in's, is told by its own name.
_REASONS = {
    "first_step": "the step is its episode's first",
    "unknown_app": "the log names no `app`",
    "several_apps": "the episode passes through several apps",
    "already_leaving": "the step leaves the app anyway",
    "no_goal_for_another_app": "no other episode's goal names another app",
    "launcher": "the step is on the launcher",
    "blank_screen": "the screenshot is blank",
    "guessed_target": "the target's box is a guess, for lack of `elements`",
    "no_label": "the target has no text",
    "no_label_to_borrow": "no other screen has a label that this one lacks",
    "wording_takes_no_other_label": "the goal's wording fits no other label",
    "may_have_been_passed": "an earlier swipe may have passed the label",
    "goal_does_not_name_it": "the goal does not name the target",
    "label_repeated": "the target's label stands twice on the screen",
    "another_way": "something else on the screen may do the same",
    "still_tappable": "the target's row or card would still work",
    "still_readable": "the target's label would stay readable",
    "back_does_the_same": "Back does what the target does",
    "waiting_does_the_same": "waiting does what the target does",
    "scrolling_could_be_right": "scrolling could be right as well",
    "no_visible_gap": "removing the target leaves no visible gap",
    "busy_background": "the target's background is too busy to edit",
    "too_small_to_read": "a new label would be too small to read",
    "no_similar_element": "no element is like enough to swap places with",
    "no_label_in_its_script": "no other label is written in the target's script",
    "new_label_related": "the new label would be too like the old one",
    "nothing_to_remove": "the target's box is empty",
    "nothing_changed": "the edit changed no pixel",
    "declined": "its plug-in declined the step",
    "over_max_traps": "`perturb.max_traps` was reached",
    "no_way_to_return": "no earlier step leads back to the screen",
    "back_did_not_help": "the step returns after Back, where `dead_end` teaches giving up",
}


def data_card(datasets: tuple[Path, ...], thoughts: Mapping[str, int], mask: Mask) -> str:
    """`datasets` begins with the recorded steps. `thoughts` counts them by author."""
    sources, actions, families, guessed = (Counter[tuple[str, str]]() for _ in range(4))
    splits_of: dict[str, set[str]] = defaultdict(set)
    for step in read_steps(*datasets, outline=True):
        if step.is_recorded:
            sources[f"`{step.source}`", step.split] += 1
            actions[step.action.name, step.split] += 1
            guessed[f"`{step.source}`", step.split] += step.target_guessed
            splits_of[step.screenshot].add(step.split)
        if step.family:
            is_guess = step.kind == "trap" and step.target_guessed
            families[f"{step.family} {step.kind}s{' on guessed targets' if is_guess else ''}", step.split] += 1
    shared = Counter(" and ".join(s for s in _SPLITS if s in found) for found in splits_of.values() if len(found) > 1)

    ingested, *made = map(DATASET.read, datasets)
    kept_out = {name: ingested["counts"].get(name, 0) for name in _EPISODES_KEPT_OUT}
    kept_out |= {
        f"bad record: {_code(mask.text(cause))}": count for cause, count in ingested.get("set_aside", {}).items()
    }
    kept_out |= Counter(f"{reason} steps" for reason in left_out(*datasets).values())
    skipped = {reason: count for manifest in made for reason, count in manifest["skipped"].items()}
    empty = empty_families(datasets, read_steps(*datasets, split="test", outline=True)).values()
    sections = {
        "Recorded steps by source": _by_split("Source", sources),
        "Recorded steps by action": _by_split("Action", actions),
        "Traps and controls": _by_split("Family", families),
        "Taps whose target is a guess": _by_split("Source", guessed),
        "Left out": _counts("Reason", kept_out.items()),
        "Families without a test trap": "\n".join(f"- {why}" for why in empty) or "None.",
        "Traps that were skipped": _counts("Reason", skipped.items()),
        "Screenshots that occur in two splits": _counts("Splits", shared.items()),
        "Thoughts": _counts("Author", ((_code(author), count) for author, count in thoughts.items())),
    }
    return "# Data card\n" + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


def _by_split(heading: str, counts: Counter[tuple[str, str]]) -> str:
    rows = [[name, *(str(counts[name, split]) for split in _SPLITS)] for name in sorted({name for name, _ in counts})]
    return table([heading, *_SPLITS], rows) if rows else "None."


def _counts(heading: str, counts: Iterable[tuple[str, int]]) -> str:
    rows = [[name, str(count)] for name, count in sorted(counts) if count]
    return table([heading, "count"], rows) if rows else "None."


def _code(text: str) -> str:
    """A user's text, where it can be neither markup nor the end of a cell."""
    return f"`{one_line(text.replace('`', ' ').replace('|', ' '))}`"


def empty_families(datasets: Sequence[Path], steps: Iterable[Step]) -> dict[str, str]:
    """For each family that has no trap among these steps, a sentence that says why."""
    present = {step.family for step in steps if step.kind == "trap"}
    manifests = [DATASET.read(dataset) for dataset in datasets]
    counts, skipped = (sum((Counter(m.get(part)) for m in manifests), Counter[str]()) for part in ("counts", "skipped"))
    asked = [*trained_families(*datasets), *held_out_families(*datasets)]
    return {family: _why(family, counts, skipped) for family in asked if family not in present}


def _why(family: str, counts: Counter[str], skipped: Counter[str]) -> str:
    if family.startswith(LABELLED):
        return f"{family} has no test trap: no step of the test split has `trap: {family.removeprefix(LABELLED)}`."
    if elsewhere := sum(counts[f"{split}/{family}/trap"] for split in ("train", "validation")):
        return f"{family} gave no test trap: all {elsewhere} of its traps fell into other splits."
    named = ((name.removeprefix(f"{family}/"), n) for name, n in skipped.most_common() if name.startswith(f"{family}/"))
    reasons = [(reason, count) for reason, count in named if not reason.startswith("control/")]
    if not reasons:
        return f"{family} gave no trap: no step that suits it was drawn. Most families need a tap with a target."
    told = [f"{count} because {_REASONS.get(name, f'of `{name}`')}" for name, count in reasons[:_NAMED]]
    told += [f"{rest} for other reasons"] if (rest := sum(count for _, count in reasons[_NAMED:])) else []
    return f"{family} gave no trap: every try was skipped, {listed(told)}."
