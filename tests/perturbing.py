"""A short way from a drawn screen to its traps."""

from tests.builders import ingest, log_line, perturb, write_log

ALWAYS = {"occlusion": 1, "removal": 1, "goal_shift": 1}


def run(tmp_path, *lines, image=None, **settings):
    ingest(tmp_path / "recorded", write_log(tmp_path / "log", *lines, image=image))
    made, counts = perturb(tmp_path / "recorded", tmp_path / "traps", **{"rates": ALWAYS, "control_rate": 1} | settings)
    return {step.id: step for step in made}, counts


def with_elements(*elements, **changes):
    return log_line(elements=[vars(element) for element in elements], **changes)


def episode(name, *apps, goal=None, **changes):
    return [
        log_line(episode=name, step=at, app=app, goal=goal or f"Tidy up {name}", **changes)
        for at, app in enumerate(apps)
    ]
