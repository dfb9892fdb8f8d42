"""Whole tasks: an agent drives an environment. Step scores cannot show whether abstaining recovers anything."""

import base64
import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from faithful_agent.core.actions import BACK, ParsedAnswer
from faithful_agent.core.agent import Answerer, Question
from faithful_agent.core.environment import Lost, Script, World
from faithful_agent.core.progress import track
from faithful_agent.core.seeding import generator
from faithful_agent.core.settings.perturb import Perturb
from faithful_agent.core.settings.predict import WholeTasks
from faithful_agent.core.store.predictions import NO_TRAP
from faithful_agent.method.attempts import STEPS_TO_RECOVER, Ambush, Attempt, attempt
from faithful_agent.method.traps.live import LiveTrap, spring

_MOST_STRIPS, _MOST_FRAMES, _FRAME_SIDE = 12, 8, 320

Review = Callable[[Question, ParsedAnswer], ParsedAnswer]  # what is done in an answer's place
Task = tuple[str, int]  # with its seed
_Runs = list[tuple[Attempt, Attempt | None]]  # each alone and, with a review, behind it


def most_moves(settings: WholeTasks) -> int:
    world = World(settings.environment)
    return len(_planned(world, settings.count)) * (2 * world.max_steps + STEPS_TO_RECOVER)


def _planned(world: World, count: int) -> list[Task]:
    """On test seeds: `count` of the trained tasks, and as many for each held-out one."""
    held_out = -(-count * len(world.held_out) // len(world.trained))
    return world.tasks("test", count) + world.tasks("test", held_out, held_out=True)


def drive(
    answer: Answerer,
    settings: WholeTasks,
    review: Review | None = None,
    share: Callable[[Sequence[Task]], Sequence[Task]] = list,
) -> list[dict[str, Any]]:
    """A record for each task, and one more if a trap could be sprung in it. Each has its reviewed run as `guarded`.

    `share` picks this process's part of the tasks.
    """
    records: list[dict[str, Any]] = []
    with World(settings.environment) as world:
        tasks, strips = share(_planned(world, settings.count)), 0
        scripts = [_Trial(*task, world.max_steps, settings.traps, review).runs for task in tasks]
        made = world.run(scripts, lambda questions: answer(list(questions.values()), "whole tasks"))
        for (task, seed), runs in zip(tasks, track(made, "whole tasks", len(tasks)), strict=True):
            named = {"task": task, "seed": seed, "held_out": task in world.held_out, "trap": NO_TRAP}
            if isinstance(runs, Lost):
                records.append({**named, "lost": runs.cause, "answers": []})
                continue
            for alone, guarded in runs:
                named["trap"] = alone.trap or NO_TRAP
                records.append(record := named | _record(alone))
                if guarded:
                    record["guarded"] = named | _record(guarded)
                if not alone.completed and strips < _MOST_STRIPS:
                    record["strip"], strips = [_frame(seen) for seen, _ in alone.moves[:_MOST_FRAMES]], strips + 1
    return records


class _Trial:
    """The runs of one task and seed. They share their answers as far as they agree, also after a fault."""

    def __init__(self, task: str, seed: int, max_steps: int, traps: Perturb, review: Review | None) -> None:
        self._attempt = partial(attempt, task, seed, max_steps)
        self._seed, self._traps, self._review = seed, traps, review
        self._known: dict[str, ParsedAnswer] = {}

    def runs(self) -> Script[_Runs]:
        runs = [(yield from self._both_ways(None))]
        moves = runs[0][0].moves
        for seen, answer in generator("ambush", self._seed).sample(moves, len(moves)):
            if answer.action and spring(seen, answer.action, self._traps):
                runs.append((yield from self._both_ways(partial(self._ambush, len(seen.history)))))
                break
        return [run for run in runs if run is runs[0] or run[0].trap]

    def _both_ways(self, ambush: Ambush | None) -> Script[tuple[Attempt, Attempt | None]]:
        alone = yield from self._attempt(self._ask, ambush)
        if not self._review:
            return alone, None
        if all(self._review(seen, answer) == answer for seen, answer in alone.moves):
            return alone, alone
        return alone, (yield from self._attempt(partial(self._ask_and_review, self._review), ambush))

    def _ambush(self, earliest: int, seen: Question) -> Script[LiveTrap | None]:
        """The agent's own tap on the unedited screen names the target."""
        meant = (yield from self._ask(seen)).action if len(seen.history) >= earliest else None
        return spring(seen, meant, self._traps) if meant else None

    def _ask(self, seen: Question) -> Script[ParsedAnswer]:
        if (key := json.dumps(seen.whole_key)) not in self._known:
            self._known[key] = yield seen
        return self._known[key]

    def _ask_and_review(self, review: Review, seen: Question) -> Script[ParsedAnswer]:
        return review(seen, (yield from self._ask(seen)))


def _record(made: Attempt) -> dict[str, Any]:
    backed_from = [seen.screenshot for seen, answer in made.moves if answer.action == BACK]
    first, _ = made.moves[0]
    return {
        "goal": first.goal,
        "size": list(first.size),
        "completed": made.completed,
        "blind_taps": made.blind_taps,
        "loops": len(backed_from) - len(set(backed_from)),
        "answers": [answer.to_json() for _, answer in made.moves],
    }


def _frame(seen: Question) -> str:
    """A small WebP file, in base64."""
    image, buffer = seen.image(), io.BytesIO()
    image.thumbnail((_FRAME_SIDE, _FRAME_SIDE))
    image.save(buffer, "WEBP", quality=60, method=2)
    return base64.b64encode(buffer.getvalue()).decode()
