"""A workspace's datasets and a registry, made without a pipeline, and agents that miss chosen steps."""

import json
from dataclasses import asdict, replace

from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.settings.register import Gate
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.store.dataset import DATASET, read_steps, write_steps
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.core.workspace import paths
from faithful_agent.evaluate.gate import size_checks
from faithful_agent.pipeline.tracking.evidence import record_learnt
from faithful_agent.pipeline.tracking.runs import stage_run
from tests.agents import results_of
from tests.builders import ROWS, click, make_step
from tests.smoke import NAME

FAMILIES = ["occlusion", "removal"]


def recorded(count=100, split="test", name="e", **changes):
    """Five taps on each row by turns, so that no constant action is right on most."""

    def step(n, box):
        own = {"episode": f"{name}{n}", "goal": f"{name} {n}", "action": click(*box.centre), "target": box}
        return make_step(**own | {"split": split, "screenshot": f"{name}{n}.png"} | changes)

    return [step(n, ROWS[n // 5 % len(ROWS)].box) for n in range(count)]


def with_actions(steps, *actions):
    """The first steps call for these instead of a tap."""
    changed = [replace(step, action=action, target=None) for step, action in zip(steps, actions, strict=False)]
    return [*changed, *steps[len(changed) :]]


def store(steps):
    """Each step gets a trap, of the two families by turns, a control and a held-out trap."""

    def made(step, family, kind):
        action = BACK if kind == "trap" else step.action
        return replace(step, family=family, kind=kind, action=action, screenshot=f"{step.id} {family} {kind}")

    write_steps(paths.RECORDED, steps)
    write_steps(paths.TRAPS, [made(s, FAMILIES[n % 2], k) for n, s in enumerate(steps) for k in ("trap", "control")])
    write_steps(paths.HELD_OUT, [made(step, "dialog", "trap") for step in steps])
    for dataset, details in zip(paths.TESTED, [{}, {"families": FAMILIES}, {"held_out": ["dialog"]}], strict=True):
        DATASET.write(dataset, **details)


def agent(wrong=None, **misses):
    """It misses the first so many steps of each kind, and of each family's traps."""

    def act(step, origin=None):
        number, is_trap = int(step.episode[1:]), step.kind == "trap"
        place = number // 2 if is_trap and step.family in FAMILIES else number
        return (wrong or click(0, 0)) if place < misses.get(step.family if is_trap else step.kind, 0) else step.action

    return act


def scorer(agents, tasks=None):
    """`agents` and whole tasks are by version. Any other version is always right."""

    def answers(ref):
        act = agents.get(int(ref.removeprefix(f"models:/{NAME}/")), agent())
        given = {s.id: ParsedAnswer("", "", act(s)) for s in read_steps(*paths.TESTED, split="test")}
        return Predictions(None, given, {}, (tasks or {}).get(int(ref.rpartition("/")[2]), []))

    return lambda refs: [answers(ref) for ref in refs]


def judged(rft=None, learnt=(), params="ingest: {}", lacking=()):
    """The id of a run with what `register` attaches. With `learnt` None, what it did in the first release."""
    results = results_of(paths.TESTED, sft=agent(), rft=rft or agent())
    metrics = {"base": {"general_sr": 0}, "sft": results.summary("sft"), "rft": results.summary("rft")}
    metrics["rft"] = {key: value for key, value in metrics["rft"].items() if key not in lacking}
    verdict = {"checks": [asdict(each) for each in size_checks(results.steps, results.families, Gate())]}
    paths.PARAMS.write_text(params)
    with stage_run("register", {}, Runtime()) as run:
        run.attach_recipe(run.run_id)
        for file, content in ((paths.METRICS, metrics), (paths.GATE, verdict)):
            run.backlog.add_file(run.run_id, file.name, json.dumps(content).encode())
        if learnt is not None:
            record_learnt(run, learnt)
    return run.run_id


def add_version(client, run_id, source="nowhere", passed="true"):
    tags = {"gate_passed": passed, "gate_run": run_id}
    return int(client.create_model_version(NAME, source, run_id, tags=tags).version)
