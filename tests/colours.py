"""Short trainings of a tiny policy, on a task that it can learn."""

import uuid
from dataclasses import replace

from faithful_agent.core.actions import BACK, HOME
from faithful_agent.core.agent import Question
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.settings.sft import Sft
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.files import write_records
from faithful_agent.engine.agent import PolicyAgent
from faithful_agent.engine.training import RunContext, Start, TrainingRun
from faithful_agent.method import rft, sft
from faithful_agent.method.curriculum import Curriculum
from tests.builders import make_step
from tests.tiny import question, tiny_policy


def small_policy(**settings):
    return tiny_policy(**{"max_pixels": 64**2, "max_answer_tokens": 12} | settings)


class Colours:
    """Back on a red screen and Home on a blue one, under one goal: only the pixels tell."""

    def __init__(self, folder):
        self.folder, self.stored = folder, screenshots.Screenshots((folder,))
        names = [screenshots.save(folder, screenshots.encode(question("", c).image())) for c in ("red", "blue")]
        self.steps = [
            make_step(episode=name, screenshot=name, action=action, target=None, thought=colour)
            for name, action, colour in zip(names, (BACK, HOME), ("red", "sky"), strict=True)
        ]

    def renew(self, traps, seed):
        return [replace(trap, goal=f"{trap.goal} {seed % 100}") for trap in traps]

    def replay(self, seed, actions):
        """A task of three steps, in which Home leads to the blue screen and all else to the red one."""
        shown = self.steps[actions[-1] == HOME if actions else seed % 2]
        return replace(shown, history=tuple(actions)) if len(actions) < 3 else None

    def train(self, policy, settings, steps=None, validation=(), home=None, watch=None, start=None, **runtime):
        """Returns what was logged, a row for each step. Trainings with one `home` resume each other."""
        stage, steps, rows = type(settings).__name__.lower(), steps or self.steps, {}

        def log(step, metrics):
            if "training_seconds" in metrics:
                return
            assert not rows.setdefault(step, {}).keys() & metrics.keys()
            rows[step] |= metrics
            if watch:
                watch(step, metrics)

        context = RunContext(Runtime(**runtime), log, self.folder / (home or uuid.uuid4().hex), {})
        origin = start and Start(start, settings.min_gain, settings.fall_back)
        training = TrainingRun(stage, settings, validation, self.stored, context, origin)
        if stage == "sft":
            sft.train(policy, steps, {step.id: step.thought for step in steps}, self.stored, settings, training)
        else:
            curriculum = Curriculum(steps, settings, self.renew, self.replay)
            rft.train(policy, curriculum, self.stored, settings, training)
        training.deliver(self.folder / "out", self.folder / "curve.csv")
        write_records(self.folder / "rollouts.jsonl", training.progress.examples)
        scores_start = start and (settings.fall_back or settings.uniform_share < 1)
        assert list(rows) == [at + (not scores_start) for at in range(len(rows))]
        return list(rows.values())

    def teach(self, policy, steps=None, **settings):
        return self.train(policy, Sft(**{"learning_rate": 0.02, "batch_size": 4, "epochs": 100} | settings), steps)

    def undecided(self):
        """A policy that reads out the colour, and has been taught both actions equally on both screens."""
        both = [replace(s, episode=f"{s.episode}{a.button}", action=a) for s in self.steps for a in (BACK, HOME)]
        policy = small_policy()
        self.teach(policy, both)
        return policy

    def actions(self, agent):
        agent = agent if isinstance(agent, PolicyAgent) else PolicyAgent(agent)
        return [answer.action for answer in agent.answer([Question.of(step, self.stored) for step in self.steps])]
