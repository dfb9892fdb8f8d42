"""Scripted agents, whose diagnosis is known."""

from faithful_agent.core.actions import BACK, Action, ParsedAnswer
from faithful_agent.core.store.dataset import held_out_families, read_steps, trained_families
from faithful_agent.core.store.predictions import Predictions
from faithful_agent.evaluate.results import Results


def oracle(step, origin):
    return step.action


def replayer(step, origin):
    return origin.action


def patch_shy(step, origin):
    retreat = Action("terminate", status="failure") if step.family == "dead_end" else BACK
    return retreat if step.edited else step.action


def results_of(datasets, thought="", tasks=(), **agents):
    steps = list(read_steps(*datasets, split="test"))
    origins = {step.id: step for step in steps}

    def predictions(agent):
        return Predictions(
            None, {s.id: ParsedAnswer(thought, thought, agent(s, origins[s.origin])) for s in steps}, {}, tasks
        )

    made = {name: predictions(agent) for name, agent in agents.items()}
    return Results(steps, made, trained_families(*datasets), held_out_families(*datasets), "strict")
