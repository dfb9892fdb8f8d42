"""A short way from a drawn screen to its traps."""

from dataclasses import replace

from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.store import screenshots
from faithful_agent.method.traps.family import Scene
from faithful_agent.method.traps.making import make_traps
from tests.builders import ingest, log_line, perturb, write_log

ALWAYS = {"occlusion": 1, "removal": 1, "goal_shift": 1}


def run(tmp_path, *lines, image=None, **settings):
    ingest(tmp_path / "recorded", write_log(tmp_path / "log", *lines, image=image))
    made, counts = perturb(tmp_path / "recorded", tmp_path / "traps", **{"rates": ALWAYS, "control_rate": 1} | settings)
    return {step.id: step for step in made}, counts


def made_from(folder, steps, image, families, lent=None, seed=0):
    """All the traps and controls of one screen's steps, with no dataset between. Pictures go to `folder`."""
    name = screenshots.save(folder, screenshots.encode(image))
    settings = Perturb(seed=seed, rates=dict.fromkeys(families, 1), control_rate=1)
    steps = [replace(step, screenshot=name) for step in steps]
    return make_traps(families, Scene(steps, lent or {}, frozenset(), settings, folder, folder))[0]


def with_elements(*elements, **changes):
    return log_line(elements=[vars(element) for element in elements], **changes)


def episode(name, *apps, goal=None, **changes):
    return [
        log_line(episode=name, step=at, app=app, goal=goal or f"Tidy up {name}", **changes)
        for at, app in enumerate(apps)
    ]
