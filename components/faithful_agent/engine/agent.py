"""Screenshot and goal in, answer out: the one agent behind validation, predict, act and serving."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.agent import Question
from faithful_agent.core.progress import track_batches
from faithful_agent.core.steps import Step
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.engine import ranks
from faithful_agent.engine.decoding import slots_needed
from faithful_agent.engine.forest import Prompt, Screen
from faithful_agent.engine.policy import Policy
from faithful_agent.engine.sampling import sample

_TASKS_PER_TREE = 16  # each row of a tree pays for attention over the whole tree, so a screen with more gets several
_SCREENS_AT_ONCE = 8
_BYTES_ON_A_HOST = 4e9

Placed = tuple[int, Prompt]  # with its question's index


@dataclass(frozen=True)
class PolicyAgent:
    """A batch has at most `batch_size` prompts, and no more tokens than the device holds."""

    policy: Policy
    batch_size: int = 96

    def answer(self, questions: Sequence[Question], title: str = "answer") -> list[ParsedAnswer]:
        answers = dict(track_batches(self._answers(questions), title, len(questions)))
        return [answers[at] for at in range(len(questions))]

    def _answers(self, questions: Sequence[Question]) -> Iterator[list[tuple[int, ParsedAnswer]]]:
        if not questions:
            return
        for batch in self._batches(questions):
            distinct = list(dict.fromkeys(prompt for _, prompt in batch))
            greedy = dict(zip(distinct, sample(self.policy, distinct), strict=True))
            yield [(at, self.policy.read_answer(greedy[prompt][0].ids, questions[at].size)) for at, prompt in batch]

    def _batches(self, questions: Sequence[Question]) -> Iterator[list[Placed]]:
        budget, batch = token_budget(self.policy), list[Placed]()
        for at, prompt in self._prompts(questions):
            prompts = [*(each for _, each in batch), prompt]
            if batch and (len(prompts) > self.batch_size or self._tokens(prompts) > budget):
                yield batch
                batch = []
            batch.append((at, prompt))
        yield batch

    def _prompts(self, questions: Sequence[Question]) -> Iterator[Placed]:
        """Screens with as many tasks go together, which spares calls of attention."""
        by_screen = defaultdict(list)
        for at, question in enumerate(questions):
            by_screen[question.screenshot].append(at)
        screens = [by_screen[name] for name in sorted(by_screen, key=lambda name: (len(by_screen[name]), name))]
        parts = [screens[start : start + _SCREENS_AT_ONCE] for start in range(0, len(screens), _SCREENS_AT_ONCE)]
        for part, following in zip(parts, [*parts[1:], []], strict=True):
            self.policy.look_ahead([questions[tasks[0]] for tasks in following])
            places = [at for tasks in part for at in tasks]
            prompts = dict(zip(places, self.policy.prompts([questions[at] for at in places]), strict=True))
            for tasks in part:
                for start in range(0, len(tasks), _TASKS_PER_TREE):
                    trunk = replace(prompts[tasks[0]].screen)
                    yield from ((at, Prompt(trunk, prompts[at].ids)) for at in tasks[start : start + _TASKS_PER_TREE])

    def _tokens(self, prompts: Sequence[Prompt]) -> int:
        """No fewer than will be stored, with padding and the longest answers."""
        limit = self.policy.settings.max_answer_tokens
        if not self.policy.architecture.shares_prefixes:
            return len(prompts) * (max(len(each.screen.ids) + len(each.ids) for each in prompts) + limit)
        trees: dict[Screen, set[tuple[int, ...]]] = defaultdict(set)
        for prompt in prompts:
            trees[prompt.screen].add(prompt.ids)
        sizes = [(len(texts), len(screen.ids) + sum(map(len, texts))) for screen, texts in trees.items()]
        return slots_needed(sizes, limit)


def token_budget(policy: Policy) -> int:
    """The tokens that take half of the memory that the weights leave on a card.

    A token is counted as one hidden state a layer. With grouped heads that covers its keys, values and activations.
    Free memory would be a closer measure, but it varies, and in bf16 an answer depends on its batch.
    """
    room = _BYTES_ON_A_HOST
    if policy.device.type == "cuda":
        weights = sum(weight.nbytes for weight in policy.model.parameters())
        room = (torch.cuda.get_device_properties(policy.device).total_memory - weights) / 2
    text = policy.model.config.get_text_config()
    return int(room / (text.num_hidden_layers * text.hidden_size * policy.dtype.itemsize))


def answer_steps(
    agent: PolicyAgent, steps: Sequence[Step], screenshots: Screenshots, title: str
) -> dict[str, ParsedAnswer]:
    """By step id, in the order of `steps`, on every process. Each answers its share."""
    by_screen = sorted(steps, key=lambda step: step.screenshot)
    mine = agent.answer([Question.of(step, screenshots) for step in ranks.share(by_screen)], title)
    answers = {step.id: answer for step, answer in zip(by_screen, ranks.joined(mine), strict=True)}
    return {step.id: answers[step.id] for step in steps}
