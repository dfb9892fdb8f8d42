"""`audit LOGS` with no agent: the taps that the logs record, judged as ingest and the guard would judge them."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from faithful_agent.core.actions import ParsedAnswer
from faithful_agent.core.aims import aim_of
from faithful_agent.core.drawing import STILL, has_changed, has_changed_near
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Point
from faithful_agent.core.parallel import on_all_cores
from faithful_agent.core.progress import track
from faithful_agent.core.settings.ingest import Ingest, PathSource, Source
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import Step
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.audits import claim
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.text import fold
from faithful_agent.data.blind_taps import CAUSES, blind_taps
from faithful_agent.data.episodes import store_episode
from faithful_agent.data.frames import check_not_on_grid, grid_reach
from faithful_agent.data.recording import Found, RecordedStep
from faithful_agent.data.screen_text import passwords_on_screen
from faithful_agent.data.sources import as_the_user_knows_it, episodes_in, on_disk, opened
from faithful_agent.evaluate.report.logs import Fault, Tally, Tap
from faithful_agent.method.reward.consistency import consistency
from faithful_agent.tools.audit.guarded import questions_of
from faithful_agent.tools.guard.verdict import judge

_LOOPS = ("repeat", "loop")  # of the guard's outcomes
_SAME_PLACE = 0.05  # between two taps, of the screen's shorter side
_MOST_OFF_SCREEN = 0.2  # of a source's taps, beyond which it is the frame that is wrong
_NAME_AN_AGENT = "To put traps before an agent, name it with --agent, --endpoint or --model"
_OFF_SCREEN = "it is off the screen"


@dataclass(frozen=True)
class _Episode:
    identity: str  # the same for a copy of it
    taps: list[Tap]
    secrets: tuple[str, ...]
    reach: list[int]  # see `grid_reach`


def audit_logs(settings: Ingest, runtime: Runtime, out: Path) -> str:
    """Write the report into an audit's folder, and return its first screen in words. Failed episodes count too."""
    claim(out)
    tally, seen = Tally(), set[str]()
    with TemporaryDirectory(prefix=".logs-", dir=out) as scratch:
        for source in settings.sources:
            for episode in _episodes(source, settings, runtime, Path(scratch)):
                if isinstance(episode, str):
                    tally.unread.append(episode)
                elif episode.identity not in seen:
                    seen.add(episode.identity)
                    tally.add(episode.taps, episode.secrets)
        if not tally.totals["taps"]:
            if tally.unread:
                raise InputError(f"no tap can be read. The first of {len(tally.unread)} bad records: {tally.unread[0]}")
            raise InputError(f"the sources record no tap. {_NAME_AN_AGENT}")
        return tally.write(out, Path(scratch))


def _episodes(source: Source, settings: Ingest, runtime: Runtime, scratch: Path) -> Iterator[_Episode | str]:
    """Each episode, or what is wrong with it. In a wrong frame every tap would seem blind, so that is refused."""
    reach: list[int] = []
    are_off_screen: list[bool] = []
    with on_disk(source, runtime) as path:
        found = episodes_in(source, path, settings, runtime.cache, with_failed=True)
        work = partial(_episode, source, settings, scratch, runtime.cache)
        for episode in track(on_all_cores(work, found, runtime.workers), "audit episodes"):
            if episode is None:
                raise InputError(f"{path} holds screens, and no recorded actions. {_NAME_AN_AGENT}")
            if isinstance(episode, str):
                yield as_the_user_knows_it(episode, source, path)
                continue
            reach += episode.reach
            are_off_screen += [tap.faults.get("blind") == _OFF_SCREEN for tap in episode.taps]
            yield episode
    if isinstance(source, PathSource):
        check_not_on_grid(reach, source.path)
        if sum(are_off_screen) > max(_MOST_OFF_SCREEN * len(are_off_screen), 1):
            raise InputError(
                f"{source.path}: {sum(are_off_screen)} of {len(are_off_screen)} taps are off their screenshot; "
                "log its pixels, x then y, or name another frame with --coordinates"
            )


