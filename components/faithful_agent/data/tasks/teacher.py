"""Instructions that a teacher writes for a screen's controls, and then has to follow without knowing the answers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import ascii_uppercase

from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.captions import caption, state_of
from faithful_agent.core.chat.client import Client
from faithful_agent.core.chat.messages import fitted, image_part, inert
from faithful_agent.core.elements import equivalents, labels_in
from faithful_agent.core.errors import InputError, located
from faithful_agent.core.parallel import on_threads
from faithful_agent.core.progress import say
from faithful_agent.core.seeding import draw
from faithful_agent.core.settings.ingest import Ingest
from faithful_agent.core.settings.runtime import Runtime
from faithful_agent.core.steps import MODEL_LABELLED, Step
from faithful_agent.core.store.dataset import grouped
from faithful_agent.core.store.files import Memo
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.core.text import fold, one_line
from faithful_agent.core.workspace import paths
from faithful_agent.data.tasks.controls import Control, Screen, read_screen

_WRITE = (
    "For each of the entries {numbers}, write what the phone's owner might tell an assistant, who would then tap that "
    "entry next and could tap no other. Use everyday words and vary them: say the purpose, or the label, or how it "
    "looks. Give no number of this list and no coordinates. Answer with one line each, as in `{first}: instruction`. "
    "Leave out an entry that is covered or whose purpose you cannot tell."
)
_FOLLOW = (
    "For each instruction below, give the numbers of all the entries that it could mean to have tapped next, or 0 if "
    "there is none. Answer with one line each, as in `A: 7` or `B: 2, 5`, and nothing more."
)
_ANSWER = re.compile(r"^[\s*`>-]*(\d{1,3}|[A-Z])[*`]*[:.)][*\s]+(.+?)[`\s]*$", re.MULTILINE)
_PER_SCREEN = 6
_MOST_WORDS, _MOST_CHARACTERS = 25, 200
_MAX_TOKENS = 4000  # with any reasoning
_MAX_PIXELS = 2**20
_PATIENCE = 20  # screens, after which a teacher that gave nothing is paid no more

_Written = tuple[list[Step], Counter[str]]


def with_instructions(
    steps: Iterable[Step], settings: Ingest, runtime: Runtime, dataset: Path, counts: Counter[str]
) -> Iterator[Step]:
    """The steps, and after each screen's tasks the teacher's, so that the others keep their ids."""
    if not settings.teacher_model:
        yield from steps
        return
    with located("runtime.teacher"):
        client = Client(runtime.teacher, settings.teacher_model, Memo(paths.TEACHER_REPLIES))
    work = partial(_instructed, client, Screenshots((dataset,)), runtime.cache)
    episodes = grouped(steps, key=lambda step: step.episode_id)
    outcomes: Counter[str] = Counter()
    try:
        with client:
            for episode, found in on_threads(work, episodes, runtime.teacher.concurrency):
                outcomes.update(found)
                if outcomes["screens"] == _PATIENCE and not outcomes["kept"]:
                    break
                yield from episode
    finally:
        say(f"teacher: {client.bill()}; its answers are kept in {paths.TEACHER_REPLIES}")
    refused = ", ".join(f"{n} {why}" for why, n in sorted(outcomes.items()) if why not in ("screens", "kept"))
    summary = f"{outcomes['kept']} instructions for {outcomes['screens']} screens (refused: {refused or 'none'})"
    if outcomes["screens"] and not outcomes["kept"]:
        raise InputError(
            f"ingest.teacher_model: {settings.teacher_model} gave {summary}. Choose a stronger model that takes "
            "pictures. If the server was at fault, delete the kept answers"
        )
    say(f"teacher: {summary}")
    counts.update({f"teacher/{name}": count for name, count in outcomes.items()})


def _instructed(client: Client, screenshots: Screenshots, cache: Path, episode: list[Step]) -> _Written:
    last = episode[-1]
    if not all(e.generated and e.screenshot == last.screenshot and MODEL_LABELLED not in e.subsplits for e in episode):
        return episode, Counter()
    image = screenshots.image(last.screenshot)
    screen = read_screen(last.listed, image, last.app, cache)
    if not (chosen := _chosen(screen)):
        return episode, Counter()
    outcomes = Counter(screens=1)
    ask = partial(_ask, client, last.screenshot, image, screen, outcomes)
    written = ask(_WRITE.format(numbers=", ".join(chosen), first=next(iter(chosen))), 0.7)
    goals = {_unquoted(written[number]): control for number, control in chosen.items() if number in written}
    faults = {goal: _fault(goal, control, screen, list(written.values())) for goal, control in goals.items()}
    # Their order must not tell the entries.
    sound = sorted((goal for goal in goals if not faults[goal]), key=partial(draw, "order"))
    if lettered := dict(zip(ascii_uppercase, sound, strict=False)):
        followed = ask("\n".join([_FOLLOW, *(f"{letter}: {goal}" for letter, goal in lettered.items())]), 0)
        faults |= {goal: _misfit(followed.get(letter, ""), goals[goal], screen) for letter, goal in lettered.items()}
    outcomes.update(fault or "kept" for fault in faults.values())
    kept = (goal for goal in goals if not faults[goal])
    return [*episode, *(_step(last, at, goal, goals[goal]) for at, goal in enumerate(kept, last.index + 1))], outcomes


def _chosen(screen: Screen) -> dict[str, Control]:
    """By their numbers in the listing. Fields, switches and open tabs may need no tap."""
    plain = {each.box: each for each in reversed(screen.controls) if not state_of(each.entry)}
    some = sorted(plain.values(), key=lambda each: draw("instruct", each.entry.text, each.box))[:_PER_SCREEN]
    return {str(screen.listed.index(each.entry) + 1): each for each in screen.controls if each in some}


def _ask(
    client: Client, name: str, image: Image.Image, screen: Screen, outcomes: Counter[str], task: str, temperature: float
) -> dict[str, str]:
    """The reply's lines, by the number or letter with which each starts."""
    lines = ["This phone screen has these entries, with the places of their centres:"]
    for number, entry in enumerate(screen.listed, 1):
        across, down = (100 * at // side for at, side in zip(entry.box.centre, screen.size, strict=True))
        lines.append(f"{number}. {caption(entry)} ({across}% across, {down}% down)")
    text = inert("\n".join([*lines, task]))

    def messages() -> object:
        picture = image_part(image, fitted(screen.size, _MAX_PIXELS))
        return [{"role": "user", "content": [picture, {"type": "text", "text": text}]}]

    reply = client.ask([text, name, _MAX_PIXELS], messages, _MAX_TOKENS, temperature)
    answers = {} if reply.fault else dict(_ANSWER.findall(reply.text))
    if not answers:
        outcomes[f"{reply.fault or 'unreadable'}_replies"] += 1
    return answers


def _unquoted(text: str) -> str:
    text = one_line(text)
    return text[1:-1].strip() if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def _fault(goal: str, control: Control, screen: Screen, written: Sequence[str]) -> str | None:
    """A number that the control does not show may be its place, or its line in the list."""
    if len(goal.split()) > _MOST_WORDS or len(goal) > _MOST_CHARACTERS:
        return "too_long"
    if not goal.isprintable() or not any(map(str.isalpha, goal)):
        return "no_words"
    if not _numbers(goal) <= _numbers(" ".join(labels_in(control.box, screen.elements))):
        return "leaks_place"
    return "fits_several" if sum(fold(each) == fold(goal) for each in written) > 1 else None


def _misfit(answer: str, control: Control, screen: Screen) -> str | None:
    """A row's title and its subtitle are one control, and a button within the row is another."""
    others = {each.entry for each in screen.controls if each.box != control.box}
    own = {
        str(number)
        for number, entry in enumerate(screen.listed, 1)
        if entry == control.entry or (entry.box.mostly_in(control.box) and entry not in others)
    }
    picked = _numbers(answer)
    return "not_followed" if not picked & own else "fits_several" if picked - own else None


def _numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+", text))


def _step(task: Step, index: int, goal: str, control: Control) -> Step:
    """Free words may name an app, which the action `open` would answer as well."""
    step = replace(task, index=index, goal=goal, action=Action("click", control.tap), target=control.box)
    step = replace(step, kind="general", family=None, target_gone=False, can_open=False, subsplits=(MODEL_LABELLED,))
    return replace(step, also_right=equivalents(step))
