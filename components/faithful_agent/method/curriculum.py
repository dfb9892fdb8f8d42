"""What RFT asks next: stored steps by their pass rates, fresh traps, and states that the policy has got into."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, islice
from typing import Any, Self

from faithful_agent.core.actions import Action
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.rft import Rft
from faithful_agent.core.steps import Step
from faithful_agent.method.groups import OWN_ACTIONS, Group
from faithful_agent.method.sft import batches

# How often the policy gets a step right, estimated from the few steps that it has been asked.
#
# A short training seldom sees a step twice. So evidence counts for the step and for ever wider kinds of step, and each
# estimate starts from that of the next wider kind.

Lineage = tuple[str, ...]  # a step's kinds from the widest to the narrowest, and then its id

_DECAY = 0.9  # of all evidence in each iteration, since the policy changes
_FORGOTTEN = 0.01  # groups; less evidence is dropped, which bounds the state
# The groups of evidence that the wider estimate is worth. Steps of one kind differ, and one step's groups hardly do.
_KIND_PRIOR, _STEP_PRIOR = 6, 0.25


@dataclass(frozen=True)
class PassRates:
    evidence: dict[str, Sequence[float]] = field(default_factory=dict)  # groups, and the sum of their pass rates

    def after(self, results: Iterable[tuple[Step, float]]) -> "PassRates":
        """One iteration later. A result is the share of a step's answers that were right."""
        evidence: dict[str, Sequence[float]] = {
            key: (groups * _DECAY, passed * _DECAY)
            for key, (groups, passed) in self.evidence.items()
            if groups * _DECAY >= _FORGOTTEN
        }
        for step, rate in results:
            for key in lineage(step):
                groups, passed = evidence.get(key, (0, 0))
                evidence[key] = groups + 1, passed + rate
        return PassRates(evidence)

    def estimates(self, lineages: Iterable[Lineage]) -> list[float]:
        @cache
        def of_kind(kinds: Lineage) -> float:
            return self._narrowed(kinds[-1], of_kind(kinds[:-1]), _KIND_PRIOR) if kinds else 0.5

        return [self._narrowed(each[-1], of_kind(each[:-1]), _STEP_PRIOR) for each in lineages]

    def _narrowed(self, key: str, wider: float, prior: float) -> float:
        groups, passed = self.evidence.get(key, (0, 0))
        return (passed + prior * wider) / (groups + prior)


def lineage(step: Step) -> Lineage:
    """Such as all steps, controls, those of them that click, and those with a small target after a swipe."""
    family = f"{step.kind} {step.family}"
    action = f"{family} {step.source} {step.action.name}"
    last = step.history[-1].name if step.history else None
    is_small = step.target is not None and step.target.area < 0.01 * step.size.box.area
    return "all", family, action, f"{action} after {last} small={is_small}", step.id


# Which steps an RFT iteration asks: mostly those that the policy gets right about half the time.

_LEAST_WEIGHT = 1e-6  # so that there is always a step to draw


class Sampler:
    """It holds no state: a draw follows from the seed and the arguments, on any process and after any resume."""

    def __init__(self, steps: Sequence[Step], settings: Rft) -> None:
        self._steps = steps
        self._settings = settings
        self._lineages = [lineage(step) for step in steps]
        self._on_screen: dict[str, list[int]] = defaultdict(list)
        for at, step in enumerate(steps):
            self._on_screen[step.screenshot].append(at)
        self._passes: dict[int, list[list[Step]]] = {}  # by attempt, a batch for each iteration

    def draw(
        self, rates: PassRates, count: int, iteration: int, attempt: int = 0, asked: Set[str] = frozenset()
    ) -> list[Step]:
        """Up to `count` steps, none of which has an id in `asked`."""
        rng = generator(self._settings.seed, "sampler", iteration, attempt)
        uniform = int(self._settings.uniform_share * count + rng.random())  # right on average, however small the count
        drawn = [step for step in self._uniform(attempt)[iteration - 1] if step.id not in asked][:uniform]
        return drawn + self._by_pass_rate(rates, count - uniform, {*asked, *(step.id for step in drawn)}, rng)

    def _uniform(self, attempt: int) -> list[list[Step]]:
        """The uniform share goes through the data in passes, as SFT does. Each of DAPO's redraws has its own order."""
        if attempt not in self._passes:
            order = self._settings.model_copy(update={"seed": self._settings.seed + (attempt << 32)})
            self._passes[attempt] = list(islice(batches(self._steps, order), self._settings.steps))
        return self._passes[attempt]

    def _by_pass_rate(self, rates: PassRates, count: int, asked: Set[str], rng: random.Random) -> list[Step]:
        """A step is drawn by its weight, and brings along those of its screen that are about as promising."""
        if not count:
            return []
        estimates = zip(self._steps, rates.estimates(self._lineages), strict=True)
        weights = [0 if step.id in asked else _weight(rate) for step, rate in estimates]
        drawn: list[int] = []
        while len(drawn) < count and any(weights):
            (first,) = rng.choices(range(len(weights)), cum_weights=list(accumulate(weights)))
            others = [at for at in self._on_screen[self._steps[first].screenshot] if at != first]
            along = [at for at in rng.sample(others, len(others)) if rng.random() * weights[first] < weights[at]]
            for at in [first, *along][: min(self._settings.tasks_per_screen, count - len(drawn))]:
                drawn.append(at)
                weights[at] = 0
        return [self._steps[at] for at in drawn]


