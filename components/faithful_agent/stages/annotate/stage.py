"""annotate: give every training step a thought that leads to its action."""

from collections import Counter, defaultdict
from pathlib import Path

from faithful_agent.config.annotate import Annotate
from faithful_agent.domain.steps import Step
from faithful_agent.progress import say, track
from faithful_agent.stages.annotate.checks import fault
from faithful_agent.stages.annotate.template import write_thought
from faithful_agent.store.dataset import read_steps
from faithful_agent.store.records import write_records


def run(settings: Annotate, datasets: tuple[Path, ...], out: Path) -> dict[str, int]:
    steps = list(read_steps(*datasets, split="train"))
    episodes: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if step.kind == "general":
            episodes[step.episode_id].append(step)
    # If only a trap's unedited step kept the source's style, the style would predict the label.
    perturbed = {step.origin for step in steps if step.kind != "general"}

    counts: Counter[str] = Counter()
    records = []
    for step in track(steps, "annotate"):
        thoughts = {"template": write_thought(step, episodes[step.episode_id], settings.max_labels)}
        if settings.annotator == "source" and step.origin not in perturbed:
            thoughts = {"source": step.thought or "", **thoughts}
        for annotator, thought in thoughts.items():
            if reason := fault(thought, step):
                counts[f"refused/{annotator}/{reason}"] += 1
            else:
                counts[annotator] += 1
                records.append({"id": step.id, "annotator": annotator, "thought": thought})
                break
    write_records(out, records)
    say(f"annotate: {len(records)} of {len(steps)} training steps have a thought ({counts['source']} from the source)")
    return dict(counts)
