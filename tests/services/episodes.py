"""The demo phone's episodes as a team would upload them: a folder each, with no split named."""

import json
from itertools import groupby
from pathlib import Path

from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.data.stored import to_line
from tests.builders import ingest


def demo_objects(folder):
    """For each episode, its objects by key, the log last."""
    phones = {"train_phones": 4, "validation_phones": 0, "test_phones": 0}
    steps = ingest(folder, {"type": "demo", "setbacks": False, **phones})
    episodes = []
    for number, (_, group) in enumerate(groupby(steps, lambda step: step.episode)):
        objects, lines = {}, []
        for step in group:
            objects[f"logs/{number}/{step.index}.png"] = Screenshots((folder,)).path(step.screenshot).read_bytes()
            line = to_line(step, Path(f"{step.index}.png"))
            lines.append(json.dumps({key: value for key, value in line.items() if key != "split"}) + "\n")
        episodes.append(objects | {f"logs/{number}/steps.jsonl": "".join(lines).encode()})
    return episodes