def _episode(source: Source, settings: Ingest, scratch: Path, cache: Path, found: Found) -> _Episode | str | None:
    """None for tasks that are written from a screen. Only the screenshots of taps with a fault stay, in `scratch`."""
    with TemporaryDirectory(dir=scratch) as folder:
        try:
            recording = opened(found, source)
            given = recording.steps
            if any(step.generated for step in given):
                return None
            steps = store_episode(replace(recording, steps=list(map(_storable, given))), settings, Path(folder), None)
            taps = list(_taps(given, steps, Screenshots((Path(folder),)), cache))
            secrets = (*steps[0].secrets, *passwords_on_screen(recording, settings, cache)) if steps else ()
        except InputError as error:
            return str(error)
        for step in (step for tap in taps if tap.faults for step in (tap.step, tap.after) if step):
            screenshots.save(scratch, Screenshots((Path(folder),)).path(step.screenshot).read_bytes())
    identity = hashlib.sha256(repr([(step.id, step.screenshot, step.action) for step in steps]).encode()).hexdigest()
    return _Episode(identity, taps, secrets, grid_reach(steps) if recording.frame_is_assumed else [])


def _storable(step: RecordedStep) -> RecordedStep:
    """Ingest refuses a tap that is off the screen or off its own target. Here it is what we are looking for."""
    if not ((tap := step.action.tap) and step.size):
        return step
    tap = Point(*(min(max(at, 0), side - 1) for at, side in zip(tap, step.size, strict=True)))
    is_beside = step.target and not step.target.holds(tap)
    return replace(step, action=replace(step.action, coordinate=tap), target=None if is_beside else step.target)


def _taps(given: Sequence[RecordedStep], steps: Sequence[Step], stored: Screenshots, cache: Path) -> Iterator[Tap]:
    """A step that is only history may have no screenshot of its own, so nothing is concluded from it."""
    unseen = {at for at, step in enumerate(given) if step.history_only}
    shown = {step.index: step for step in steps if step.index not in unseen}
    causes = blind_taps(steps, lambda step: stored.image(step.screenshot), unseen)
    questions = questions_of(list(shown.values()), stored)
    for at, step in shown.items():
        if not (tap := given[at].action.tap):
            continue
        answer = ParsedAnswer("", step.thought or "", step.action)
        verdict = judge(questions[step.id], answer, cache=cache)
        faults: dict[Fault, str] = {}
        if verdict.stops:
            faults["looped" if verdict.outcome in _LOOPS else "blind"] = verdict.reason
        elif verdict.outcome == "unchecked" and _came_too_early(step, shown, stored):
            faults["blind"] = "the agent had to make the same tap again, once something else was in that place"
        if not step.size.box.holds(tap):
            faults["blind"] = _OFF_SCREEN
        elif at in causes:
            faults["blind"] = CAUSES[causes[at]]
        if step.thought and consistency(step.thought, step.action, step.elements, step.size) == 0:
            faults["contradicted"] = "the thought speaks of another action, or of what the screen lacks"
        after = shown.get(at + 1) if faults else None
        yield Tap(_outline(step), after and _outline(after), given[at].place, faults)


def _came_too_early(step: Step, shown: Mapping[int, Step], stored: Screenshots) -> bool:
    """Hindsight, which the guard lacks.

    A "Next" may have become "Finish". So both taps must state one aim, or where none is stated, the first must have
    left the screen as it was.
    """
    later = map(shown.get, count(step.index + 1))
    again = next(each for each in later if each is None or each.action.kind != "wait")
    tap = step.action.tap
    if not (tap and again and again.action.tap) or math.dist(tap, again.action.tap) > _SAME_PLACE * min(step.size):
        return False
    before, following, after = (stored.image(each.screenshot) for each in (step, shown[step.index + 1], again))
    ours, theirs = _aims(step), _aims(again)
    is_a_retry = bool(ours & theirs) if ours and theirs else not has_changed(before, following)
    return is_a_retry and has_changed_near(tap, before, after) and has_changed(before, after, STILL)


def _aims(step: Step) -> set[str]:
    aims = (aim_of(said) for said in (step.thought, step.instruction) if said)
    return {fold(name) for aim in aims if aim and aim.is_described for name in aim.names or [aim.phrase]}


def _outline(step: Step) -> Step:
    return replace(step, elements=(), history=(), target=None, also_right=())