def _weight(pass_rate: float) -> float:
    """1 at one half. Easy steps are the many, so the plain variance would still draw them most of the time."""
    return max((4 * pass_rate * (1 - pass_rate)) ** 3, _LEAST_WEIGHT)


# Each process calls these, also after a resume, so they may depend on their arguments alone.
Renew = Callable[[Sequence[Step], int], Sequence[Step]]  # from traps and a seed to new ones of the same families
Replay = Callable[
    [int, Sequence[Action]], Step | None
]  # from a task's seed and actions to its state, unless it is over


@dataclass(frozen=True)
class Episode:
    """A task in an environment, as far as the policy has got."""

    seed: int
    actions: tuple[Action, ...] = ()


@dataclass(frozen=True)
class State:
    """All that the next batch depends on besides the settings. It is the same on every process."""

    rates: PassRates
    episodes: tuple[Episode, ...]

    def to_json(self) -> dict[str, Any]:
        episodes = [{"seed": each.seed, "actions": [a.to_json() for a in each.actions]} for each in self.episodes]
        return {"pass_rates": self.rates.evidence, "episodes": episodes}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        episodes = (Episode(each["seed"], tuple(map(Action.from_json, each["actions"]))) for each in stored["episodes"])
        return cls(PassRates(stored["pass_rates"]), tuple(episodes))


class Curriculum:
    def __init__(
        self, steps: Sequence[Step], settings: Rft, renew: Renew | None = None, replay: Replay | None = None
    ) -> None:
        self._settings = settings
        self._sampler = Sampler(steps, settings)
        self._renew = renew
        self._replay = replay

    def start(self, validated: Sequence[tuple[Step, bool]]) -> State:
        """The starting point's validation tells which kinds of step are hard before any is drawn."""
        count = self._settings.recovery_prompts() if self._replay else 0
        return State(PassRates().after(validated), tuple(self._new_episode(0, slot) for slot in range(count)))

    def batch(self, state: State, iteration: int) -> list[Step]:
        """The episodes' states come first."""
        reached = [replace(step, source=OWN_ACTIONS) for each in state.episodes if (step := self._state_of(each))]
        drawn = self._sampler.draw(state.rates, self._settings.batch_size - len(reached), iteration)
        return reached + self._fresh(drawn, iteration, 0)

    def more(self, state: State, iteration: int, attempt: int, count: int, asked: Sequence[Group]) -> list[Step]:
        """Steps that this iteration has not asked yet."""
        drawn = self._sampler.draw(state.rates, count, iteration, attempt, {group.step.id for group in asked})
        return self._fresh(drawn, iteration, attempt)

    def after(self, state: State, iteration: int, asked: Sequence[Group]) -> State:
        """`asked` starts with the groups of `batch`, in its order."""
        going = [episode for episode in state.episodes if self._state_of(episode)]
        advanced = {episode: self._advanced(episode, group) for episode, group in zip(going, asked, strict=False)}
        episodes = (advanced.get(each) or self._new_episode(iteration, at) for at, each in enumerate(state.episodes))
        results = ((group.step, group.pass_rate) for group in asked[len(going) :])
        return State(state.rates.after(results), tuple(episodes))

    def _fresh(self, steps: list[Step], iteration: int, attempt: int) -> list[Step]:
        places = [at for at, step in enumerate(steps) if step.family in self._settings.fresh_traps]
        if not self._renew or not places:
            return steps
        made = self._renew([steps[at] for at in places], self._seed("fresh", iteration, attempt))
        fresh = dict(zip(places, made, strict=True))
        return [fresh.get(at, step) for at, step in enumerate(steps)]

    def _advanced(self, episode: Episode, group: Group) -> Episode | None:
        """By the worst answer that parses, since it is mistakes that need recovering from. None if that ends it."""
        given = zip(group.answers, group.rewards, strict=True)
        parsed = [(reward.total, answer.action) for answer, reward in given if answer.action]
        if not parsed:
            return None
        _, worst = min(parsed, key=lambda each: each[0])
        episode = Episode(episode.seed, (*episode.actions, worst))
        return episode if self._state_of(episode) else None

    def _state_of(self, episode: Episode) -> Step | None:
        return self._replay(episode.seed, episode.actions) if self._replay else None

    def _new_episode(self, iteration: int, slot: int) -> Episode:
        return Episode(self._seed("episode", iteration, slot))

    def _seed(self, *names: object) -> int:
        return generator(self._settings.seed, *names).getrandbits(32)
