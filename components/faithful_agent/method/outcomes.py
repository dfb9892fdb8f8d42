"""RFT on outcomes: attempts at one task and seed are a group, and each step has the advantage of its attempt."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import torch

from faithful_agent.core.actions import Action, ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.environment import MOST_LOST_SHARE, Lost, World
from faithful_agent.core.errors import TransientError
from faithful_agent.core.geometry import Size
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.steps import Step
from faithful_agent.engine import ranks
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.forest import Prompt, Screen
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.sampling import sample
from faithful_agent.engine.scoring import Completion
from faithful_agent.method.attempts import Attempt, attempt
from faithful_agent.method.groups import WHOLE_TASK, Group, Rollout
from faithful_agent.method.reward.terms import Reward

_FINISHING = Action("terminate", status="success")


def training_tasks(world: World, settings: Rft) -> list[Step]:
    """A step stands for each task and seed, so that the curriculum draws them, and learns each task's pass rate."""
    return [
        Step(task, str(seed), 0, "train", "", f"{task}-{seed}", Size(1, 1), _FINISHING, family=WHOLE_TASK)
        for task, seed in world.tasks("train", settings.steps * settings.batch_size, "outcomes", settings.seed)
    ]


def attempt_groups(
    world: World, policy: Policy, tasks: Sequence[Step], settings: Rft, iteration: int, first: int = 0
) -> list[Group]:
    """Each process attempts its share. A group is left out if the environment has lost one of its attempts."""
    places, size = ranks.share(range(len(tasks))), settings.rollouts
    screens: dict[str, Screen] = {}  # one object for each, by which all the steps on a screen share its computation
    drawn: dict[tuple[int, int], tuple[Completion, Sequence[float]]] = {}  # by attempt and step

    def ask(questions: Mapping[int, Question]) -> list[ParsedAnswer]:
        answers, asked = [], list(questions.items())
        for start in range(0, len(asked), settings.answer_batch_size):
            part = dict(asked[start : start + settings.answer_batch_size])
            keys, seen = [(at, len(each.history)) for at, each in part.items()], list(part.values())
            prompts = [
                Prompt(screens.setdefault(question.screenshot, prompt.screen), prompt.ids)
                for question, prompt in zip(seen, policy.prompts(seen), strict=True)
            ]
            names = [(iteration, first + places[at // size], at % size, step) for at, step in keys]
            seeds = [generator(settings.seed, "attempts", *name).getrandbits(62) for name in names]
            samples = sample(policy, prompts, 1, settings.temperature, seeds)
            for key, question, prompt, (each,) in zip(keys, seen, prompts, samples, strict=True):
                drawn[key] = Completion(prompt, each.ids), each.log_probs
                answers.append(policy.read_answer(each.ids, question.size))
        return answers

    scripts = [partial(attempt, tasks[at].source, int(tasks[at].episode), world.max_steps) for at in places]
    made, own = list(world.run([script for script in scripts for _ in range(size)], ask)), {}
    for number, place in enumerate(places):
        attempts = [each for each in made[number * size : (number + 1) * size] if isinstance(each, Attempt)]
        if len(attempts) < size:
            continue
        rewards = [Reward(float(each.completed), {"outcome": each.completed}, each.completed) for each in attempts]
        rollouts = []
        for seat, each in enumerate(attempts):
            for step, (_, answer) in enumerate(each.moves):
                completion, log_probs = drawn[number * size + seat, step]
                sampled = torch.tensor(log_probs, device=policy.device)
                rollouts.append(Rollout(completion, answer, rewards[seat], sampled, seat=seat))
        task = replace(tasks[place], goal=attempts[0].moves[0][0].goal)
        own[place] = Group(task, list(map(_as_one_answer, attempts)), rewards, rollouts)
    everyones = ranks.joined([(place, replace(group, rollouts=[])) for place, group in own.items()])
    if len(everyones) < len(tasks):
        say(f"The environment {world.name} lost attempts, so {len(tasks) - len(everyones)} groups are left out.")
    if tasks and not everyones and not first:
        raise TransientError(f"the environment {world.name} lost an attempt of every group in step {iteration}")
    return [own.get(place, group) for place, group in everyones]


def validate_on_tasks(world: World, settings: Rft, policy: Policy) -> dict[str, float]:
    """The score is the share that is finished, of the tasks on validation seeds that the environment did not lose."""
    agent, tasks = PolicyAgent(policy, settings.answer_batch_size), world.tasks("validation", settings.validation_tasks)
    scripts = [partial(attempt, task, seed, world.max_steps) for task, seed in ranks.share(tasks)]
    made = world.run(scripts, lambda questions: agent.answer(list(questions.values()), "validate"))
    finished = ranks.joined([each.completed for each in made if not isinstance(each, Lost)])
    if (lost := len(tasks) - len(finished)) / len(tasks) > MOST_LOST_SHARE:
        raise TransientError(f"the environment {world.name} lost {lost} of {len(tasks)} validation tasks")
    return dict.fromkeys(("whole_tasks", "score"), fmean(finished))


def _as_one_answer(made: Attempt) -> ParsedAnswer:
    """For the curves, and for people who read rollouts."""
    way = "; ".join(str(answer.action or answer.text) for _, answer in made.moves)
    return replace(made.moves[-1][1], text=way, thought=way)
