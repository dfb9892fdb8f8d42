"""Traps that are made anew while RFT runs, so that the policy cannot learn a fixed list."""

import pickle
import weakref
from collections.abc import Iterator, Sequence, Set
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from faithful_agent.core.errors import InputError
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.section import configured
from faithful_agent.core.steps import Step
from faithful_agent.core.store.dataset import read_table
from faithful_agent.core.workspace.exclusions import without_comments
from faithful_agent.method.traps.family import Lend, Scene, TrapFamily
from faithful_agent.method.traps.making import by_screen, make_traps, ordinary_steps


class FreshTraps:
    """Makes them from the train split of `recorded`, by perturb's rules, and saves their pictures in `out`.

    The recorded steps wait in a temporary file, so memory holds those of one screen at a time.
    """

    def __init__(self, settings: Perturb, recorded: Path, excluded: Set[str], out: Path) -> None:
        self._settings, self._recorded, self._out = settings, recorded, out
        self._excluded = without_comments(excluded, read_table(recorded, outline=True))
        self._lend = cache(self._lender)
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[str, int] = {}
        for sharing, stuck in by_screen(self._read(outline=False)):
            self._offsets |= dict.fromkeys((step.id for step in sharing), self._file.tell())
            pickle.dump((sharing, stuck), self._file)

    def __call__(self, steps: Sequence[Step], seed: int) -> list[Step]:
        """For each trap or control, a new one of its family and kind from the same recorded screen.

        Each depends on its step and the seed alone. Where no fair one can be made, the step stays, as a
        user's own trap does.
        """
        return [step if step.trap else next(self._like(step, seed), step) for step in steps]

    def _like(self, step: Step, seed: int) -> Iterator[Step]:
        name, settings = step.family or "", self._settings
        if name not in settings.families(held_out=False) or step.origin not in self._offsets:
            raise InputError(f"{step.id} is no trap or control of a trained family on a training step; run perturb")
        self._file.seek(self._offsets[step.origin])
        sharing, stuck = pickle.load(self._file)
        rng, lend = generator(settings.seed, "fresh", seed, step.id), self._lend(name)
        rates = settings.rates.model_copy(update={name: 1})
        rules = settings.model_copy(update={"seed": rng.getrandbits(32), "rates": rates, "control_rate": 1})
        lent = {name: {each.id: lend(each, rules.seed) for each in sharing}} if lend else {}
        # A family that borrows compares the screen's tasks. One that paints gets one at a time, to paint no more.
        for tasks in [sharing] if lend else ([each] for each in rng.sample(sharing, len(sharing))):
            made, _ = make_traps([name], Scene(tasks, lent, stuck, rules, self._recorded, self._out))
            fitting = [each for each in made if each.kind == step.kind and self._is_wanted(each)]
            yield from rng.sample(fitting, len(fitting))

    def _lender(self, name: str) -> Lend | None:
        family: TrapFamily = configured("trap", name, self._settings.plugins)
        return family.lender(self._read, self._settings.seed) if family.lender else None

    def _read(self, outline: bool) -> Iterator[Step]:
        return filter(self._is_wanted, ordinary_steps(self._recorded, "train", outline))

    def _is_wanted(self, step: Step) -> bool:
        return self._excluded.isdisjoint((step.episode_id, step.origin, step.id))
