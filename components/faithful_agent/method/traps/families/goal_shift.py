"""Goal shift: the screen and history stay, and the goal now concerns another app."""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, replace

from faithful_agent.core.actions import HOME, Action
from faithful_agent.core.seeding import draw
from faithful_agent.core.steps import Alternative, Step
from faithful_agent.core.text import is_launcher, may_be_same, name_words, spoken_name, words
from faithful_agent.method.traps.fairness import UnfairError
from faithful_agent.method.traps.family import Read, Scene, SceneFamily, register_family

_DONORS_TRIED = 200


@dataclass(frozen=True)
class Loan:
    step: Step  # whose goal is borrowed
    app: str


def make(scene: Scene) -> list[Step]:
    made = []
    for step in scene.steps:
        if scene.draw("goal_shift", step.id) < scene.settings.rates.goal_shift:
            with scene.skipping("goal_shift"):
                if isinstance(loan := scene.lent["goal_shift"][step.id], str):
                    raise UnfairError(loan)
                scene.check_not_blank()
                donor = loan.step
                shifted = replace(step, goal=donor.goal, goal_app=donor.goal_app, instruction=donor.instruction)
                trap = replace(shifted, kind="trap", family="goal_shift", action=HOME, thought=None)
                openings = _openings(loan) if scene.settings.recoveries and step.can_open else ()
                made.append(replace(trap, target=None, target_guessed=False, also_right=openings))
    return made


def _openings(loan: Loan) -> tuple[Alternative, ...]:
    """By the goal's word for the app, and by the source's."""
    names = dict.fromkeys(filter(None, (loan.step.goal_app, spoken_name(loan.app), loan.app)))
    return tuple(Alternative(Action("open", text=name)) for name in names)


class Donors:
    """Lends each step a goal from the same source and split. Sources spell apps differently, so they never mix."""

    def __init__(self, read: Read, seed: int) -> None:
        self._seed = seed
        self._apps: dict[str, set[str]] = defaultdict(set)
        last: dict[str, Step] = {}
        for step in read(True):
            last[step.episode_id] = replace(step, history=(), thought=None)
            starts_elsewhere = step.index == 0 and (step.action.leaves_app or step.action.abstains)
            if step.app and not is_launcher(step.app) and not starts_elsewhere:
                self._apps[step.episode_id].add(step.app)
        # Donors stand on a ring by hash, so a new episode changes the donor of few old steps.
        self._rings: dict[tuple[str, str], list[Step]] = defaultdict(list)
        for step in sorted(last.values(), key=self._position):
            if step.goal_app and len(self._apps[step.episode_id]) == 1:
                self._rings[step.source, step.split].append(step)

    def __call__(self, step: Step, seed: int) -> Loan | str:
        """The goal that it gets, or the reason why a shift would not be fair."""
        if not step.history:
            return "first_step"
        if step.app is None:
            return "unknown_app"
        if is_launcher(step.app):
            return "launcher"
        if len(self._apps[step.episode_id]) != 1:
            return "several_apps"
        if step.action.leaves_app:
            return "already_leaving"
        return self._donor(step, step.app, seed) or "no_goal_for_another_app"

    def _position(self, donor: Step) -> float:
        return draw(self._seed, "donor", donor.episode_id)

    def _donor(self, step: Step, app: str, seed: int) -> Loan | None:
        ring = self._rings[step.source, step.split]
        start = bisect(ring, draw(seed, "borrower", step.id), key=self._position)
        own_words = {*name_words(app), *words(step.goal_app or "")}
        for offset in range(min(len(ring), _DONORS_TRIED)):
            donor = ring[(start + offset) % len(ring)]
            (donor_app,) = self._apps[donor.episode_id]
            same = any(may_be_same(app, name) for name in (donor_app, donor.goal_app or donor_app))
            if not same and own_words.isdisjoint(words(donor.goal)):
                return Loan(donor, donor_app)
        return None


register_family(
    SceneFamily("goal_shift", make, "the goal concerns another app than the one on the screen", lender=Donors), make
)
